import polars as pl
import pytest

from frauddesk.data.masking import mask_card_numbers, mask_series, quoted

MASKED = {
    "4111111111111111": "************1111",
    "card_4111111111111111.": "card_************1111.",
    "no.378282246310005 and 5555555555554444": "no.***********0005 and ************4444",
    "4111 1111 1111 1111": "**** **** **** 1111",
    "3782-822463-10005": "****-******-*0005",
    "in 2024 4111 1111 1111 1111 12/26": "in 2024 **** **** **** 1111 12/26",
    "4111111111111111.0": "************1111.0",
}
UNTOUCHED = ["4111111111111112", "0.4111111111111111", "1704067200006", "2024-01-31 13:45:00", ""]


@pytest.mark.parametrize("text", [*MASKED, *UNTOUCHED])
def test_only_card_numbers_are_masked(text):
    assert mask_card_numbers(text) == MASKED.get(text, text)


def test_a_column_is_masked_like_its_cells():
    texts = [*MASKED, *UNTOUCHED, *(str(4 * 10**n + k) for n in range(10, 20) for k in range(10))]
    masked = mask_series(pl.Series([*texts, None]))
    assert masked.to_list() == [*map(mask_card_numbers, texts), None]


def test_a_quoted_cell_is_short_and_harmless():
    assert quoted("x" * 50 + "4111111111111111") == repr("x" * 50 + "*******...")
    assert "\x1b" not in quoted("\x1b[31m")
