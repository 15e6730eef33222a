"""Takes the scores of the user's own model in place of a fit, so that the policy can price them."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logit

from frauddesk.arrays import Floats
from frauddesk.bundle.bundle import FitRecord
from frauddesk.config import Settings
from frauddesk.data.dataset import Dataset
from frauddesk.data.masking import quoted
from frauddesk.data.outcomes import FRAUD, LEGITIMATE, UNKNOWN
from frauddesk.errors import InputError
from frauddesk.models.calibration import Calibrator
from frauddesk.models.own_score import OwnScore
from frauddesk.models.scorer import Ensemble
from frauddesk.training.prepare import PreparedData
from frauddesk.training.record import period_of
from frauddesk.training.supervised import FEW_FRAUDS, ScoredPast
from frauddesk.training.thresholds import calibrate
from frauddesk.training.training_set import TrainingSet
from frauddesk.wording import counted

_FEWEST_OF_EACH_CLASS = 5


@dataclass(frozen=True)
class OwnScoreFit(ScoredPast):
    """The user's scores as a model, with what was learnt about them before the cutoff."""

    calibrator: Calibrator
    record: FitRecord


def with_scores_checked(prepared: PreparedData, settings: Settings) -> PreparedData:
    """Refuse what can't be priced, and say how many test rows have no score."""
    dataset, (column,) = prepared.dataset, prepared.features
    if dataset.outcomes is None:
        raise InputError("--own-score needs outcomes to price it by. Give --label or --labels.")
    if settings.model == "anomaly" or settings.anomaly_share:
        flag = "--anomaly-share" if settings.anomaly_share else "--model anomaly"
        raise InputError(f"{flag} needs our detectors, and --own-score fits none. Leave one out.")
    missing = np.isnan(prepared.offered.x[:, 0])
    tested = missing[dataset.test]
    if missing.all() or (len(tested) and tested.all()):
        start = dataset.transactions.clock.show(dataset.timeline.cutoff)
        where = f" in the test period, which starts at {start}" if len(tested) else ""
        raise InputError(f"{quoted(column)} has no score{where}. Give those rows their scores.")
    if not tested.any():
        return prepared
    sentence = (
        f"{quoted(column)} is empty for {counted(tested.sum(), 'test transaction')}. A row without "
        "a score is taken to have the usual risk."
    )
    return replace(prepared, dataset=replace(dataset, assumptions=(sentence, *dataset.assumptions)))


def fit_own_score(past: TrainingSet, dataset: Dataset) -> OwnScoreFit:
    """Only the calibration is learnt, from the scored rows that had matured by the cutoff."""
    (column,) = past.inputs.layout.names
    rows = np.flatnonzero(~np.isnan(past.inputs.x[:, 0]))
    known = rows[past.labels[rows] != UNKNOWN]
    labels, weight = past.labels[known], past.weight[known]
    frauds = int((labels == FRAUD).sum())
    learns = min(frauds, (labels == LEGITIMATE).sum()) >= _FEWEST_OF_EACH_CLASS

    rate = (past.weight[past.labels == FRAUD].sum() + 0.5) / (
        past.weight[past.labels != UNKNOWN].sum() + 1
    )
    is_probability = not _beyond_0_and_1(past.inputs.x[rows, 0].astype(float))
    if not learns or is_probability:
        _require_probabilities(dataset, column, frauds, learns)
    own = OwnScore(column=column, is_probability=is_probability, usual=logit(rate))
    if learns:
        own = own.aligned(past.inputs.rows(known), labels.astype(float), weight)
    scored = ScoredPast(Ensemble(members=((1, own),)), rows, own.margin(past.inputs.rows(rows)))
    record = FitRecord(
        regime="few labels" if learns and frauds < FEW_FRAUDS else "many labels",
        model=f"Your own score in {column}",
        periods=period_of(past, "calibrate", known[0], known[-1] + 1) if learns else (),
        rows=len(past),
        frauds=past.frauds,
        calibration_fraud_rate=np.average(labels, weights=weight) if learns else None,
        candidates=(),
        features=(column,),
        dropped_features=(),
        notes=_notes(own, frauds, len(rows), learns),
        own_score=column,
    )
    calibrator = calibrate(past, scored) if learns else Calibrator(ceiling=1)
    return OwnScoreFit(scored.model, rows, scored.scores, calibrator, record)


def _beyond_0_and_1(values: Floats) -> list[float]:
    return list(values[(values < 0) | (values > 1)][:1])


def _require_probabilities(dataset: Dataset, column: str, frauds: int, learns: bool) -> None:
    for value in _beyond_0_and_1(dataset.transactions.columns.get_column(column).to_numpy()):
        cutoff = dataset.transactions.clock.show(dataset.timeline.cutoff)
        if learns:
            raise InputError(
                f"{quoted(column)} holds probabilities before {cutoff}, and {value:g} after it. "
                "Give every score on one scale."
            )
        raise InputError(
            f"{quoted(column)} holds {value:g}, which is no probability. To learn its scale takes "
            f"{_FEWEST_OF_EACH_CLASS} scored frauds and as many legitimate rows that had matured "
            f"by {cutoff}, and it has {counted(frauds, 'such fraud')}. Score earlier rows too, or "
            "give probabilities."
        )


def _notes(own: OwnScore, frauds: int, scored: int, learns: bool) -> tuple[str, ...]:
    name = quoted(own.column)
    notes = [
        f"No model was fitted: the scores in {name} are priced. The figures hold only if each "
        "was made from what was known before its transaction, which frauddesk can't check."
    ]
    if not learns:
        notes.append(f"Too few earlier frauds have a score, so {name} is taken as a probability.")
    elif frauds < FEW_FRAUDS:
        notes.append(f"Only {frauds} matured frauds have a score, so its calibration is rough.")
    if not scored:
        notes.append(
            "No earlier row has a score, so a day's reviews go to the first rows that are worth "
            "one. Score some earlier weeks too, and the policy learns to wait for better ones."
        )
    if own.slope < 0:
        notes.append(f"Frauds had lower scores in {name}, so a low score is read as a high risk.")
    return tuple(notes)
