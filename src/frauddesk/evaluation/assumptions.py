"""What every figure takes for granted, in sentences."""

from frauddesk.config.durations import DAY, describe_duration
from frauddesk.evaluation.evidence import Evidence, Matured
from frauddesk.evaluation.today_figures import today_assumptions
from frauddesk.evaluation.trial import Trial
from frauddesk.evaluation.wording import counted, exact
from frauddesk.policy.week import describe_exceptions

_SHORT_PERIOD = 7 * DAY


def assumptions(evidence: Evidence) -> list[str]:
    trial = evidence.trial
    sentences = [
        *_label_timing(trial),
        *_uncounted(trial),
        *_costs(trial),
        _capacity(trial),
        _days(evidence),
        *_part_days(trial),
        *today_assumptions(trial.today),
        *trial.fit.notes,
        *trial.dataset.assumptions,
    ]
    return list(dict.fromkeys(sentences))


def _label_timing(trial: Trial) -> list[str]:
    timeline = trial.dataset.timeline
    if trial.dataset.outcomes is None:
        return []
    if timeline.delay is None:
        return [
            "No label timing was given, so every outcome is taken as known at once and no feature "
            "uses labels. Real reports come late: give --label-delay or --label-time."
        ]
    delay = describe_duration(timeline.delay)
    source = (
        "a label delay estimated from the reports before the test period"
        if timeline.delay_estimated
        else "the label delay that you gave"
    )
    return [f"No report within {delay} means legitimate ({source}). Younger rows are not counted."]


def _uncounted(trial: Trial) -> list[str]:
    if not Matured.of(trial.dataset, trial.test).lacks_legitimate:
        return []
    return ["No figure counts any test row, because too few are known to be legitimate."]


def _costs(trial: Trial) -> list[str]:
    if trial.probability is None:
        return []
    costs = trial.settings
    loss, insult = exact(costs.fraud_cost), exact(costs.decline_cost)
    if trial.dataset.transactions.amount is not None:
        loss = f"its amount plus {exact(costs.chargeback_fee)}"
        insult += f" plus {exact(costs.margin * 100)}% of the amount"
    return [
        f"An approved fraud costs {loss}, and declining a good customer costs {insult}. "
        f"A review costs {exact(costs.review_cost)} and stops "
        f"{exact(costs.review_catch_rate * 100)}% of the frauds that it sees."
    ]


def _capacity(trial: Trial) -> str:
    room = counted(trial.capacity, "transaction")
    others = describe_exceptions(trial.settings.weekday_capacity)
    sentence = f"Analysts can review {room} a day{others}, as they arrive"
    if trial.settings.review_capacity is None:
        return sentence + " (1% of a median day; set yours with --review-capacity)."
    return sentence + "."


def _days(evidence: Evidence) -> str:
    uncounted = 0 < len(evidence.counted) < len(evidence.day)
    rows = ", with the rows that other figures don't count" if uncounted else ""
    return f"Alerts, reviews and declines a day are means over {evidence.period}{rows}."


def _part_days(trial: Trial) -> list[str]:
    length = trial.dataset.transactions.time[trial.test][-1] - trial.dataset.timeline.cutoff
    if length >= _SHORT_PERIOD:
        return []
    return [
        f"The test period lasts only {describe_duration(length)}. Daily figures count a part "
        "of a day as a whole one, so they may run low."
    ]
