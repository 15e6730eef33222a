"""`python -m benchmarks.comparisons [PART ...]`: the figures of `compare` in the manual."""

import sys
from typing import Any

import numpy as np
import polars as pl
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.model_selection import StratifiedKFold, TimeSeriesSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import frauddesk
from benchmarks.runs import settings_of
from benchmarks.tables import interval, print_table
from frauddesk.comparison.judging import auc_over
from frauddesk.metrics.bootstrap import Bootstrap, Clusters
from frauddesk.metrics.decisions import total_over
from frauddesk.metrics.ranking import Ranking
from frauddesk.models.learner import standard_parameters

_ARMS = ["class_weights", "downsampled", "smote", "xgboost", "catboost"]
_ROWS_PER_CARD, _TRUTH_CARDS, _CUTOFF = 8, 400_000, 1.5


def drift() -> None:
    """Balanced logistic regression on the seven raw columns."""
    settings = settings_of("drift")
    rows = pl.read_parquet(settings["file"]).sort("time")
    x, fraud = rows.drop("time", "is_fraud"), rows["is_fraud"].to_numpy()
    model = make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced"))
    splits = {
        "five shuffled, stratified folds": StratifiedKFold(5, shuffle=True, random_state=42),
        "five expanding folds": TimeSeriesSplit(5),
    }
    results = [
        (f"scikit-learn, {name}", cross_val_score(model, x, fraud, cv=split, scoring="roc_auc"))
        for name, split in splits.items()
    ]
    # With only the last row held out, the folds cover the whole file.
    settings |= {"test_from": str(rows["time"][-1]), "model": "linear", "parameters": {"l2": 30}}
    summary = frauddesk.compare(
        **settings, folds=5, only=x.columns, standard_arms=False, classifiers={"balanced": model}
    ).summary
    own = [fold["roc_auc"] for fold in summary["arms"]["balanced"]["folds"]["each"]]
    results.append(("frauddesk compare --folds 5", own))
    print_table("drift", ["Split", "Mean ROC AUC"], ((n, float(np.mean(a))) for n, a in results))


def ulb() -> None:
    _arms("ulb", _ARMS)


def ieee_cis() -> None:
    """The default arm is the plain LightGBM here, which saves selecting and fitting another."""
    parameters = standard_parameters("trees", frauds=10_000, features=200)
    _arms("ieee_cis", [*_ARMS, "reduced"], model="trees", parameters=parameters)


def _arms(name: str, arms: list[str], **settings: Any) -> None:
    summary = frauddesk.compare(
        **settings_of(name), arm=arms, standard_arms=False, **settings
    ).summary
    for period in ("folds", "test"):
        print_table(
            f"{name}, {period}: {summary[period]['rows']:,} rows, "
            f"{summary[period]['frauds']:,} frauds",
            ["Arm", "Against", "Saving", "Gain", "Average precision", "Gain", "ROC AUC", "Gain"],
            (_row(arm_name, arm, period) for arm_name, arm in summary["arms"].items()),
        )
    print(f"\nChosen: {summary['chosen']}\n")
    for arm_name, arm in summary["arms"].items():
        print(f"- {arm_name}: {arm['description']} {arm.get('plausibility', '')}")


def _row(name: str, arm: dict[str, Any], period: str) -> list[str]:
    cells, gains = [name, arm["against"] or ""], arm[period]["difference"]
    for figure, form in (("saving", ",.0f"), ("average_precision", ".3f"), ("roc_auc", ".4f")):
        cells.append(f"{arm[period][figure]['value']:{form}}")
        gain = gains and gains[figure]
        cells.append(f"{interval(gain, '+' + form)}, {gain['verdict']}" if gain else "")
    return cells


def coverage() -> None:
    """How often the 95% intervals hold the truth, over 1,000 simulated test periods."""
    cases = {
        "400 frauds on 100 cards": (2000, 0.05, True),
        "80 frauds on 20 cards": (400, 0.05, True),
        "400 frauds, resampling rows (wrong)": (2000, 0.05, False),
    }
    found = {name: coverage_of(*case[:2], 1000, case[2]) for name, case in cases.items()}
    figures = next(iter(found.values()))
    rows = ([figure, *(f"{own[figure]:.1%}" for own in found.values())] for figure in figures)
    print_table("Coverage", ["Figure", *cases], rows)


def coverage_of(cards: int, stolen: float, runs: int, by_card: bool) -> dict[str, float]:
    random = np.random.default_rng(0)
    _, fraud, amount, one, other = _traffic(random, min(_TRUTH_CARDS, 3000 * runs), stolen)
    scale = cards * _ROWS_PER_CARD
    precision, auc = average_precision_score(fraud, one), roc_auc_score(fraud, one)
    saved, other_saved = (_saved(score, fraud, amount).mean() * scale for score in (one, other))
    truth = {
        "Average precision": precision,
        "ROC AUC": auc,
        "Saving": saved,
        "Average precision difference": precision - average_precision_score(fraud, other),
        "ROC AUC difference": auc - roc_auc_score(fraud, other),
        "Saving difference": saved - other_saved,
    }
    covered = []
    for seed in range(runs):
        card, fraud, amount, one, other = _traffic(random, cards, stolen)
        key = card if by_card else np.arange(len(card))
        bootstrap = Bootstrap.of(Clusters.of("cards", key, fraud), fraud, seed)
        ranking, rival = Ranking.of(one, bootstrap), Ranking.of(other, bootstrap)
        own, unseen = _saved(one, fraud, amount), bootstrap.bunch(fraud * amount)
        figures = (
            ranking.average_precision,
            ranking.roc_auc,
            bootstrap.total(own, unseen),
            ranking.precision_over(rival),
            auc_over(ranking, rival, one, other),
            total_over(bootstrap, own - _saved(other, fraud, amount), fraud * amount),
        )
        pairs = zip(figures, truth.values(), strict=True)
        covered.append([(f["low"] or 0) <= true <= (f["high"] or 0) for f, true in pairs])
    return dict(zip(truth, np.mean(covered, axis=0).tolist(), strict=True))


def _traffic(random: np.random.Generator, cards: int, stolen: float) -> tuple[np.ndarray, ...]:
    """Two models' scores. A stolen card has several frauds, and each model errs by the card."""
    card = np.repeat(np.arange(cards), _ROWS_PER_CARD)
    fraud = (random.random(cards) < stolen)[card] & (random.random(len(card)) < 0.5)

    def noise() -> np.ndarray:
        return 0.8 * random.normal(size=cards)[card] + 0.6 * random.normal(size=len(card))

    shared = 0.8 * noise()
    one, other = (skill * fraud + shared + 0.6 * noise() for skill in (2.0, 1.8))
    return card, fraud, random.lognormal(4, 1, len(card)), one, other


def _saved(score: np.ndarray, fraud: np.ndarray, amount: np.ndarray) -> np.ndarray:
    """By reviewing every row above the cut-off, at a cost of 5."""
    return (score > _CUTOFF) * (fraud * amount - 5)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (drift, coverage, ulb, ieee_cis)}
    if unknown := set(sys.argv[1:]) - set(parts):
        sys.exit(f"No such part: {', '.join(unknown)}. The parts are {', '.join(parts)}.")
    for wanted in sys.argv[1:] or parts:
        parts[wanted]()
