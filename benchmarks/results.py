"""How often the Results page's intervals hold the truth: `python -m benchmarks.results [SEEDS]`.

Each seed makes half a year of payments whose every outcome is known here, and hides the reports
that would not have come yet.
"""

import sys
from collections.abc import Iterator

import numpy as np
import polars as pl
from scipy.special import expit

from benchmarks.tables import print_table
from frauddesk.config import Costs
from frauddesk.metrics.bootstrap import Estimate
from frauddesk.results.delays import Cohort, DelayCurve, bunching
from frauddesk.results.saving import Samples, saving_figures

DAYS, MONTH = 195, 30  # so the last month is half over
COSTS = Costs()

Trial = tuple[Estimate, float]  # and the truth


def delays(random: np.random.Generator, count: int) -> np.ndarray:
    """Half of the reports take over three weeks, and none over four months."""
    return 120 * random.beta(1.6, 6, count)


def rate_trials(seed: int, daily: float = 8, burst: float = 1, waves: float = 0) -> Iterator[Trial]:
    """For the three youngest months. A customer's frauds come in bursts of that mean size, and
    are reported together. Each month has a level of its own, and `waves` makes its days differ."""
    random = np.random.default_rng(seed)
    payments = random.poisson(2_000, DAYS).astype(float)
    level = np.repeat(random.lognormal(0, 0.3, DAYS // MONTH + 1), MONTH)[:DAYS]
    level *= random.lognormal(0, waves, DAYS)
    starts = np.repeat(np.arange(DAYS), random.poisson(daily / burst * level))
    customer = np.repeat(np.arange(len(starts)), random.geometric(1 / burst, len(starts)))
    day, delay = starts[customer], delays(random, len(starts))[customer]
    age = DAYS - day - random.random(len(starts))[customer]
    seen = delay <= age
    curve = DelayCurve.fit(delay[seen], age[seen], customer[seen])
    known, ever = (np.bincount(days, minlength=DAYS) for days in (day[seen], day))
    for first in range(0, DAYS, MONTH)[-3:] if curve else ():
        own = np.arange(first, min(first + MONTH, DAYS))
        cohort = Cohort(DAYS - own - 0.5, payments[own], known[own].astype(float))
        final = cohort.final_rate(curve, bunching(customer[seen]))
        if final["value"] is not None:
            yield final, ever[own].sum() / payments[own].sum()


def saving_trials(
    seed: int, declines: int = 3_000, share: float = 0.05, off: float = -0.8, cap: float = np.inf
) -> Iterator[Trial]:
    """The model's log-odds are `off`, too steep, and wrong about large amounts. A `share` of the
    declines up to the `cap` is let through, and one in ten good customers who are not complains."""
    random = np.random.default_rng(seed)
    odds, amount = random.normal(0.5, 1.2, declines), random.lognormal(4.5, 1, declines)
    fraud = random.random(declines) < expit(off + 0.8 * odds - 0.2 * (np.log(amount) - 4.5))
    age, chance = random.uniform(0, DAYS, declines), np.where(amount <= cap, share, 0)
    through = random.random(declines) < chance
    reported = through & fraud & (delays(random, declines) <= age)
    complained = ~through & ~fraud & (random.random(declines) < 0.1)
    others, delay = random.uniform(0, DAYS, 500), delays(random, 500)
    seen = delay <= others
    curve = DelayCurve.fit(delay[seen], others[seen], np.flatnonzero(seen))
    payments = pl.DataFrame(
        {"probability": expit(odds), "amount": amount, "age": age, "chance": chance}
        | {"stopped": ~through, "through_or_judged": through}
        | {"decision": np.where(through, "approve", "decline")}
    ).with_columns(
        fraud=pl.when(pl.Series(reported | complained)).then(pl.Series(fraud)),
        acted=True,
        judged=False,
        decided_by=pl.lit("model"),
    )
    figures = saving_figures(payments, Samples.among(payments, COSTS, curve, None), COSTS)
    gain = np.where(
        fraud, amount + COSTS.chargeback_fee, -COSTS.decline_cost - COSTS.margin * amount
    )
    yield figures["total"], gain[~through].sum()


CASES = {
    "Rate: 8 frauds a day": rate_trials,
    "Rate: 1 fraud a day": lambda seed: rate_trials(seed, daily=1),
    "Rate: 50 frauds a day": lambda seed: rate_trials(seed, daily=50),
    "Rate: in bursts of 3": lambda seed: rate_trials(seed, burst=3),
    "Rate: in bursts, and days that differ": lambda seed: rate_trials(seed, burst=3, waves=0.6),
    "Saving: 5% of 3,000 declines let through": saving_trials,
    "Saving: 5% of 500": lambda seed: saving_trials(seed, declines=500),
    "Saving: 10% of 20,000": lambda seed: saving_trials(seed, declines=20_000, share=0.1),
    "Saving: 5% of 3,000, none over 300": lambda seed: saving_trials(seed, cap=300),
    "Saving: none let through, and the model off by as much as is assumed": (
        lambda seed: saving_trials(seed, share=0, off=np.random.default_rng([seed, 1]).normal(0, 1))
    ),
}


def coverage(trials: list[Trial]) -> float:
    return float(np.mean([one["low"] <= truth <= one["high"] for one, truth in trials]))


def rows(seeds: int) -> Iterator[list[object]]:
    for name, case in CASES.items():
        trials = [trial for seed in range(seeds) for trial in case(seed)]
        size = np.mean([abs(truth) for _, truth in trials])
        bias = np.mean([one["value"] - truth for one, truth in trials]) / size
        width = np.median([one["high"] - one["low"] for one, _ in trials]) / size
        yield [name, len(trials), f"{coverage(trials):.1%}", f"{bias:+.1%}", f"{width:.0%}"]


if __name__ == "__main__":
    header = ["Case", "Intervals", "Held the truth", "Bias", "Median width"]
    print_table("95% intervals of results", header, rows(int((sys.argv[1:] or [1_000])[0])))
