"""What each rule hit and added."""

import numpy as np

from frauddesk.evaluation import decisions
from frauddesk.evaluation.bootstrap import undefined, verdict
from frauddesk.evaluation.evidence import Evidence, Figures
from frauddesk.evaluation.trial import RuleTrial


def rule_figures(evidence: Evidence) -> Figures | None:
    trial = evidence.trial
    if not trial.rules:
        return None
    together = None
    if trial.decision_without_rules is not None:
        gain = decisions.gain(evidence, trial.decision, trial.decision_without_rules)
        together = {"adds": gain, "verdict": verdict(gain)}
    return {"each": [_rule(evidence, rule) for rule in trial.rules], "together": together}


def _rule(evidence: Evidence, rule: RuleTrial) -> Figures:
    hit, setting = rule.hits[evidence.counted], rule.setting
    measured = bool(len(hit)) and not rule.unmeasurable
    figures: Figures = {
        **setting.model_dump(include={"name", "when", "action", "policy"}),
        "in_force": rule.in_force,
        "unmeasurable": rule.unmeasurable,
        "hits": int(rule.hits.sum()),
        "hits_per_day": rule.hits.sum() / evidence.days,
        "amount": None if evidence.amount is None else np.fmax(evidence.amount[rule.hits], 0).sum(),
        "changed": int((rule.decision_with != rule.decision_without).sum()),
        "known_hits": int(hit.sum()),
    }
    caught, bootstrap = hit & evidence.fraud, evidence.bootstrap
    gain = (
        decisions.gain(evidence, rule.decision_with, rule.decision_without)
        if measured
        else undefined()
    )
    return figures | {
        "frauds": int(caught.sum()) if measured else None,
        "precision": bootstrap.share(caught, hit) if measured else undefined(),
        "fraud_loss": bootstrap.total(
            caught * evidence.prices.loss,
            hit.any() * bootstrap.bunch(evidence.prices.loss * evidence.fraud),
        )
        if measured
        else undefined(),
        "adds": gain,
        "verdict": "unmeasurable" if rule.unmeasurable else verdict(gain),
    }
