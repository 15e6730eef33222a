"""The tested policy's figures on parts of the test period."""

import numpy as np

from frauddesk.arrays import Bools, Floats
from frauddesk.metrics.bootstrap import Bootstrap, Estimate, undefined
from frauddesk.metrics.evaluation import Evaluation
from frauddesk.metrics.figures import Figures
from frauddesk.metrics.groups import EntityHistory, Grouping, groupings
from frauddesk.models.calibration import log_losses
from frauddesk.parallel import in_parallel
from frauddesk.policy.actions import APPROVE, is_alert
from frauddesk.wording import counted, money, number, percent

# Dozens of slices are looked at, so one is called weak only on evidence well beyond chance.
_FEWEST_FRAUDS = 5
_FAR_OFF = 1.5


def slice_figures(evaluation: Evaluation, entities: list[EntityHistory]) -> Figures:
    measure = _Measure(evaluation)
    whole = measure.of(np.ones(len(evaluation.day), bool))
    currency = evaluation.decided.dataset.schema.currency

    def table(grouping: Grouping) -> Figures:
        rows = [
            {"name": name, "label": label, **figures}
            | {"weakness": _weakness(figures, whole, grouping.kind, currency)}
            for name, label, inside in grouping.slices
            if measure.has_rows(inside) and (figures := measure.of(inside))
        ]
        if grouping.kind != "category":
            rows = [row for row in rows if row["rows"] < whole["rows"]]
        return {"kind": grouping.kind, "title": grouping.title, "slices": rows}

    tables = [
        made for made in in_parallel(table, groupings(evaluation, entities)) if made["slices"]
    ]
    return {"all": whole, "by": tables, "weak": _weakest(tables)}


class _Measure:
    def __init__(self, evaluation: Evaluation) -> None:
        self._evaluation = evaluation
        decision = evaluation.decided.decision
        self._alert = is_alert(decision)
        self._saved = evaluation.cost(np.full_like(decision, APPROVE)) - evaluation.cost(decision)
        self._bunch_of_loss = evaluation.bootstrap.bunch(evaluation.prices.loss * evaluation.fraud)

    def has_rows(self, inside: Bools) -> bool:
        counted = self._evaluation.counted
        return bool((inside[counted] if len(counted) else inside).any())

    def of(self, inside: Bools) -> Figures:
        """`inside` has a value per test row. Without outcomes there are only alerts to count."""
        evaluation = self._evaluation
        among = np.flatnonzero(inside[evaluation.counted])
        rows = evaluation.counted[among] if len(among) else np.flatnonzero(inside)
        alert = self._alert[rows]
        figures: Figures = {
            "rows": len(rows),
            "alerts": alert.sum(),
            **dict.fromkeys(("frauds", "caught", "missed_loss", "calibration")),
            **{name: undefined() for name in ("fraud_rate", "recall", "precision", "saving")},
        }
        if not len(among):
            return figures
        bootstrap = evaluation.bootstrap_of(among)
        fraud = bootstrap.fraud
        figures |= {
            "frauds": fraud.sum(),
            "caught": (fraud & alert).sum(),
            "fraud_rate": bootstrap.share(fraud, np.ones(len(fraud))),
            "recall": bootstrap.share(fraud & alert, fraud),
            "precision": bootstrap.share(fraud & alert, alert),
        }
        if not evaluation.priced:
            return figures
        return figures | {
            "missed_loss": evaluation.prices.loss[among[fraud & ~alert]].sum(),
            "saving": bootstrap.total(self._saved[among], alert.any() * self._bunch_of_loss),
            "calibration": calibration(evaluation.shown_score[rows], bootstrap),
        }


def calibration(probability: Floats, bootstrap: Bootstrap) -> Figures:
    """The Brier score and the log loss. The unseen cluster is of frauds that look ordinary."""
    fraud = bootstrap.fraud
    rows, size = (
        bootstrap.sums(np.ones(len(fraud))),
        bootstrap.bunch(fraud) or bootstrap.usual_bunch,
    )

    def mean(losses: Floats, surprise: float) -> Estimate:
        means = bootstrap.sums(losses) / rows
        return bootstrap.mean(means, rows, size, worst=0, best=max(surprise, means[0]))

    ordinary = max(float(np.median(probability)), 1e-15)
    return {
        "mean_probability": probability.mean(),
        "brier": mean(np.square(probability - fraud), 1),
        "log_loss": mean(log_losses(probability, fraud.astype(float)), -np.log(ordinary)),
    }


def _weakness(part: Figures, whole: Figures, kind: str, currency: str | None) -> str | None:
    """What the model does badly in a slice: its alerts lose money, or fraud gets through."""
    if not whole["frauds"]:
        return None
    if (part["saving"]["high"] or 0) < 0:
        return f"its alerts cost {money(-part['saving']['value'], currency)} more than they save"
    if part["frauds"] < _FEWEST_FRAUDS or part["recall"]["value"] >= whole["recall"]["value"]:
        return None
    catches = f"catches {number(part['caught'])} of {counted(part['frauds'], 'fraud')}"
    # A policy that weighs money lets small frauds through on purpose.
    on_purpose = kind == "amount" and part["calibration"]
    if part["recall"]["high"] < whole["recall"]["low"] and not on_purpose:
        return f"it {catches}, against {percent(whole['recall']['value'])} overall"
    if part["calibration"] and part["frauds"] - part["caught"] >= _FEWEST_FRAUDS:
        mean, rate = part["calibration"]["mean_probability"], part["fraud_rate"]
        if mean < min(rate["low"], rate["value"] / _FAR_OFF):
            expected = number(mean * part["rows"])
            return f"it {catches}, and had put their number at only {expected}"
    return None


def _weakest(tables: list[Figures]) -> list[Figures]:
    """Those in which most fraud got through come first."""
    rows = [row for table in tables for row in table["slices"] if row["weakness"]]
    # The same rows can turn up under two names, as a column's missing values do.
    weak = list({(row["rows"], row["weakness"]): row for row in reversed(rows)}.values())
    weak.sort(key=lambda row: -(row["missed_loss"] or row["frauds"] - row["caught"]))
    return [{"label": row["label"], "weakness": row["weakness"]} for row in weak]
