"""Each scheme's ratio as it defines it, against thresholds that change with the date."""

from datetime import UTC, datetime
from importlib.resources import files

import pytest

from frauddesk.data.clock import Clock
from frauddesk.errors import InputError
from frauddesk.results.calendar import Calendar
from frauddesk.results.schemes import SCHEMES, scheme_figures
from frauddesk.results.thresholds import Thresholds

VISA, MASTERCARD = SCHEMES
DEFAULTS = files("frauddesk.results").joinpath("schemes.toml").read_text()


def figures(scheme, now, sales, disputes, warnings=0):
    """`sales` are those of last month and this one."""
    moment = int(datetime.fromisoformat(now).replace(tzinfo=UTC).timestamp() * 1e6)
    calendar = Calendar(Clock(), moment)
    month = calendar.month_of(calendar.today)
    reports = {(month, "dispute"): disputes, (month, "warning"): warnings}
    sold = {month - 1: sales[0], month: sales[1]}
    found = scheme_figures(scheme, sold, reports, calendar, 0, Thresholds.read(DEFAULTS))
    return found["months"][-1], " ".join(found["warnings"])


def test_vamp_counts_warnings_too_and_its_threshold_falls_in_april_2026():
    traffic = {"sales": (1, 100_000), "disputes": 900, "warnings": 700}
    month, warned = figures(VISA, "2025-10-31 23:59", **traffic)
    assert (month["ratio"], month["status"], warned) == (0.016, "under", "")
    month, warned = figures(VISA, "2026-02-28 23:59", **traffic)
    assert month["status"] == "under"
    assert "will be 1.50% from 2026-04-01" in warned
    assert figures(VISA, "2026-04-30 23:59", **traffic)[0]["status"] == "over"
    assert figures(VISA, "2025-05-31 23:59", **traffic)[0]["status"] is None
    month, warned = figures(VISA, "2026-04-30 23:59", (1, 1_000), 20)
    assert month["status"] == "ratio only"
    assert "applies from a count of 1,500. Yours is 20." in warned


def test_ecm_sets_disputes_against_last_months_sales_and_warns_before_it_is_crossed():
    month, warned = figures(MASTERCARD, "2026-06-16", (10_000, 999), 80, warnings=500)
    assert (month["ratio"], month["ratio_at_pace"], month["status"]) == (0.008, 0.016, "near")
    assert "is set to cross the “Excessive” threshold of 1.50%" in warned
    for disputes, level in [(150, "Excessive"), (300, "High excessive")]:
        month, _ = figures(MASTERCARD, "2026-06-30 23:59", (10_000, 999), disputes)
        assert (month["status"], month["threshold"]["level"]) == ("over", level)
    assert figures(MASTERCARD, "2026-06-16", (0, 999), 80)[0]["ratio"] is None


def test_wrong_thresholds_name_their_place():
    with pytest.raises(InputError, match="thresholds, 4, ratio"):
        Thresholds.read(DEFAULTS.replace("0.03", "3"))
    with pytest.raises(InputError, match="not valid TOML"):
        Thresholds.read("thresholds = [")
