import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from frauddesk.data.masking import (
    card_digits,
    is_card_number,
    mask_card_numbers,
    mask_message,
    mask_series,
    quoted,
)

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
UNTOUCHED += ["at 51.4111111111111111, -0.4111111111111111", "192.168.100.200", "01/02/2024 10:30"]
LAYOUTS = [("4", (4, 4, 4, 4)), ("55", (4, 4, 4, 4)), ("37", (4, 6, 5)), ("62", (4, 4, 4, 4, 3))]
GAPS = ["", " ", "  ", "-", " - ", ".", "/", "_", "\t", "\u00a0", "\u202f", "\u2013", "\u3000"]
BEFORE = ["", "v2.", "v1.2.", "card ", "#", "2024 ", "2024.", "12/26 ", "tok_", "no.", "カード"]
AFTER = ["", " 12/26", "/12/26", " 1226", "-0127", ".12.26", " 12 26 737", "=2612101", "|737", "x"]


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


@st.composite
def cards(draw):
    start, groups = draw(st.sampled_from(LAYOUTS))
    body = start + draw(st.text("0123456789", min_size=19, max_size=19))
    body = body[: sum(groups) - 1]
    number = next(filter(is_card_number, (body + check for check in "0123456789")))
    return [number[sum(groups[:n]) : sum(groups[: n + 1])] for n in range(len(groups))]


@settings(max_examples=400)
@given(cards(), *map(st.sampled_from, (GAPS, BEFORE, AFTER)), st.booleans())
def test_no_way_of_writing_a_card_leaves_it_whole(groups, gap, before, after, wide):
    written = gap.join(groups)
    written = written.translate({48 + n: 0xFF10 + n for n in range(10)}) if wide else written
    text = before + written + after
    masked = mask_card_numbers(text)
    own = masked[len(before) : len(before) + len(written)]
    assert len(masked) == len(text)
    assert not any(map(str.isdigit, own[: -4 - len(gap)]))
    assert sum(map(str.isdigit, own)) <= 4
    assert mask_series(pl.Series([text])).item() == masked
    assert card_digits(written) == "".join(groups)


@pytest.mark.parametrize("number", ["4111111111111111", "378282246310005"])
@pytest.mark.parametrize("expiry", ["1226", "2612"])
def test_an_expiry_may_follow_without_a_gap(number, expiry):
    masked = mask_series(pl.Series([number + expiry])).item()
    assert masked.startswith("*" * (len(number) - 4))


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("my PIN is 4821, thanks", "4821"),
        ("GET /pay?password=hunter2&x=1", "hunter2"),
        ('{"cvv": "737"}', "737"),
        ("Authorization: Bearer abcdefgh12345678xyz", "abcdefgh"),
    ],
)
def test_a_message_hides_a_secret_that_shows_what_it_is(text, secret):
    assert secret not in mask_message(text)
    assert mask_message(text)[:4] == text[:4]


@pytest.mark.parametrize("gap", [" ", "-", ".", "\u00a0", " - "])
@pytest.mark.parametrize(
    "groups",
    [
        "41111111 11111111",
        "555555 555555 4444",
        "4111 11111111 1111",
        "41 11 11 11 11 11 11 11",
        " ".join("4111111111111111"),
        "378 282 246 310 005",
        "620000 000000 0000000",
    ],
)
def test_a_card_in_unusual_groups_is_masked(groups, gap):
    written, digits = groups.replace(" ", gap), groups.replace(" ", "")
    assert card_digits(written) == digits
    for before, after in (("", ""), ("card ", ", thanks"), ("in 2024 ", " 12/26")):
        masked = mask_series(pl.Series([before + written + after])).item()
        assert masked == mask_card_numbers(before + written + after)
        own = masked.removeprefix(before).removesuffix(after)
        assert "".join(filter(str.isdigit, own)) == digits[-4:]


@pytest.mark.parametrize(
    "form",
    [
        "402-1234567-123456{}",  # an order
        "2024-01-31-13.45.00.1{}",
        "41234.5678901234{}",
        "POINT(-73.4123456789012{} 40.7)",
        "+49 151 2345 678{}",
        "4123456{}-1234-4234-a234-12345678901f",
        "4500-123456-00012{}-01",
        "4 1 5 2 6 3 7 4 8 5 9 6 0 7 1 8 2 9 3 0 4 1 5 2 6 3 7 4 8 {}",
    ],
)
def test_ordinary_numbers_in_groups_stay_whatever_their_last_digit(form):
    texts = [form.format(digit) for digit in range(10)]
    assert mask_series(pl.Series(texts)).to_list() == texts


@pytest.mark.parametrize(
    ("after", "masked"),
    [
        ("|12|26|737", "|12|26|***"),
        (" 12/2026 7373 Jo", " 12/2026 **** Jo"),
        (";1226;737", ";1226;***"),
        (", exp 12/26, CVV: 737", ", exp 12/26, CVV: ***"),
        (" 12/26 250.00", " 12/26 250.00"),
        (" 12/10/2026", " 12/10/2026"),
    ],
)
def test_a_security_code_beside_its_card_is_masked(after, masked):
    assert mask_card_numbers("4111111111111111" + after) == "************1111" + masked
