"""Finds the amount and its currency."""

from frauddesk.data.files import Table
from frauddesk.data.files.table import glimpse
from frauddesk.data.masking import quoted
from frauddesk.data.rows.money import amount_signs, infer_money, processor_of
from frauddesk.data.schema import Money
from frauddesk.data.values.numbers import DECIMALS, MARKS, PROCESSOR_DECIMALS, parse_numbers
from frauddesk.data.values.text import is_filled
from frauddesk.data.vocabulary import mentions, says_only
from frauddesk.errors import InputError
from frauddesk.roles.draft import Draft, listed

_PLAIN = ("amount", "maybe_amount", "transaction", "filler", "minor_units")
_FEWEST_WHOLE = 50
_LARGE = 1_000


def propose_amount(draft: Draft) -> None:
    if not draft.settings.amount:
        _choose(draft)
    if not draft.settings.amount:
        return
    if not (draft.settings.currency or draft.settings.converted):
        for name in draft.from_preset("currency")[:1]:
            draft.choose("currency", name, draft.preset_reason)
    for setting, value in draft.preset.fixed.items() if draft.preset else ():
        if not getattr(draft.settings, setting):
            draft.choose(setting, value, draft.preset_reason)

    money = _money(draft, draft.settings.amount)
    if money.currency and not draft.settings.currency:
        draft.choose("currency", money.currency, "It holds the amount's currency.")
    if money.minor and not draft.settings.minor_units:
        _propose_minor_units(draft, money)
    if draft.settings.amount_unit:
        return
    if money.minor:
        draft.choose("amount_unit", "minor", "The name of the amount column says so.")
    elif _may_be_minor(draft.table, money):
        draft.doubt(
            f"{quoted(draft.settings.amount)} holds only large whole numbers, which may be cents. "
            "Give --amount-unit minor or --amount-unit major."
        )


def _propose_minor_units(draft: Draft, money: Money) -> None:
    """Only for the few currencies whose decimals depend on who wrote the file."""
    disputed = sorted(money.rates.keys() & set[str]().union(*PROCESSOR_DECIMALS.values()))
    if disputed and (processor := processor_of(draft.table)):
        draft.choose("minor_units", processor, "The ids or headers are this processor's.")
    elif disputed:
        draft.doubt(
            f"Processors differ by a factor of 100 on the minor unit of {listed(disputed)}. "
            "Give --minor-units iso, --minor-units stripe or --minor-units adyen."
        )


def _choose(draft: Draft) -> None:
    if known := draft.from_preset("amount"):
        draft.choose("amount", known[0], draft.preset_reason)
        return
    named = [
        name
        for name in draft.free()
        if mentions(name, "amount", "maybe_amount") and _holds_numbers(draft.table, name)
    ]
    plain = [name for name in named if says_only(name, *_PLAIN)]
    converted = [
        name
        for name in named
        if name not in plain and says_only(name, *_PLAIN, "currency_code", "converted")
    ]
    other = [n for n in named if mentions(n, "amount") and not mentions(n, "aftermath", "history")]
    candidates = [name for name in plain if mentions(name, "amount")] or plain
    if converted and (not candidates or _is_unreadable(draft, candidates[0])):
        draft.choose("amount", converted[0], "It is named like an amount in one currency.")
        if not draft.settings.currency and not draft.settings.rate:
            draft.choose("converted", True, "The name of the amount column says so.")
        candidates = converted
    elif candidates := candidates or other:
        draft.choose("amount", candidates[0], "It holds numbers and is named like an amount.")
    else:
        _choose_two_sides(draft)
    if len(candidates) > 1:
        draft.doubt(f"{listed(candidates)} could each be the amount. Give --amount COLUMN.")


def _choose_two_sides(draft: Draft) -> None:
    """A statement has money in and money out, and only its owner knows which is at risk."""
    credits, debits = (
        [
            name
            for name in draft.free()
            if mentions(name, side) and says_only(name, side) and _holds_numbers(draft.table, name)
        ]
        for side in ("credit", "debit")
    )
    if credits and debits:
        signed = any((parse_numbers(glimpse(draft.table, debits[0]), m) < 0).any() for m in MARKS)
        both = f"{credits[0]}{'+' if signed else '-'}{debits[0]}"
        draft.choose("amount", both, "One column holds money in, and the other money out.")
        out = f"-{debits[0]}" if signed else debits[0]
        draft.doubt(
            f"With --amount {quoted(both)}, money out is negative and costs nothing. If those are "
            f"the payments at risk, give --amount={quoted(out)}."
        )


def _holds_numbers(table: Table, name: str) -> bool:
    values = glimpse(table, name)
    read = max(parse_numbers(values, mark).count() for mark in MARKS)
    return read >= 0.9 * int(is_filled(values).sum()) > 0


def _money(draft: Draft, amount: str) -> Money:
    return infer_money(draft.table, amount_signs(draft.table, amount), draft.free(), draft.settings)


def _is_unreadable(draft: Draft, amount: str) -> bool:
    """As an amount in mixed currencies is."""
    try:
        _money(draft, amount)
    except InputError:
        return True
    return False


def _may_be_minor(table: Table, money: Money) -> bool:
    """Whole thousands are usual in yen, and can't be judged without a currency."""
    numbers = parse_numbers(glimpse(table, next(iter(money.signs))), money.decimal or "point")
    has_cents = bool(money.rates) and all(DECIMALS.get(code, 2) for code in money.rates)
    whole = len(numbers) >= _FEWEST_WHOLE and (numbers % 1 == 0).all()
    return has_cents and whole and 2 * (numbers >= _LARGE).sum() > len(numbers)
