"""Amounts, in major units of one currency."""

import re
from collections import Counter
from collections.abc import Collection

import numpy as np
import polars as pl

from frauddesk.arrays import Floats
from frauddesk.config.reading import DecimalMark, Reading
from frauddesk.data.files import Cells, Table
from frauddesk.data.files.names import name_words
from frauddesk.data.masking import mask_card_numbers, quoted
from frauddesk.data.rows.markers import infer_refund, marked, marker_of
from frauddesk.data.rows.numeric import infer_decimal, read_numbers
from frauddesk.data.schema import Money
from frauddesk.data.values.currencies import COMMON_CODES, DECIMALS, SIGN_CODES
from frauddesk.data.values.numbers import currency_signs
from frauddesk.data.values.text import as_text, per_distinct, sample
from frauddesk.errors import InputError

LARGEST_AMOUNT = 1e12
_CURRENCY = {"currency", "ccy", "curr", "divisa", "moneda", "moeda", "devise", "wahrung", "valuta"}
_SAYS_NOTHING = {"code", "iso", "id", "transaction", "txn", "tx", "trans", "payment"}
_MINOR = {"cents", "cent", "pence", "pennies", "minor", "centavos"}
_CURRENCY_VALUE = r"^(?:\p{L}[\p{L} ]{2,}|\d{2,3}|\p{L}*\p{Sc})$"


def amount_signs(table: Table, spelling: str) -> dict[str, int]:
    """The columns in `AMOUNT`, `-AMOUNT`, `CREDIT-DEBIT` or `CREDIT+DEBIT`, with their signs."""
    if not table.find(spelling):
        for operator in re.finditer(r"[-+]", spelling):
            left, right = spelling[: operator.start()], spelling[operator.end() :]
            if table.find(right) and (not left or table.find(left)):
                signs = ({left: 1} if left else {}) | {right: int(f"{operator[0]}1")}
                return {table.require(name, "for --amount"): sign for name, sign in signs.items()}
    return {table.require(spelling, "for --amount"): 1}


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
    if settings.currency:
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
    if settings.converted:
        return money
    cells = currency_cells(table, money)
    found = sorted(cells.values.drop_nulls().unique())
    codes = _as_codes(pl.Series(list(settings.rate), dtype=pl.String))
    rates = dict(zip(codes, settings.rate.values(), strict=True))
    if rates and not found:
        raise InputError(f"--rate needs the currency of each row of {table.name}. Give --currency.")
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

    decimals: Floats | int = 2
    if money.rates:
        codes = _priced_currencies(table, money, amount)
        decimals = codes.replace_strict(DECIMALS, default=2, return_dtype=pl.Float64).to_numpy()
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
        words = set(name_words(name))
        if words & _CURRENCY:
            values = sample(as_text(table.cells(name).values))
            named = values.str.contains(_CURRENCY_VALUE) & ~values.is_in(["true", "false"])
            if 2 * named.sum() > len(values):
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


def currency_cells(table: Table, money: Money) -> Cells:
    if money.currency and (column := table.find(money.currency)):
        return Cells(table, column, _as_codes(table.cells(column).values))
    signs = pl.Series("cell", dtype=pl.String).extend_constant(None, len(table))
    columns = [table.require(name, "for the amount") for name in money.signs]
    for values in (table.cells(column).values for column in columns if not money.currency):
        if values.dtype == pl.String and values.str.contains(r"[^-+\d.,]").any():
            signs = signs.fill_null(currency_signs(values))
    return Cells(table, columns[0], _as_codes(signs))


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
