"""How much of what raised a score its reasons carry: `python -m benchmarks.reasons [RUN ...]`.

A run is a standard one, by default `issuer`, or `simulated`.
"""

import sys
from collections import Counter
from typing import Any

import numpy as np

from benchmarks.runs import settings_of
from benchmarks.tables import print_table
from frauddesk.api.arguments import load, make_request
from frauddesk.audit import audit
from frauddesk.data.simulator import ROLES, simulate
from frauddesk.engine import reasons
from frauddesk.engine.decide import decide
from frauddesk.policy.actions import is_alert
from frauddesk.policy.rows import PolicyRows
from frauddesk.training.fit import fit_bundle


def simulated() -> dict[str, Any]:
    made = simulate(cards=250, days=100, seed=1)
    return ROLES | {"file": made.transactions, "labels": made.chargebacks, "label_delay": "10d"}


def measure(name: str) -> tuple[Any, ...]:
    given = simulated() if name == "simulated" else settings_of(name)
    request = make_request(given.pop("file"), given.pop("labels", None), None, given)
    dataset, settings = load(request, hold_out=True)
    fitted = fit_bundle(dataset, audit(dataset, settings), settings, with_rivals=True)
    bundle, dataset = fitted.bundle, fitted.prepared.dataset
    inputs = fitted.inputs.rows(dataset.test).columns(bundle.all_layout.names)
    made = decide(bundle, inputs, PolicyRows.of(dataset.transactions, dataset.test))
    alerts = inputs.rows(np.flatnonzero(is_alert(made.decision) & ~made.explored))

    found = reasons.reasons(bundle, alerts, np.zeros(len(alerts), bool))
    raised = reasons.contributions(bundle, alerts)[1].clip(min=0)
    carried = np.array([sum(one.contribution for one in own) for own in found]) / raised.sum(axis=1)
    ungrouped = np.sort(raised)[:, -reasons.MOST_REASONS :].sum(axis=1) / raised.sum(axis=1)
    return (
        f"`{name}`",
        len(found),
        f"{np.median(carried):.0%}",
        f"{carried.min():.0%}",
        int((carried >= reasons.CARRIED).sum()),
        sum(reasons.ALSO in own[-1].text for own in found),
        f"{np.median(ungrouped):.0%}",
        "{} in {}".format(*Counter(own[0].feature for own in found).most_common(1)[0]),
    )


if __name__ == "__main__":
    header = (
        "Run", "Alerts", "Median carried", "Least", "Alerts at 80% or more",
        "Last reason joins topics", "Median by five single features", "Commonest first reason",
    )  # fmt: skip
    print_table("Reasons", header, map(measure, sys.argv[1:] or ["issuer"]))
