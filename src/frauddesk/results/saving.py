"""What stopping payments saved against approving them all: what is known, and an estimate.

A stopped payment rarely gets an outcome. The model's probability stands in for it, corrected by
a small logistic regression on the declines that were let through at random.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import expit, logit

from frauddesk.arrays import Floats
from frauddesk.config import Costs
from frauddesk.metrics.bootstrap import DRAWS
from frauddesk.metrics.figures import Figures
from frauddesk.policy.actions import Action, Prices
from frauddesk.results.delays import DelayCurve

# How far the model's log-odds may be off before any sample is seen: overall, in their slope, and
# with the log of the loss. Payments that could not be drawn may differ further from the samples.
_DOUBT, _DOUBT_UNDRAWN = np.array([1.0, 0.3, 0.3]), 0.5
_MOSTLY_REPORTED = 0.5  # a younger sample says too little
_CURVES, _STEPS = 50, 25
_SUREST = 1e-4


@dataclass(frozen=True)
class Samples:
    """The declines that were let through, and are old enough to tell something."""

    probability: Floats
    loss: Floats
    fraud: Floats
    reported: Floats  # for some draws of the delay curve, the chance that a fraud is known by now

    @classmethod
    def among(
        cls, payments: pl.DataFrame, costs: Costs, curve: DelayCurve | None, delay: float | None
    ) -> "Samples":
        """Without a `curve`, all reports count as in after the label `delay`, in days."""
        drawn = payments.filter(
            pl.col("chance") > 0, pl.col("decision") != "decline", "acted", "through_or_judged"
        )
        age, judged = drawn["age"].to_numpy(), drawn["judged"].to_numpy()
        if curve:
            usual, reported = curve.usually_reported(age), curve.reported(age, _CURVES)
        else:
            usual = (age >= (np.inf if delay is None else delay)).astype(float)
            reported = usual[None]
        kept = judged | (usual >= _MOSTLY_REPORTED)
        return cls(
            drawn["probability"].to_numpy()[kept],
            _prices(drawn, costs).loss[kept],
            drawn["fraud"].fill_null(False).to_numpy()[kept].astype(float),
            np.where(judged, 1.0, reported)[:, kept],
        )

    def corrections(self, centre: Floats, random: np.random.Generator) -> Floats:
        """Draws of the three corrections to the log-odds, from Laplace's approximation."""
        x = _terms(self.probability, self.loss, centre)
        odds, prior = _log_odds(self.probability), np.diag(_DOUBT**-2)
        draws, best = [], np.zeros(len(_DOUBT))
        for reported in self.reported:
            for _ in range(_STEPS):
                chance = expit(odds + x @ best)
                seen = chance * reported
                slope = (1 - chance) / np.maximum(1 - seen, _SUREST**2)
                information = prior + (x.T * (seen * (1 - chance) * slope)) @ x
                step = np.linalg.solve(
                    information, x.T @ ((self.fraud - seen) * slope) - prior @ best
                )
                best = best + step / max(np.abs(step).max(), 1)
                if np.abs(step).max() < 1e-3:
                    break
            count = DRAWS // len(self.reported)
            draws.append(random.multivariate_normal(best, np.linalg.inv(information), count))
        return np.concatenate(draws)


def saving_figures(payments: pl.DataFrame, samples: Samples, costs: Costs) -> Figures:
    """For the notable `payments` of a period. A stopped fraud saves its loss, a stopped good
    payment costs its sale, and each review or challenge costs its fee."""
    acted = payments.filter("acted")
    fees = sum(one.effect(costs).fee * int((acted["decision"] == one.word).sum()) for one in Action)
    stopped = acted.filter("stopped")
    prices = _prices(stopped, costs)
    stopped = stopped.with_columns(loss=prices.loss, lost_sale=prices.lost_sale)
    frauds, good = stopped.filter("fraud"), stopped.filter(~pl.col("fraud"))
    by_model = (pl.col("decided_by") == "model") & pl.col("probability").is_not_null()
    unpriced = stopped.filter(~by_model, pl.col("fraud").is_null())
    known, estimate = _gain(stopped) - fees, _estimate(stopped.filter(by_model), samples, costs)
    return {
        "total": {part: known + value for part, value in estimate.items()},
        "known": {
            "value": known,
            "frauds": len(frauds),
            "loss_avoided": frauds["loss"].sum(),
            "good_payments": len(good),
            "sales_lost": good["lost_sale"].sum(),
            "fees": fees,
        },
        "estimated": {
            **estimate,
            "payments": len(stopped.filter(by_model, pl.col("fraud").is_null())),
            "samples": len(samples.fraud),
            "sample_frauds": int(samples.fraud.sum()),
        },
        "not_estimated": {
            "payments": len(unpriced),
            "if_all_good": -float(unpriced["lost_sale"].sum()),
            "if_all_fraud": unpriced["loss"].sum(),
        },
    }


def _estimate(stopped: pl.DataFrame, samples: Samples, costs: Costs) -> dict[str, float]:
    """For those of the model's stops that have no outcome."""
    unknown = stopped.filter(pl.col("fraud").is_null())
    if not len(unknown):
        return {"value": 0.0, "low": 0.0, "high": 0.0}
    # Who speaks up after a decline depends on the truth, so the silent ones are no fair sample.
    # All declines are therefore estimated, and what is known of them is taken off.
    rows = stopped.filter(pl.col("fraud").is_null() | (pl.col("decision") == "decline"))
    probability, loss = rows["probability"].to_numpy(), rows["loss"].to_numpy()
    centre = _terms(probability, loss, np.zeros(2))[:, 1:].mean(axis=0)
    terms, stake = _terms(probability, loss, centre), loss + rows["lost_sale"].to_numpy()
    alike = pl.DataFrame(
        {
            "odds": _log_odds(probability) + _evidence(rows["decision"], costs),
            "undrawn": ~(rows["chance"] > 0).fill_null(False),
            "slope": terms[:, 1],
            "size": terms[:, 2],
            "stake": stake,
        }
    )
    # A thousand draws for each of many payments would be slow, so those that are alike share one.
    rounded = ((pl.col(name) * 5).round().alias(f"{name} bin") for name in ("odds", "size"))
    groups = alike.group_by("undrawn", *rounded, maintain_order=True).agg(
        pl.col("odds", "slope", "size").mean(),
        pl.col("stake").sum(),
        squares=pl.col("stake").pow(2).sum(),
    )
    random = np.random.default_rng(0)
    corrections = samples.corrections(centre, random)
    shift = corrections[:, :1] + corrections[:, 1:] @ groups["slope", "size"].to_numpy().T
    shift += random.normal(0, _DOUBT_UNDRAWN, (DRAWS, 1)) * groups["undrawn"].to_numpy()
    chance = expit(groups["odds"].to_numpy() + shift)
    expected = chance @ groups["stake"].to_numpy() - float(rows["lost_sale"].sum()) - _gain(rows)
    spread = np.sqrt((chance * (1 - chance)) @ groups["squares"].to_numpy())
    ends = np.quantile(random.normal(expected, spread), [0.025, 0.975])
    possible = -float(unknown["lost_sale"].sum()), float(unknown["loss"].sum())
    value, low, high = np.clip([np.median(expected), *ends], *possible).tolist()
    return {"value": value, "low": low, "high": high}


def _evidence(decision: pl.Series, costs: Costs) -> Floats:
    """What being stopped adds to the log-odds: a challenge stops more frauds than good payments.
    A review with no verdict adds nothing, as nobody looked."""
    effects = {one.word: one.effect(costs) for one in Action if one != Action.REVIEW}
    ratios = {
        word: float(np.log(max(stops, _SUREST) / max(away, _SUREST)))
        for word, (_, stops, away) in effects.items()
    }
    return decision.replace_strict(ratios, default=0.0, return_dtype=pl.Float64).to_numpy()


def _gain(stopped: pl.DataFrame) -> float:
    """From those that have an outcome."""
    avoided, lost = stopped.filter("fraud")["loss"], stopped.filter(~pl.col("fraud"))["lost_sale"]
    return float(avoided.sum()) - float(lost.sum())


def _prices(payments: pl.DataFrame, costs: Costs) -> Prices:
    amount = payments["amount"].to_numpy() if "amount" in payments.columns else None
    return Prices.of(amount, len(payments), costs)


def _log_odds(probability: Floats) -> Floats:
    odds: Floats = logit(probability.clip(_SUREST, 1 - _SUREST))
    return odds


def _terms(probability: Floats, loss: Floats, centre: Floats) -> Floats:
    varying = np.column_stack([_log_odds(probability), np.log1p(loss)]) - centre
    return np.column_stack([np.ones(len(loss)), varying])
