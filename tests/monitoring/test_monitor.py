"""Each kind of finding, on files."""

import json
import re
from datetime import timedelta

import polars as pl
import pytest
from typer.testing import CliRunner

import frauddesk
from frauddesk import InputError
from frauddesk.bundle.storage import save_bundle
from frauddesk.cli import app


def alarms(result, kind=None):
    urgent = [one for one in result.findings if one["level"] == "attention"]
    return [one for one in urgent if kind in (None, one["kind"])]


def check(result, kind):
    return next(one for one in result.summary["checks"] if one["kind"] == kind)


def copies(payments, times, **changes):
    """The payments several times over, each time by other customers."""
    return pl.concat(
        payments.with_columns(pl.col("transaction_id", "card") + f"{copy:02}", **changes)
        for copy in range(1, times + 1)
    )


def test_a_stable_month_is_quiet_and_fully_checked(stable):
    assert alarms(stable) == []
    assert [c["kind"] for c in stable.summary["checks"] if c["status"] == "unchecked"] == [
        "reviews"
    ]
    matured = stable.summary["matured"]
    assert matured["includes_declines"]
    assert matured["seen"]["recall"]["low"] < matured["expected"]["recall"]["high"]


@pytest.mark.parametrize(
    ("changes", "title"),
    [
        ({"category": None}, "'category' has gone empty"),
        ({"amount": None}, "'amount' has gone empty"),
        ({"amount": pl.col("amount") * 100}, "as if in cents"),
        ({"amount": pl.col("amount") / 100}, "a hundredth"),
        ({"amount": 1.0}, "'amount' is stuck"),
        ({"country": pl.col("country") + "X"}, "'country' is full of unseen"),
        ({"card": pl.col("card") + "X"}, "'card' is full of unseen"),
    ],
)
def test_a_broken_input_is_dated_within_its_first_day(issuer, bundle, changes, title):
    found = alarms(issuer.check(bundle, issuer.changed(5, 6, **changes)), "inputs")
    assert [(title in one["title"], one["since"]) for one in found] == [
        (True, f"{issuer.date(5):%F}")
    ]


def test_a_lost_column_is_a_finding_and_the_other_checks_still_run(issuer, bundle):
    result = issuer.check(bundle, issuer.between(0, 3).drop("card"))
    assert "no column 'card'" in alarms(result)[0]["moved"]
    assert check(result, "features")["status"] != "unchecked"


def test_days_without_transactions_are_an_outage(issuer, bundle):
    new = pl.concat([issuer.between(0, 4), issuer.between(6, 10)])
    (found,) = alarms(issuer.check(bundle, new), "inputs")
    assert (found["since"], found["until"]) == (f"{issuer.date(4):%F}", f"{issuer.date(5):%F}")


def test_a_gap_after_the_history_is_an_outage(issuer, bundle):
    (found,) = alarms(issuer.check(bundle, issuer.between(5, 12)), "inputs")
    assert (found["since"], found["until"]) == (f"{issuer.date(0):%F}", f"{issuer.date(4):%F}")
    assert "after the history" in found["action"]


@pytest.mark.parametrize(("first", "end"), [(10, 14), (0, 4), (4, 8)])
def test_most_of_the_traffic_gone_needs_attention(issuer, bundle, first, end):
    thin = issuer.between(first, end).gather_every(6)
    new = pl.concat([issuer.between(0, first), thin, issuer.between(end, 14 if first else end)])
    for result in (issuer.check(bundle, new), frauddesk.monitor(bundle, new)):
        (found,) = alarms(result, "inputs")
        assert ("far fewer" in found["title"], found["since"]) == (True, f"{issuer.date(first):%F}")


def test_an_earlier_outage_does_not_hide_a_loss_of_traffic(issuer, bundle):
    new = pl.concat([issuer.between(3, 10), issuer.between(10, 14).gather_every(6)])
    since = [one["since"] for one in alarms(issuer.check(bundle, new), "inputs")]
    assert since == [f"{issuer.date(0):%F}", f"{issuer.date(10):%F}"]


def test_a_sample_whose_history_is_as_thin_has_lost_nothing(issuer, bundle):
    new, history = (issuer.between(*days).gather_every(6) for days in ((0, 7), (-70, 0)))
    found = issuer.check(bundle, new, history=history).findings
    assert [one["level"] for one in found if one["subject"] == "volume"] == ["watch"]


def test_seconds_come_with_their_unit(issuer):
    def counting(payments):
        seconds = (pl.col("time") - issuer.date(-70)).dt.total_seconds()
        return payments.select("card", time=seconds)

    history, week = counting(issuer.between(-70, 0)), issuer.between(0, 7)
    gap = {"kind": "since_last", "per": "card", "window": "1d"}
    bundle = frauddesk.train(
        history, time="time", time_unit="s", entity="card", features=[gap]
    ).bundle
    reference = bundle.reference
    gaps = {name: one for name, one in reference.features.items() if "since_last" in name}
    bundle = bundle.model_copy(
        update={"reference": reference.model_copy(update={"features": gaps})}
    )
    again = week.with_columns(pl.col("time") + timedelta(minutes=9))
    result = frauddesk.monitor(bundle, counting(pl.concat([week, again])), history=history)
    (found,) = [one for one in result.findings if one["kind"] == "features"]
    assert found["since"] == f"second {70 * 86_400}"
    assert re.search(r"card: at most [\d.]+ (minute|hour)s? in", found["moved"])


def test_drift_counts_by_importance(issuer, bundle):
    dearer = issuer.check(bundle, issuer.changed(0, 7, amount=pl.col("amount") * 3))
    assert "amount" in alarms(dearer, "features")[0]["subject"]
    few = {name: share / 100 for name, share in bundle.reference.importance.items()}
    reference = bundle.reference.model_copy(update={"importance": few})
    indifferent = bundle.model_copy(update={"reference": reference})
    result = issuer.check(indifferent, issuer.changed(0, 7, amount=pl.col("amount") * 3))
    assert check(result, "features")["status"] == "watch"


def test_a_large_sample_does_not_make_a_small_change_an_alarm(issuer, bundle):
    new = copies(issuer.between(0, 7), 20, amount=pl.col("amount") * 1.1)
    result = frauddesk.monitor(bundle, new)
    assert len(result.summary["features"]["features"]) >= 3
    assert {one["kind"] for one in alarms(result)} <= {"queue"}


def test_a_launch_floods_the_queue(issuer, bundle):
    buyers = issuer.between(6, 9).gather_every(4)
    launch = buyers.with_columns(
        pl.col("transaction_id") + "b", pl.col("time") + timedelta(minutes=9), amount=480.0
    ).filter(pl.col("time") < issuer.date(9))
    (found,) = alarms(issuer.check(bundle, pl.concat([issuer.between(0, 9), launch])), "queue")
    assert found["since"] == f"{issuer.date(6):%F}"
    assert "refit" in found["action"]


def test_a_small_flood_is_known_by_the_payments_that_feed_it(issuer, bundle):
    usual = bundle.reference
    erratic = tuple(one.model_copy(update={"spread": 10 * one.spread}) for one in usual.demand)
    unsure = bundle.model_copy(update={"reference": usual.model_copy(update={"demand": erratic})})

    more = copies(issuer.between(6, 9).gather_every(8), 1, amount=480.0)
    (found,) = alarms(issuer.check(unsure, pl.concat([issuer.between(0, 9), more])), "queue")
    assert (found["since"], "payments of" in found["moved"]) == (f"{issuer.date(6):%F}", True)


def test_a_rush_that_fits_the_queue_is_no_flood(issuer, bundle):
    roomy = bundle.model_copy(update={"policy": bundle.policy.model_copy(update={"capacity": 400})})
    more = copies(issuer.between(6, 9).gather_every(8), 1, amount=480.0)
    assert alarms(issuer.check(roomy, pl.concat([issuer.between(0, 9), more])), "queue") == []


@pytest.mark.parametrize(
    "renamed", [pl.col("card") + "X", pl.col("card").str.strip_prefix("card_")]
)
def test_ids_of_a_new_form_need_no_history(issuer, bundle, renamed):
    (found,) = alarms(frauddesk.monitor(bundle, issuer.changed(2, 3, card=renamed)), "inputs")
    assert (found["title"], found["since"]) == (
        "'card' has ids of a new form",
        f"{issuer.date(2):%F}",
    )


def test_renamed_ids_are_not_over_once_they_have_been_seen(issuer, bundle):
    new = issuer.changed(2, 21, card=pl.col("card") + "X")
    (found,) = alarms(issuer.check(bundle, new), "inputs")
    assert (found["title"], found["until"]) == ("'card' has ids of a new form", None)


@pytest.mark.parametrize("model", ["bundle", "unlabelled"])
@pytest.mark.parametrize("first", [0, 20])
def test_cold_windows_are_not_drift(issuer, request, model, first):
    result = frauddesk.monitor(request.getfixturevalue(model), issuer.between(first, first + 14))
    assert alarms(result) == []
    assert "--history" in check(result, "features")["note"]


def test_a_flood_from_the_first_day_needs_no_history(issuer, bundle):
    week = issuer.between(0, 7)
    attack = week.gather_every(2).with_columns(
        pl.col("transaction_id") + "b", pl.col("time") + timedelta(minutes=9), amount=480.0
    )
    (found,) = alarms(frauddesk.monitor(bundle, pl.concat([week, attack])), "alerts")
    assert (found["title"], found["since"]) == ("The alert rate has risen", f"{issuer.date(0):%F}")


def test_new_codes_need_no_history_even_if_the_model_has_no_list_of_them(issuer):
    bundle = issuer.train(only=["amount"], model="linear", parameters={"l2": 30})
    result = frauddesk.monitor(bundle, issuer.changed(0, 3, country=pl.col("country") + "X"))
    assert [one["title"] for one in alarms(result)] == ["'country' is full of unseen values"]


def test_a_gap_after_the_history_is_not_drift(issuer, unlabelled):
    (found,) = alarms(issuer.check(unlabelled, issuer.between(30, 37), labels=None))
    assert found["subject"] == "volume"


def test_a_night_alone_is_not_drift(issuer, bundle):
    assert alarms(issuer.check(bundle, issuer.between(0, 2.3))) == []


def test_a_model_without_labels_is_watched_too(issuer, unlabelled):
    assert alarms(issuer.check(unlabelled, issuer.between(0, 14), labels=None)) == []
    dearer = issuer.changed(3, 6, amount=pl.col("amount") * 6)
    result = issuer.check(unlabelled, dearer, labels=None)
    assert {"queue", "alerts"} <= {one["kind"] for one in alarms(result)}
    assert "Scores have risen" in [one["title"] for one in result.findings]


def test_the_usual_alerts_leave_out_the_days_on_which_every_customer_was_new(issuer, unlabelled):
    alerts = issuer.check(unlabelled, issuer.between(0, 40), labels=None).summary["alerts"]
    assert sum(alerts["usual_alerts"]) == pytest.approx(sum(alerts["alerts"]), rel=0.25)


def with_new_fraud(issuer, today):
    """One in four payments for fuel turns out to be fraud, and is reported after five days."""
    frauds = issuer.between(0, today).filter(category="fuel").gather_every(4)
    more = frauds.select("transaction_id", reported_at=pl.col("time") + timedelta(5))
    return pl.concat(
        [issuer.reported(today), more.filter(pl.col("reported_at") < issuer.date(today))]
    )


def test_new_fraud_shows_before_its_labels_mature(issuer, bundle):
    result = issuer.check(bundle, issuer.between(0, 18), labels=with_new_fraud(issuer, 18))
    assert "category is fuel" in alarms(result, "reports")[0]["moved"]
    assert check(result, "matured")["status"] == "unchecked"


@pytest.mark.parametrize(("cards", "expected"), [(8, ["category"]), (1, [])])
def test_a_few_frauds_are_a_pattern_where_there_were_none(issuer, bundle, cards, expected):
    """Unless they are all one card's."""
    new = issuer.between(0, 14)
    victims = new.filter(category="groceries").unique("merchant", keep="first", maintain_order=True)
    scams = pl.concat(
        victims.head(8).with_columns(
            pl.col("transaction_id") + "s" * copy,
            card=victims["card"].gather([n % cards for n in range(8)]),
            amount=200.0,
        )
        for copy in (1, 2)
    )
    reports = scams.select("transaction_id", reported_at=pl.col("time") + timedelta(5))
    labels = pl.concat([issuer.reported(14), reports])
    found = alarms(issuer.check(bundle, pl.concat([new, scams]), labels=labels), "reports")
    assert [one["subject"] for one in found] == expected
    assert all("category is groceries and the amount" in one["moved"] for one in found)


def test_new_fraud_lowers_recall_once_matured(issuer, bundle):
    # So short a past leaves the expected recall too uncertain to fall short of.
    usual = bundle.reference.performance
    sure = usual.overall["recall"].model_copy(update={"low": 0.48, "evidence": 1000})
    usual = usual.model_copy(update={"overall": usual.overall | {"recall": sure}})
    reference = bundle.reference.model_copy(update={"performance": usual})
    bundle = bundle.model_copy(update={"reference": reference})
    result = issuer.check(bundle, issuer.between(0, 40), labels=with_new_fraud(issuer, 40))
    assert "recall" in {one["subject"] for one in alarms(result, "matured")}


def test_a_young_week_is_held_to_the_delay_curve(issuer, bundle):
    reports = issuer.check(bundle, issuer.between(0, 7)).summary["reports"]
    assert 0 < sum(reports["due"]) < 0.3 * sum(reports["in_the_end"])


def test_no_fraud_is_no_surge_even_where_none_is_due(issuer, bundle):
    usual = bundle.reference.performance
    never = usual.overall["safe_rate"].model_copy(update={"value": 0, "over": 1e12})
    usual = usual.model_copy(update={"overall": usual.overall | {"safe_rate": never}})
    reference = bundle.reference.model_copy(update={"performance": usual})
    bundle = bundle.model_copy(update={"reference": reference})
    result = issuer.check(bundle, issuer.between(0, 3), labels=issuer.reported(0))
    assert check(result, "reports")["status"] == "ok"


def test_chargebacks_that_stop_do_not_look_like_success(issuer, bundle):
    result = issuer.check(bundle, issuer.between(0, 40), labels=issuer.reported(0))
    assert "less fraud" in alarms(result, "reports")[0]["title"]


def test_declines_that_were_never_paid_are_unknown(issuer, bundle, stable):
    new, history = issuer.between(0, 40), issuer.between(-70, 0)
    scores = frauddesk.score(bundle, new, history=history, labels=issuer.chargebacks).scores
    declined = scores.filter(decision="decline")["id"].implode()
    labels = issuer.chargebacks.filter(~pl.col("transaction_id").is_in(declined))
    result = issuer.check(bundle, new, labels=labels)
    assert alarms(result) == []
    assert not result.summary["matured"]["includes_declines"]
    assert result.summary["matured"]["rows"] < stable.summary["matured"]["rows"]


def test_outcomes_with_other_ids_are_found(issuer, bundle):
    late = pl.col("reported_at") > issuer.date(10)
    ids = pl.when(late).then("x" + pl.col("transaction_id")).otherwise("transaction_id")
    labels = issuer.reported(20).with_columns(transaction_id=ids)
    assert alarms(issuer.check(bundle, issuer.between(0, 20), labels=labels), "unmatched")


def test_outcomes_from_before_the_file_are_not_strays(issuer, bundle):
    assert (
        alarms(frauddesk.monitor(bundle, issuer.between(20, 27), labels=issuer.reported(27))) == []
    )


def test_a_bundle_without_a_reference_says_how_to_get_one(issuer, bundle):
    old = bundle.model_copy(update={"reference": None})
    result = issuer.check(old, issuer.between(0, 30))
    assert alarms(result) == []
    assert "frauddesk train" in check(result, "features")["note"]
    assert "Matured periods" in result.report()
    assert alarms(issuer.check(old, issuer.changed(2, 3, amount=pl.col("amount") * 100)), "inputs")


def test_history_needs_a_file(bundle, issuer):
    with pytest.raises(InputError, match="go with a file"):
        frauddesk.monitor(bundle, history=issuer.between(-9, 0))


def test_the_command_exits_by_what_it_finds(issuer, bundle, tmp_path):
    def run(content, *more):
        (tmp_path / "new.csv").write_text(content)
        paths = [tmp_path / "model", tmp_path / "new.csv", "--out", tmp_path / "out", *more]
        return CliRunner().invoke(app, ["monitor", *map(str, paths)])

    save_bundle(bundle, tmp_path / "model")
    week = issuer.between(0, 7)
    assert run(week.write_csv()).exit_code == 0
    assert not json.loads((tmp_path / "out/health.json").read_text())["needs_attention"]
    for broken in (week.drop("amount"), week.head(0), week.with_columns(amount=pl.lit("<b>"))):
        result = run(broken.write_csv())
        assert (result.exit_code, "can't be read" in result.output) == (3, True)
    page = (tmp_path / "out/health.html").read_text()
    assert "&lt;b&gt;" in page
    assert run("").exit_code == 3
    assert run(week.write_csv(), "--history", tmp_path / "absent.csv").exit_code == 2
    absent = CliRunner().invoke(app, ["monitor", str(tmp_path / "model"), "absent.csv"])
    assert absent.exit_code == 2
