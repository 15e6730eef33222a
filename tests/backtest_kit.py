"""Trials with made-up scores, so that figures can be tested without fitting a model."""

from dataclasses import replace

import numpy as np
import polars as pl
from scipy.special import expit, logit

from frauddesk.audit import Audit, AuditFinding
from frauddesk.bundle.bundle import Candidate, FitRecord, Period
from frauddesk.config import Settings
from frauddesk.config.durations import DAY
from frauddesk.data.clock import Clock
from frauddesk.data.dataset import Dataset
from frauddesk.data.outcomes import UNDATED, OutcomeLog, Outcomes
from frauddesk.data.schema import Column, Schema
from frauddesk.data.timeline import Timeline
from frauddesk.data.transactions import Transactions
from frauddesk.metrics.evaluation import Coefficient, PeriodDecisions, PolicyInputs, Staffing
from frauddesk.models.calibration import Scores
from frauddesk.models.scorer import Reason
from frauddesk.policy.actions import APPROVE, DECLINE, NO_RULE, REVIEW
from frauddesk.policy.capacity import allocate
from frauddesk.policy.policy import Policy
from frauddesk.policy.rows import PolicyRows

START = 19_723 * DAY  # 2024-01-01
DETECTORS = ("distance", "density", "forest", "svm", "autoencoder", "blend")
KINDS_OF_TRIAL = {
    "every section": {"detectors": True, "anomaly_share": 0.02, "look_ahead": True},
    "no labels": {"labelled": False},
    "anomaly scores with labels": {"anomaly": True},
    "no fraud": {"fraud_rate": 0},
    "nothing matured": {"delay": 60 * DAY},
    "no amount or dates": {"has_amount": False, "delay": None, "clock": Clock(counts="s")},
    "tiny, without analysts": {"rows": 20, "days": 1, "delay": None, "capacity": 0},
}


def review_in_order(wanted, day, capacity):
    """The first `capacity` wanted rows of each day."""
    place = pl.DataFrame({"wanted": wanted, "day": day}).select(
        pl.col("wanted").cum_sum().over("day")
    )
    return wanted & (place.to_series().to_numpy() <= capacity)


def make_trial(
    rows=8000,
    days=100,
    *,
    fraud_rate=0.03,
    labelled=True,
    anomaly=False,
    detectors=False,
    delay=7 * DAY,
    has_amount=True,
    capacity=4,
    text="card",
    clock=None,
    **settings,
):
    """The second half of the rows is the test period. `text` stands wherever users' text does."""
    random = np.random.default_rng(1)
    clock = clock or Clock()
    time = np.sort(random.integers(START, START + days * DAY, rows))
    fraud = random.random(rows) < fraud_rate
    amount = np.round(random.lognormal(3.5 + fraud, 1.1), 2)
    signal = random.normal(2.5 * fraud)
    cards = pl.DataFrame({text: random.integers(0, rows // 20, rows).astype(str)})
    ids = pl.Series([f"{text}-{row}" for row in range(rows)])
    transactions = Transactions(
        np.arange(rows), ids, time, amount if has_amount else None, cards, clock
    )
    first, frauds = rows // 2, np.flatnonzero(fraud)
    log = OutcomeLog(
        frauds,
        fraud[frauds],
        np.full(len(frauds), UNDATED),
        np.zeros_like(frauds),
        ("labels",),
        np.zeros(rows, bool),
    )
    delay = delay if labelled else None
    dataset = Dataset(
        name=f"{text}.csv",
        transactions=transactions,
        outcomes=Outcomes(log, time, delay) if labelled else None,
        schema=Schema(
            clock=clock,
            id="id",
            amount="amount" if has_amount else None,
            entities=((text,),),
            columns={text: Column(kind="category")},
        ),
        timeline=Timeline(int(time[-1]), int(time[first]), delay, False),
        excluded={},
        totals={"rows": rows, "frauds": len(frauds) if labelled else None, "amount": amount.sum()},
        counts={f"rows without {text}": 2},
        assumptions=(f"Times in {text} are UTC.",),
    )

    signal, day = signal[first:], clock.day(time[first:])
    anomaly = anomaly or not labelled
    probability = expit(logit(max(fraud_rate, 0.001)) + 2.5 * signal - 2.5**2 / 2)
    declined = (probability > 0.6) & (not anomaly)
    reviewed = review_in_order((signal > 1.8) & ~declined, day, capacity)
    decision = np.select([declined, reviewed], [DECLINE, REVIEW], APPROVE).astype(np.int8)
    explored = (decision == APPROVE) & (random.random(len(day)) < settings.get("anomaly_share", 0))
    noisy = {name: signal + random.normal(size=len(day)) for name in DETECTORS} | {"blend": signal}
    rivals = {"LightGBM": signal, "Logistic regression": noisy["svm"]}
    more = review_in_order((signal > 1.5) & ~declined, day, capacity + 50)
    with_more = np.select([declined, more], [DECLINE, REVIEW], APPROVE).astype(np.int8)
    known = int(fraud[:first].sum()) if labelled else None
    return PeriodDecisions(
        settings=Settings(**settings),
        dataset=dataset,
        audit=Audit(
            excluded={f"{text} note": "free text"},
            keys_only=frozenset(),
            findings=(AuditFinding("gaps", f"{text} is empty for 3 days.", True),),
            delay_curve=[{"days": 1, "share": 0.4}, {"days": 7, "share": 1}] if delay else None,
            unmatured_share=0.14 if delay else None,
        ),
        fit=FitRecord(
            regime="no labels" if anomaly else "many labels",
            model="a blend of detectors" if anomaly else "LightGBM",
            periods=(
                Period(
                    name="train",
                    start=START,
                    end=int(time[first]) - (delay or 0),
                    rows=first,
                    frauds=known,
                ),
            ),
            rows=first,
            frauds=known,
            calibration_fraud_rate=None if anomaly else fraud_rate,
            candidates=()
            if anomaly
            else (Candidate(name="LightGBM", log_loss=0.05, average_precision=0.6, chosen=True),),
            features=(f"{text}_count_1d", "amount"),
            dropped_features=(f"{text}_sum_1d",),
            notes=(),
        ),
        test=slice(first, rows),
        score=signal,
        probability=None if anomaly else probability,
        decision=np.where(explored, REVIEW, decision).astype(np.int8),
        explored=explored,
        decision_without_exploring=decision if explored.any() else None,
        capacity=capacity,
        review_threshold=1.8,
        threshold=None if anomaly else 0.25,
        rivals={} if anomaly else rivals,
        unusualness=noisy if anomaly or detectors else {},
        importance={f"{text}_count_1d": 0.8, "amount": 0.3},
        labels={f"{text}_count_1d": f"payments by this {text} in 1 day"},
        reasons=lambda rows: [
            [Reason(f"{text}_count_1d", text, 1.5, f"this {text} paid 9 times in 1 day")]
            for _ in rows
        ],
        columns=(text,),
        unavailable=np.arange(len(day)) % 10 == 0,
        crowded_out=(signal > 1.8) & ~declined & ~reviewed,
        staffing=(Staffing(1, capacity + 50, 1.5, with_more),),
        coefficients=()
        if anomaly
        else (
            Coefficient(f"{text}_count_1d", "from 1 to 3", 0.8, None),
            Coefficient(text, f"is {text}", -0.2, -0.5),
        ),
        look_ahead={"shuffled_split": signal + fraud[first:]} if settings.get("look_ahead") else {},
    )


def under_policy(decided, ruling=None, marks=None, **fields):
    """The trial's scores, decided by the engine under a policy with these fields."""
    own = {"costs": decided.settings.costs, "capacity": decided.capacity, "review_threshold": 3}
    policy = Policy(**own | fields)
    rows = PolicyRows.of(decided.dataset.transactions, decided.test)
    scores = Scores(decided.score, decided.probability, decided.score[::-1])
    ruling = np.full(len(rows), NO_RULE, np.int8) if ruling is None else ruling
    proposal = replace(policy.propose(scores, rows, ruling), marks=marks)
    told = PolicyInputs(policy, scores, rows, ruling, marks)
    return replace(decided, decision=allocate(policy, proposal).decision, policy_inputs=(told,))


def small_trial(rows, reports=(), *, delay=2 * DAY, first=0, **fields):
    """A trial of hand-made rows: `day`, `card`, `amount`, `probability`, `decision` and any other
    columns. Each report is a row, whether it is fraud, and the day on which that became known."""
    base, table = make_trial(rows=40), pl.DataFrame(rows)
    time = START + (table["day"].to_numpy() * DAY).astype(np.int64)
    columns = table.drop("day", "amount", "probability", "decision")
    position, fraud, day = np.array(reports, float).reshape(-1, 3).T
    log = OutcomeLog(
        position.astype(np.int64),
        fraud > 0,
        START + (day * DAY).astype(np.int64),
        np.zeros(len(day), np.int64),
        ("labels",),
        np.zeros(len(time), bool),
    )
    kinds = {c.name: Column(kind="number" if c.dtype.is_numeric() else "category") for c in columns}
    amount = table["amount"].cast(pl.Float64).to_numpy()
    dataset = replace(
        base.dataset,
        transactions=Transactions(np.arange(len(time)), None, time, amount, columns, Clock()),
        outcomes=Outcomes(log, time, delay),
        schema=base.dataset.schema.model_copy(update={"columns": kinds}),
        timeline=Timeline(int(time[-1]) + 100 * DAY, int(time[first]), delay, False),
    )
    probability = table["probability"].to_numpy()[first:]
    nothing = np.zeros(len(probability), bool)
    made = {
        "dataset": dataset,
        "test": slice(first, len(time)),
        "score": probability,
        "probability": probability,
        "decision": table["decision"].to_numpy()[first:].astype(np.int8),
        "explored": nothing,
        "rivals": {},
        "columns": tuple(columns.columns),
        "unavailable": nothing,
        "crowded_out": nothing,
        "staffing": (),
    }
    return replace(base, **made | fields)


def payment(day, card="a", decision=APPROVE, amount=85, probability=0.1, **columns):
    return dict(
        day=day, card=card, decision=decision, amount=amount, probability=probability, **columns
    )
