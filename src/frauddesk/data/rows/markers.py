"""Picks out refunds, declined rows and rows to skip, by the words in a column."""

import re
from collections.abc import Collection, Iterable
from typing import Literal

import numpy as np
import polars as pl

from frauddesk.arrays import Bools
from frauddesk.data.files import Table
from frauddesk.data.names import name_words
from frauddesk.data.schema import Marker, Match
from frauddesk.data.values.text import as_words, spelled

# A movement is a transaction in an account's statement, and bookkeeping in a merchant's.
RowKind = Literal["payment", "refund", "dispute", "bookkeeping", "movement"]

_MOST_KINDS = 60
_NAMES = {
    "type", "kind", "category", "event", "entry", "record", "operation", "activity", "journal",
    "tipo", "typ", "art", "soort", "nature", "causale", "vorgang", "buchungsart", "movimiento",
    "operacion", "operacao", "operazione",
}  # fmt: skip
_BESIDE = {
    "transaction", "txn", "tx", "trans", "reporting", "row", "line", "item", "code", "balance",
    "ledger", "booking", "movement", "name", "de",
}  # fmt: skip
# The first match decides: a `Payment Refund` is a refund, and a `Chargeback Fee` a fee.
_PATTERNS: dict[RowKind, str] = {
    "bookkeeping": r"\b(fees?|commission|pay ?out|top ?up|adjustment|conversion|reserve|hold"
    r"|release|correction|deduction|comision|comissao|commissione|tarifa|frais|gebuhr)\b",
    "dispute": r"charge ?d? ?back|disput|^cbk?$|request for information|^rfi$|retrieval|inquiry"
    r"|arbitration|presentment|contracargo|ruckbuchung|contestacao|litige|terugboeking",
    "refund": r"refund|^return|reversal|reembolso|devoluci|estorno|erstattung|ruckzahlung"
    r"|remboursement|rimborso|terugbetaling|restitutie",
    "movement": r"transfer|withdraw|deposit|\bcash\b|\batm\b|virement|uberweisung|bonifico",
    "payment": r"\b(charge|payment|sale|purchase|capture|settled|pago|venta|compra|zahlung"
    r"|paiement|pagamento|betaling)\b",
}

# A name with any other word, as `cvv_result` or `kyc_status`, is about something else.
_OF_THE_PAYMENT = {
    "payment", "transaction", "txn", "tx", "trans", "charge", "order", "record", "is", "was",
    "auth", "authorisation", "authorization", "pago", "pagamento", "paiement", "zahlung",
    "transaccion", "transacao", "transazione", "de", "del", "du", "da", "do", "la",
}  # fmt: skip
_STATUS = {
    "status", "state", "result", "outcome", "decision", "response", "estado", "statut", "stato",
    "situacao", "resultado", "resultat", "ergebnis", "esito", "zahlungsstatus", "betaalstatus",
}  # fmt: skip
_DECLINED = (
    "declined", "decline", "refused", "denied", "deny", "rejected", "reject", "blocked", "block",
    "failed", "issuer declined", "rechazado", "recusado",
)  # fmt: skip
_APPROVED = ("approved", "accepted", "authorised", "authorized", "succeeded", "paid", "completed")
# Stems, since the endings go by gender and number.
_SAYS_DECLINED = re.compile(
    r"(declin|refus|den(y|ie|eg)|reje[cti]|rechaz|recus|negad|rifiut|respint|abgelehnt|geweigerd"
    r"|afgewezen|odrzuc|nekad|avvis|afvis|отклон)\w*"
).fullmatch
_SAYS_APPROVED = re.compile(
    r"(app?ro[uvb]|ac[ce]e?[pit]|aut(h?)ori[sz]|genehmigt|akzeptiert|goedgekeurd|godk|одобр)\w*"
).fullmatch
_YES, _NO = ("1", "true", "yes", "y"), ("0", "false", "no", "n")

_ANSWER = {"response", "resp", "result", "answer", "reply"}
_ANSWERING = {"acquirer", "issuer", "processor", "gateway", "bank", "network", "psp", "scheme"}
_APPROVAL = Match(
    words=("approval", "authorised", "authorized", "accepted", "ok"),
    patterns=("*approved*", "success*"),
)
# What an issuer says, and no other status does.
_REFUSAL = re.compile(
    r"do not hono|insufficient fund|not enough balance|expired card|card expired|pick ?up card"
    r"|(invalid|restricted|lost|stolen|block(ed)?) card"
)
# These are no answer yet, or came after an approval.
_NO_REFUSAL = re.compile(
    r"pending|review|received|challenge|captur|settled|refund|charge ?back|disput|paid|complete"
)


def kind_of(value: str) -> RowKind | None:
    """The kind that a value names, in any spelling: `MerchantPayout`, `merchant_payout`."""
    words = " ".join(name_words(value))
    return next((kind for kind, pattern in _PATTERNS.items() if re.search(pattern, words)), None)


def kinds_in(values: pl.Series) -> dict[str, RowKind | None]:
    """Each value's kind, or nothing if the column is not a short list of names."""
    if values.dtype != pl.String or values.head(1_000).n_unique() > _MOST_KINDS:
        return {}
    distinct = values.drop_nulls().unique().sort()
    if len(distinct) > _MOST_KINDS or distinct.str.count_matches(" ").gt(5).any():
        return {}
    return {value: kind_of(value) for value in distinct if value.strip()}


def is_named_for_kinds(name: str) -> bool:
    """As `Record Type` is, and `card_type` is not."""
    words = set(name_words(name))
    return bool(words & _NAMES) and words <= _NAMES | _BESIDE


def marker_of(table: Table, conditions: Iterable[str], flag: str) -> Marker:
    """The marker for settings of the forms `COLUMN=VALUE` and `COLUMN!=VALUE`."""
    among: dict[str, list[str]] = {}
    outside: dict[str, list[str]] = {}
    for condition in conditions:
        name, _, value = condition.partition("=")
        negated = name.endswith("!") and not table.find(name)
        column = table.require(name[:-1] if negated else name, f"for {flag}")
        (outside if negated else among).setdefault(column, []).extend(spelled(value))
    return {
        column: Match(
            words=tuple(word for word in among.get(column, ()) if "*" not in word),
            patterns=tuple(word for word in among.get(column, ()) if "*" in word),
            all_but=tuple(outside.get(column, ())),
        )
        for column in among | outside
    }


def marked(table: Table, marker: Marker) -> Bools:
    """Which rows the marker picks out. A column that the table lacks picks out none."""
    rows = np.zeros(len(table), bool)
    for name, match in marker.items():
        if column := table.find(name):
            words = as_words(table.cells(column).values).fill_null("")
            picked = [word for word in words.unique() if word in match]
            rows |= words.is_in(picked).to_numpy()
    return rows


def infer_refund(columns: Iterable[str]) -> Marker:
    typed = [name for name in columns if _subject(name) in ({"type"}, {"kind"})]
    return dict.fromkeys(typed, Match(words=("refund",)))


def infer_declined(table: Table, columns: Collection[str], early: Bools) -> Marker:
    """The columns that hold the old system's decision, judging by the `early` rows."""
    marker: Marker = {}
    for name in columns:
        values, subject = table.cells(name).values, _subject(name)
        is_flag = len(subject) == 1 and subject <= {"declined", "refused"}
        is_status = bool(subject) and subject <= _STATUS
        named = is_flag or is_status or subject & _ANSWER
        if not (named or values.dtype == pl.String):
            continue
        values = values.filter(pl.Series(early))
        if not named and values.head(1_000).n_unique() > 100:
            continue
        seen = set(as_words(values.unique()).drop_nulls())
        refusals = (*_DECLINED, *sorted(filter(_SAYS_DECLINED, seen - set(_DECLINED))))
        declined, approved = (_YES, _NO) if is_flag else (refusals, _APPROVED)
        if approvals := _approvals(name, seen):
            marker[name] = Match(all_but=approvals)
        elif (is_flag or is_status) and (seen & set(declined) or (seen and seen <= set(approved))):
            marker[name] = Match(words=declined)
    return marker


def refusals_in(name: str, values: pl.Series) -> Match | None:
    """The refusals of a column that holds approvals too, unless its name says of what else."""
    if values.dtype != pl.String or len(_subject(name)) > 1 or values.head(1_000).n_unique() > 10:
        return None
    seen = sorted(as_words(values.unique()).drop_nulls())
    refusals = tuple(filter(_SAYS_DECLINED, seen))
    return Match(words=refusals) if refusals and any(map(_SAYS_APPROVED, seen)) else None


def _approvals(name: str, seen: set[str]) -> tuple[str, ...]:
    """The values that are no refusal, if the column holds an issuer's answers. There are too many
    ways to refuse for a list of them to be complete."""
    subject = _subject(name)
    is_answer = bool(subject & _ANSWER) and subject <= _ANSWER | _ANSWERING | {"code", "raw"}
    is_answer &= subject != {"result"}  # which may as well be a review's
    if is_answer and seen & {"00", "0"} and seen & {"05", "5", "51"}:
        return ("00", "0", "08", "8", "10", "11", "85")  # the approvals of ISO 8583
    refused = {word for word in seen if re.search(r"\b(not|un) ?(approved|success)", word)}
    approvals = {word for word in seen - refused if word in _APPROVAL}
    if not approvals or not (is_answer or any(map(_REFUSAL.search, seen))):
        return ()
    later = {word for word in seen if _NO_REFUSAL.search(word) and not _REFUSAL.search(word)}
    return tuple(sorted(approvals | later | seen & set(_APPROVED)))


def _subject(name: str) -> set[str]:
    return set(name_words(name)) - _OF_THE_PAYMENT
