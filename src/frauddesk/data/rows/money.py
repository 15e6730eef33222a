"""Amounts, in major units of one currency."""

import re
from collections import Counter
from collections.abc import Collection

import numpy as np
import polars as pl

from frauddesk.arrays import Floats, Ints
from frauddesk.config.reading import DecimalMark, Reading
from frauddesk.data.files import Cells, Table
from frauddesk.data.masking import mask_card_numbers, quoted
from frauddesk.data.names import folded, name_words
from frauddesk.data.rows.columns import infer_decimal, read_numbers
from frauddesk.data.rows.markers import infer_refund, marked, marker_of
from frauddesk.data.schema import Money
from frauddesk.data.values.numbers import (
    CODES,
    COMMON_CODES,
    NUMERIC_CODES,
    PROCESSOR_DECIMALS,
    SIGN_CODES,
    currency_signs,
    may_be_same,
)
from frauddesk.data.values.text import as_text, per_distinct, sample
from frauddesk.errors import InputError

LARGEST_AMOUNT = 1e12
_CURRENCY = {"currency", "ccy", "curr", "divisa", "moneda", "moeda", "devise", "wahrung", "valuta"}
_SAYS_NOTHING = {"code", "cd", "iso", "id", "transaction", "txn", "tx", "trans", "payment"}
_MINOR = {"cents", "cent", "pence", "pennies", "minor", "centavos"}
_CURRENCY_VALUE = r"^(?:\p{L}[\p{L} ]{2,}|\d{2,3}|\p{L}*\p{Sc})$"
_JOINED = re.compile(r"(?i)(currency|ccy)")  # found within a word too, as in `currencycode`
# Beside amounts that were plain numbers these are a way of writing, and name no other currency.
_EVERYDAY_SIGNS = "[$€£]"


def amount_signs(table: Table, spelling: str) -> dict[str, int]:
    """The columns in `AMOUNT`, `-AMOUNT`, `CREDIT-DEBIT` or `CREDIT+DEBIT`, with their signs."""
    if not table.find(spelling):
        for operator in re.finditer(r"[-+]", spelling):
            left, right = spelling[: operator.start()], spelling[operator.end() :]
            if table.find(right) and (not left or table.find(left)):
                signs = ({left: 1} if left else {}) | {right: int(f"{operator[0]}1")}
                return {table.require(name, "for --amount"): sign for name, sign in signs.items()}
    return {table.require(spelling, "for --amount"): 1}


def currency_code(table: Table, settings: Reading) -> str | None:
    """The currency that `--currency` names, if it names no column."""
    given = settings.currency or ""
    return given.upper() if given.upper() in CODES and not table.find(given) else None


def infer_money(
    table: Table,
    signs: dict[str, int],
    others: Collection[str],
    settings: Reading,
    *,
    kept_apart: bool = False,
) -> Money:
    """How the amount is written. `others` are the columns that have no role yet. Currencies that
    are `kept_apart` are never added up, so they need no rate."""
    words = {word for name in signs for word in name_words(name)}
    decimal: DecimalMark | None = settings.decimal
    for name in () if decimal else signs:
        decimal = infer_decimal(table.cells(name), decimal, strict=True)
    currency = None
    named = currency_code(table, settings)
    if settings.currency and not named:
        currency = table.require(settings.currency, "for --currency")
    elif not settings.converted:
        currency = _currency_column(table, words, others)
    money = Money(
        signs=signs,
        decimal=decimal,
        minor=settings.amount_unit == "minor" if settings.amount_unit else bool(words & _MINOR),
        currency=None if settings.converted else currency,
        refund=marker_of(table, settings.refund, "--refund") or infer_refund(others),
    )
    if money.minor:
        units = settings.minor_units or processor_of(table) or "iso"
        money = money.model_copy(update={"decimals": PROCESSOR_DECIMALS[units]})
    cells = currency_cells(table, money)
    found = sorted(cells.values.drop_nulls().unique())
    # A name such as `amount_usd` says which code may be written beside a number.
    titled = [named] if named else sorted({word.upper() for word in words} & COMMON_CODES)
    money = money.model_copy(update={"written_as": tuple(found or titled)})
    if settings.converted:
        if not kept_apart and not all(may_be_same(found[0], code) for code in found):
            raise InputError(
                f"{table.name} mixes currencies in {quoted(cells.name)} ({', '.join(found[:10])}), "
                "so it is not converted. Give the worth of each with --rate CODE=NUMBER."
            )
        return money
    codes = _as_codes(pl.Series(list(settings.rate), dtype=pl.String))
    rates = dict(zip(codes, settings.rate.values(), strict=True))
    if rates and not found:
        raise InputError(f"--rate needs the currency of each row of {table.name}. Give --currency.")
    if named and found and not may_be_same(found[0], named) and len(found) == 1 and not rates:
        raise InputError(
            f"{table.name} is in {found[0]}, and --currency says {named}. Give the worth of one "
            f"in {named}, as --rate {found[0]}=0.9."
        )
    if named and rates:
        rates.setdefault(named, 1.0)
    if len(found) > 1 and not rates and not kept_apart:
        shown = [mask_card_numbers(code)[:20] for code in found[:10]]
        raise InputError(
            f"{table.name} mixes currencies in {quoted(cells.name)} ({', '.join(shown)}), which "
            f"can't be added up. Give the worth of each, as --rate {shown[0]}=1 --rate "
            f"{shown[1]}=0.9, or name a converted column with --amount COLUMN --converted."
        )
    return money.model_copy(update={"rates": rates or dict.fromkeys(found, 1.0)})


def read_amounts(
    table: Table, money: Money, counts: Counter[str], largest: float = LARGEST_AMOUNT
) -> Floats:
    """Amounts, NaN where blank. Refunds are negative."""
    amount = np.full(len(table), np.nan)
    for name, sign in money.signs.items():
        cells = table.cells(table.require(name, "for the amount"))
        numbers = read_numbers(cells, money.decimal, "Correct it, or leave it blank.")
        too_large = f"is over the limit of 10^{np.log10(largest):.0f} for an amount."
        cells.reject(numbers.abs() > largest, too_large)
        if money.minor:
            problem = "has a fraction, so it is not in minor units. Give --amount-unit major."
            cells.reject(numbers % 1 != 0, problem)
        part = sign * numbers.to_numpy()
        amount = np.where(np.isnan(amount), part, amount + np.nan_to_num(part))

    _check_written_currencies(table, money)
    decimals: Floats | int = 2
    if money.rates:
        codes = _priced_currencies(table, money, amount)
        places = {code: money.decimals_of(code) for code in money.rates}
        decimals = codes.replace_strict(places, default=2, return_dtype=pl.Float64).to_numpy()
        rate = codes.replace_strict(money.rates, default=1, return_dtype=pl.Float64).to_numpy()
        counts["amounts converted at a given rate"] += int((~np.isnan(amount) & (rate != 1)).sum())
        amount = amount * rate
    if money.minor:
        amount = amount / 10.0**decimals
    refunds = marked(table, money.refund) & (amount > 0)
    counts["refunds with a positive amount, made negative"] += int(refunds.sum())
    amount = np.where(refunds, -amount, amount) + 0.0
    counts["refunds and other negative amounts, which cost nothing"] += int((amount < 0).sum())
    counts["transactions without an amount"] += int(np.isnan(amount).sum())
    return amount


def _currency_column(table: Table, amount_words: set[str], others: Collection[str]) -> str | None:
    """The column that gives this amount's currency: `Net Currency` for `Net Credit`."""
    subjects = {}
    for name in others:
        words = _words(name)
        if _holds_currencies(table.cells(name).values, named=bool(words & _CURRENCY)):
            subjects[name] = words - _CURRENCY - _SAYS_NOTHING
    if own := [name for name, subject in subjects.items() if subject & amount_words]:
        return own[0]
    if "converted" in amount_words or {word.upper() for word in amount_words} & COMMON_CODES:
        return None
    plain = [name for name, subject in subjects.items() if not subject]
    # In doubt the most mixed column is taken, so that the user is asked.
    return max(
        plain or subjects, key=lambda name: table.cells(name).values.n_unique(), default=None
    )


def _words(name: str) -> set[str]:
    return set(name_words(_JOINED.sub(r" \1 ", name)))


def currency_examples(table: Table, settings: Reading) -> Ints:
    """A row for each currency that is named beside an amount, or in a column that may give it.

    With these, a sample of a large table shows `infer_money` every currency.
    """
    if not settings.amount:
        return np.arange(0)
    skipped = marked(table, marker_of(table, settings.skip, "--skip"))
    table = table.where(~skipped)
    named = [
        cells.values for cells in _written_currencies(table, amount_signs(table, settings.amount))
    ]
    for name in table.frame.columns:
        values = table.cells(name).values
        if name == table.find(settings.currency or "") or _holds_currencies(
            values, named=bool(_words(name) & _CURRENCY)
        ):
            named.append(_as_codes(values))
    firsts = ((codes.is_first_distinct() & codes.is_not_null()).arg_true() for codes in named)
    rows: Ints = np.unique(np.concatenate([own.head(2 * len(CODES)).to_numpy() for own in firsts]))
    return np.flatnonzero(~skipped)[rows]


def _holds_currencies(values: pl.Series, *, named: bool) -> bool:
    """Codes speak for themselves. Under a name that says so, names and signs count too."""
    if named:
        texts = sample(as_text(values))
        fitting = texts.str.contains(_CURRENCY_VALUE) & ~texts.is_in(["true", "false"])
        return bool(2 * fitting.sum() > len(texts))
    if values.dtype != pl.String and not values.dtype.is_integer():
        return False
    if values.drop_nulls().head(1_000).n_unique() > len(CODES):
        return False
    distinct = _as_codes(values.unique()).drop_nulls()
    # Most numeric codes are also a country's, but those from 900 up are not.
    numbers = distinct.str.strip_chars_start("0")
    if numbers.is_in(list(NUMERIC_CODES)).mean() == 1:
        return any(int(number) >= 900 for number in numbers)
    # `ALL` and `TOP` are also words, so rare codes alone are not enough.
    if not distinct.is_in(list(COMMON_CODES)).any():
        return False
    codes = _as_codes(values).drop_nulls()
    return bool(codes.is_in(list(CODES)).sum() >= 0.9 * len(codes))


def processor_of(table: Table) -> str | None:
    """The processor whose ids or field names the table has, and so whose minor units."""
    for name in table.frame.columns:
        if folded(name).endswith("pspreference"):
            return "adyen"
        if folded(name) in ("livemode", "balancetransaction"):
            return "stripe"
        if name_words(name)[-1:] in (["id"], ["charge"], ["intent"]):
            ids = as_text(table.cells(name).values.drop_nulls().head(100))
            if len(ids) and ids.str.contains("^(?:ch|pi|py)_").all():
                return "stripe"
    return None


def currency_cells(table: Table, money: Money) -> Cells:
    """Each row's currency: that of the currency column, or else what is written by the amount."""
    written = _written_currencies(table, money.signs)
    if not (money.currency and (column := table.find(money.currency))):
        column, codes = written[0].name, pl.repeat(None, len(table), dtype=pl.String, eager=True)
    else:
        codes = _as_codes(table.cells(column).values)
    for cells in written:
        # `$` fills no blank in a column of codes: it is checked against the code that does.
        signs = cells.values.set(~cells.values.is_in(list(CODES)), None)
        codes = codes.fill_null(signs if money.currency else cells.values)
    return Cells(table, column, codes)


def _written_currencies(table: Table, columns: Collection[str]) -> list[Cells]:
    """For each column of the amount, the code or sign beside each number."""
    written = []
    for name in columns:
        cells = table.cells(table.require(name, "for the amount"))
        signs = pl.repeat(None, len(table), dtype=pl.String, eager=True)
        if cells.values.dtype == pl.String and cells.values.str.contains(r"[^-+\d.,]").any():
            signs = _as_codes(currency_signs(cells.values))
        written.append(Cells(table, cells.name, signs))
    return written


def _check_written_currencies(table: Table, money: Money) -> None:
    """Refuse an amount that names another currency than the one it would be counted in."""
    for written in _written_currencies(table, money.signs):
        if not written.values.count():
            continue
        cells = table.cells(written.name)
        if money.rates:
            only = next(iter(money.rates)) if len(money.rates) == 1 else ""
            codes = currency_cells(table, money).values.fill_null(only)
            pairs = written.values + " " + codes
            wrong = [p for p in pairs.drop_nulls().unique() if not may_be_same(*p.split(" ", 1))]
            problem = "is not in the currency of its transaction. Correct one of the two."
            cells.reject(pairs.is_in(wrong), problem)
        elif (usual := money.written_as) is not None:
            signs = written.values.drop_nulls().unique()
            wrong = [sign for sign in signs if not any(may_be_same(sign, u) for u in usual)]
            foreign = written.values.is_in(wrong)
            cells.reject(
                foreign if usual else foreign & ~cells.values.str.contains(_EVERYDAY_SIGNS),
                "names a currency that has no rate. Convert it, and write it as a plain number.",
            )


def _priced_currencies(table: Table, money: Money, amount: Floats) -> pl.Series:
    if money.currency and len(money.rates) > 1:
        table.require(money.currency, "for the currency")
    cells = currency_cells(table, money)
    codes = cells.values
    if len(money.rates) == 1:
        codes = codes.fill_null(next(iter(money.rates)))
    unpriced = ~codes.is_in(list(money.rates)).fill_null(False).to_numpy()
    cells.reject(
        unpriced & ~np.isnan(amount),
        f"is not among the currencies with a rate ({', '.join(money.rates)}). Give its worth "
        "with --rate CODE=NUMBER when you backtest or train.",
    )
    return codes


def _as_codes(values: pl.Series) -> pl.Series:
    return per_distinct(as_text(values), lambda text: text.str.to_uppercase().replace(SIGN_CODES))
