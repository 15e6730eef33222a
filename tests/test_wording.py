import pytest

from frauddesk.wording import counted, money, number, percent


@pytest.mark.parametrize(
    ("value", "text"),
    [(1234567.8, "1,234,568"), (12.34, "12.3"), (0.0456, "0.046"), (-5, "−5"), (0, "0")],
)
def test_numbers_keep_the_figures_that_matter(value, text):
    assert number(value) == text


@pytest.mark.parametrize(
    ("share", "text"),
    [(1, "100%"), (0.999999, "99.99%"), (0.5, "50%"), (0.00123, "0.12%"), (1e-9, "<0.001%")],
)
def test_a_share_is_never_rounded_to_all_or_none(share, text):
    assert percent(share) == text


def test_a_count_agrees_with_its_noun():
    assert [counted(count, "day") for count in (1, 1.01, 1.5)] == ["1 day", "1 day", "1.5 days"]


def test_money_has_its_currency_where_that_is_known():
    assert [money(value, "EUR") for value in (1234.4, 12.5, 5, -0.001, None)] == [
        "1,234 EUR", "12.50 EUR", "5 EUR", "0 EUR", "undefined",
    ]  # fmt: skip
    assert (money(-3, "$"), money(12.54)) == ("−$3", "12.5")
