"""Learns each member's share of the default model from scores that were made out of time."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.metrics import average_precision_score

from frauddesk.arrays import Floats
from frauddesk.bundle.bundle import Candidate
from frauddesk.models.calibration import fit_calibrator, log_losses
from frauddesk.training.trainer import Mixture, Recipe, Trainer, describe
from frauddesk.training.training_set import Fold

_SHARE_DOUBT = 0.3  # how far a share is expected to be from an equal one
_LEAST_SHARE = 0.15  # a member with less isn't worth its time in serving
_LEAST_GAIN = 0.01  # share of the log loss that a blend of large models must remove


def blend(
    trainer: Trainer, members: Sequence[Recipe], folds: Sequence[Fold]
) -> tuple[Mixture, tuple[Candidate, ...]]:
    """The members with their shares, and how each did on the folds, alone and blended."""
    trainer.fit_all([(member, fold.moment) for fold in reversed(folds) for member in members])
    names = list(dict.fromkeys(name for member in members for name in member.names))
    checks = {fold.moment: trainer.validation(fold, names) for fold in folds}
    fraud = np.concatenate([check.fraud for check in checks.values()])
    weight = np.concatenate([check.weight for check in checks.values()])

    def out_of_time(member: Recipe) -> Floats:
        fits = zip(trainer.fit(((1, member),), list(checks)), checks.values(), strict=True)
        return np.concatenate([model.margin(check.inputs) for model, check in fits])

    margins = np.column_stack([out_of_time(member) for member in members])
    shares = learn_shares(margins, fraud, weight)
    mixture = tuple((float(s), member) for s, member in zip(shares, members, strict=True) if s)

    tried: dict[Mixture, Floats] = {
        ((1, member),): own for member, own in zip(members, margins.T, strict=True)
    }
    tried[mixture] = margins @ shares
    losses = {one: _calibrated_loss(margin, fraud, weight) for one, margin in tried.items()}
    # With few frauds, the member that did best alone was mostly lucky.
    if not trainer.past.fraud_is_scarce:
        alone = min((one for one in tried if len(one) == 1), key=losses.__getitem__)
        mixture = mixture if losses[mixture] < (1 - _LEAST_GAIN) * losses[alone] else alone
    return mixture, tuple(
        Candidate(
            name=describe(one),
            log_loss=losses[one],
            average_precision=average_precision_score(fraud, margin, sample_weight=weight),
            chosen=one == mixture,
        )
        for one, margin in tried.items()
    )


def _calibrated_loss(margin: Floats, fraud: Floats, weight: Floats) -> float:
    probability = fit_calibrator(margin, fraud, weight).probability(margin)
    return float(np.average(log_losses(probability, fraud), weights=weight))


def learn_shares(margins: Floats, fraud: Floats, weight: Floats) -> Floats:
    """A logistic regression on the members' log-odds, a column for each. No share is negative,
    and a prior holds them together until the frauds show a difference."""
    count = margins.shape[1]
    # About the frauds' scores, the slopes and the intercept are nearly independent.
    centred = margins - margins[fraud > 0].mean(axis=0)

    def objective(found: Floats) -> tuple[float, Floats]:
        total, log_odds = found[:-1].sum(), centred @ found[:-1] + found[-1]
        shares, errors = found[:-1] / total, weight * (expit(log_odds) - fraud)
        pull = (shares - 1 / count) / _SHARE_DOUBT**2
        loss = weight @ (np.logaddexp(0, log_odds) - fraud * log_odds) + pull @ shares / 2
        return loss, np.append(errors @ centred + (pull - pull @ shares) / total, errors.sum())

    # Members that foretell nothing all end at the least slope, and so get equal shares.
    bounds = [(1e-3, None)] * count + [(None, None)]
    start = np.append(np.full(count, 1 / count), 0)
    slopes = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds).x[:-1]
    slopes[slopes < _LEAST_SHARE * slopes.sum()] = 0
    shares: Floats = slopes / slopes.sum()
    return shares
