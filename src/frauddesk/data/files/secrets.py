"""Recognises columns of card security codes, PINs, passwords and access tokens.

A name says what a column is about, and its values say whether it holds the thing itself: `cvv`
may hold 737, or the result of checking it. Some values give a secret away under any name.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from frauddesk.data.masking import CREDENTIAL, TOLD_SECRET, is_card_number
from frauddesk.data.names import name_words
from frauddesk.data.values.text import as_text, sample, without_placeholders

_CODES, _PINS, _PASSWORDS, _TOKENS = "card security codes", "PINs", "passwords", "access tokens"
_STRIPES = "cards' magnetic stripes"
# Each matches a run of whole words, joined. Short ones must be words of their own.
_NAMES = {
    _CODES: r"(card|cc)?(cv[cvndv2]|csc|ccv|cav|cv)|(card|amex|cc)(cid|code)"
    r"|(card)?(sec|security|safety|verif|verification|validation)(code|value|number|num|no|digits)"
    r"|(cod|codigo|code|codice)(de|di)?(seguridad|seguranca|securite|sicurezza)|cryptogramme"
    r"|(karten)?pruf(nummer|ziffer)|kpn|(sicherheits|beveiligings|veiligheids)code"
    r"|セキュリティコート|安全码",
    _PINS: r"(card|atm|[mt])?pin(code|block|number)?|nip|geheim(zahl|nummer)|codeconfidentiel"
    r"|[th]?otp|(onetime|sms|mfa|2fa|twofactor)code|暗証番号",
    _PASSWORDS: r".*(pass(word|wd|wort|phrase|code)|kennwort|wachtwoord|contrasena).*"
    r"|pwd?|psw|pswd|passw|pass|senha|clave|motdepasse|mdp|hasło|sifre|parola|losenord|salasana"
    r"|(security|secret)answer|memorable(word|answer)|пароль|密码|ハスワート|credentials?",
    _TOKENS: r"(access|auth|oauth|refresh|session|bearer|api|login|csrf|reset|security|sso)tokens?"
    r"|(api|access|secret|private|session|auth)key|(client|api|app)?secrets?|jwt|bearer"
    r"|(session|auth)cookie|tokende(acceso|acesso)|zugriffstoken|jetondacces",
}
_NAMES_FOUND = {what: re.compile(pattern).fullmatch for what, pattern in _NAMES.items()}
# With one of these, a name is about a secret, and only telling values make it the secret itself.
_ABOUT = {
    "result", "check", "checked", "status", "response", "resp", "match", "matched", "matches",
    "verified", "valid", "ok", "present", "presence", "provided", "required", "used", "flag",
    "indicator", "type", "method", "mode", "strength", "policy", "changed", "change", "reset",
    "failed", "error", "reason", "has", "is", "source", "scope", "name", "id", "rule", "channel",
}  # fmt: skip
_MEASURES = {
    "count", "cnt", "attempts", "tries", "retries", "failures", "age", "days", "hours", "minutes",
    "seconds", "ms", "since", "length", "len", "score", "rate", "amount", "limit", "time", "date",
    "at", "expiry", "expires", "distance", "total", "balance", "price", "fee",
}  # fmt: skip
# Beside other words these seldom mean a secret: a travel pass, a stored credential, a fee bearer.
_AMBIGUOUS = {"pass", "pw", "clave", "credential", "credentials", "bearer", "secret"}
_OWNERS = {
    "user", "login", "account", "customer", "client", "api", "app", "token", "key", "answer",
    "word", "acceso", "usuario",
}  # fmt: skip
_PLACES = {"postal", "zip", "billing", "shipping", "delivery", "address", "area", "city"}
_NUMBERED = {
    "id", "store", "branch", "terminal", "merchant", "shop", "bank", "country", "currency", "mcc",
    "region", "product", "sku", "last", "last3", "batch", "customer", "user", "account", "device",
    "cust", "client", "member", "sender", "receiver", "payer", "payee", "seller", "vendor", "agent",
}  # fmt: skip
# A name made of these, of single letters and of numbers says nothing about its column.
_EMPTY_WORDS = {
    "col", "column", "field", "fld", "extra", "custom", "attr", "attribute", "value", "val", "var",
    "data", "misc", "info", "unnamed", "param", "udf", "aux", "other", "campo", "feld", "champ",
}  # fmt: skip
_OF_PAYMENTS = {"payment", "card", "network", "wallet", "source", "instrument"}
_HEADINGS = ("name", "key", "label")
_EXPIRY_WORDS = {"exp", "expiry", "expiration"}
_EXPIRY = r"^(?:0?[1-9]|1[0-2]) ?[/-] ?(?:20)?[1-4][0-9]$"

_DIGITS = {_CODES: r"^[0-9]{3,4}$", _PINS: r"^(?:[0-9]{4,12}|[0-9A-Fa-f]{16})$"}
# A result, a flag, a small count, a measurement or a date.
_NO_SECRET = (
    r"(?i)^(?:.{1,2}|-?[0-9]{1,3}|-?[0-9]*\.[0-9]+|[0-9]{4}-[0-9]{2}-[0-9]{2}.*|true|false|yes"
    r"|(?:no|not|un|in|mis)?[ _-]?(?:pass(?:ed)?|fail(?:ed|ure)?|match(?:ed)?|valid|correct|set"
    r"|checked|available|present|provided|verified|required|changed|used|success|expired)"
    r"|weak|medium|strong)$"
)
_COMMON_PASSWORD = (
    r"(?i)^(?:p[a@]ssw[o0]rd|qwerty|letmein|iloveyou|hunter2|abc123|trustno1|changeme|admin123"
    r"|welcome1|correct.?horse|s3cr[e3]t|1q2w3e)"
)
_MIXED = r"^\S*(?:\p{L}\S*[0-9]|[0-9]\S*\p{L})\S*$"
_CREDENTIAL = re.compile(CREDENTIAL).search
_MOST = 0.8
_FEW = 20


@dataclass(frozen=True)
class Secret:
    """What a column holds. One that is not `certain` was judged by the look of its values alone."""

    what: str
    certain: bool = True

    @property
    def reason(self) -> str:
        if self.certain:
            return f"holds {self.what}, which are never read or kept"
        return f"seems to hold {self.what}, which are never read or kept; if not, --keep it"


def secret_in(name: str, values: pl.Series, *, by_card: bool = False) -> Secret | None:
    """The secret that a column holds, if any. Without values, its name decides.

    `by_card` says that each card number in the file has one value of this column.
    """
    if not _is_plain(values) and values.count():
        return None
    words = {*name_words(name)}
    named = _named(name)
    if not named and values.dtype != pl.String and not by_card:
        return None
    text = _distinct(values)
    for what in named:
        if _bears_out(what, words, text):
            return Secret(what)
    if text.is_empty():
        return None
    if _share(text, CREDENTIAL) >= 0.5 and not _is_payment_token(name):
        if _share(text, r"[0-9*]{12}[=D^]") >= 0.5:
            return Secret(_STRIPES)
        return Secret(_PASSWORDS if _share(text, r"\$") >= 0.5 else _TOKENS)
    if _look_like_passwords(text):
        return Secret(_PASSWORDS, certain=False)
    is_other = words & (_MEASURES | _PLACES | _NUMBERED)
    is_drawn = by_card or _share(text, "^0") > 0
    if not is_other and is_drawn and _look_like_codes(text, 3):
        return Secret(_CODES, certain=False)
    # Under any other name these are far more often a card's last digits, or a device's id.
    if _says_nothing(name):
        if is_drawn and _look_like_codes(text, 4):
            return Secret(_PINS, certain=False)
        if _look_like_tokens(text):
            return Secret(_TOKENS, certain=False)
        if _share(text, TOLD_SECRET) >= 0.5:
            return Secret("security codes, PINs or passwords", certain=False)
    return None


def secret_beside(name: str, columns: Mapping[str, pl.Series]) -> Secret | None:
    """The secret that other columns give away, in one whose own name says nothing. A code follows
    its card's number or expiry, and `field_name` may say what `field_value` is in each row."""
    if not _says_nothing(name) or not _is_plain(values := columns[name]):
        return None
    names = list(columns)
    before = names[place - 1] if (place := names.index(name)) else None
    if before and _is_of_a_card(before, columns[before]) and _could_be_codes(_distinct(values)):
        return Secret(_CODES, certain=False)
    if "value" not in (words := _parts(name)):
        return None
    headings = [[own if word == "value" else word for word in words] for own in _HEADINGS]
    for labels in (as_text(columns[one]) for one in names if _parts(one) in headings):
        for label in filter(_named, sample(labels.cast(pl.String))):
            own = values.filter(labels == label)
            if own.count() and (secret := secret_in(label, own)):
                return replace(secret, certain=False)
    return None


def _is_plain(values: pl.Series) -> bool:
    return values.dtype == pl.String or values.dtype.is_numeric()


def _distinct(values: pl.Series) -> pl.Series:
    return without_placeholders(as_text(sample(values)).cast(pl.String)).drop_nulls()


def _is_of_a_card(name: str, values: pl.Series) -> bool:
    """Whether a column holds cards' numbers or their expiry."""
    if not _EXPIRY_WORDS.isdisjoint(_parts(name)):
        return True
    if values.dtype != pl.String and not values.dtype.is_integer():
        return False
    text = _distinct(values.head(1_000))
    return _share(text, _EXPIRY) >= _MOST or sum(map(is_card_number, text)) > len(text) / 2


def _could_be_codes(text: pl.Series) -> bool:
    """Mostly three digits, of any size. Some cards have four, and a spreadsheet drops zeros."""
    whole = text.filter(text.str.contains(r"^[0-9]{3}$"))
    is_spread = whole.str.head(1).n_unique() >= 6
    return is_spread and 2 * len(whole) > len(text) and _share(text, r"^[0-9]{1,4}$") == 1


def is_credential(name: str, value: object) -> bool:
    """Whether one value is plainly an access token or a password's hash, wherever it turns up."""
    if type(value) is not str or len(value) < 16:
        return False
    return _CREDENTIAL(value) is not None and not _is_payment_token(name)


def _is_payment_token(name: str) -> bool:
    """Some processors write one as a JWT, yet it opens no account."""
    words = {*name_words(name)}
    return "token" in words and bool(words & _OF_PAYMENTS) and not _named(name)


def _parts(name: str) -> list[str]:
    return [part for word in name_words(name) for part in re.findall(r"\d+|\D+", word)]


def _says_nothing(name: str) -> bool:
    return all(
        part in _EMPTY_WORDS or re.fullmatch(r"[a-z]|\d+", part) is not None
        for part in _parts(name)
    )


def _named(name: str) -> list[str]:
    words = _parts(name)
    runs = {"".join(words[at : at + size]) for at in range(len(words)) for size in (1, 2, 3)}
    return [what for what, matches in _NAMES_FOUND.items() if any(map(matches, runs))]


def _bears_out(what: str, words: set[str], text: pl.Series) -> bool:
    """Whether the distinct values are what the name suggests."""
    about = bool(words & _ABOUT)
    if text.is_empty():
        return not about and not words & (_MEASURES | _PLACES)
    if what in _DIGITS:
        return not words & _MEASURES and _are_codes(what, words, text, about=about)
    if words & _MEASURES and _share(text, r"\p{L}") < _MOST:
        return False
    telling = text.filter(~text.str.contains(_NO_SECRET))
    if words & _AMBIGUOUS and len(words) > 1 and not words & _OWNERS:
        about = True
    if about:
        return "id" not in words and len(telling) > _FEW and _share(telling, _MIXED) >= _MOST
    return 2 * len(telling) >= len(text)


def _are_codes(what: str, words: set[str], text: pl.Series, *, about: bool) -> bool:
    # In India a PIN code is a postal code, of six digits and never with a zero in front.
    postal = words & {"pincode", "code"} and not words & {"card", "atm", "sms", "otp", "secret"}
    if what == _PINS and (words & _PLACES or (postal and _is_postal(words, text))):
        return False
    codes = _share(text, _DIGITS[what])
    if what == _CODES:  # a verification code that was sent to a phone is longer
        codes += _share(text, r"^[0-9]{6}$")
    if about:  # processors number their results too, but have few
        return len(text) > _FEW and codes >= _MOST
    # A spreadsheet drops zeros in front, and a blank may be spelled out.
    return codes >= 0.5


def _is_postal(words: set[str], text: pl.Series) -> bool:
    return bool(words & {"pin", "pincode"}) and _share(text, r"^[1-8][0-9]{5}$") >= 0.95


def _look_like_passwords(text: pl.Series) -> bool:
    """People choose the same few, or add digits and signs to words of any length."""
    if _share(text, r"^\S{4,64}$") < _MOST or _share(text, r"@.+\.|://|=|^[/{\[]") > 0.2:
        return False
    common = text.str.contains(_COMMON_PASSWORD) & ~text.str.contains(r"(?i)^password(?:\D|$)")
    if common.sum() >= 2:
        return True
    signs = text.str.contains(_MIXED) & text.str.contains(r"[!@#$%^&*?]")
    kinds_of_sign = text.filter(signs).str.extract(r"([!@#$%^&*?])").n_unique()
    return len(text) >= 5 and signs.sum() >= 0.4 * len(text) and kinds_of_sign >= 3


def _look_like_codes(text: pl.Series, digits: int) -> bool:
    """Digits that were drawn at random. Things that are numbered crowd together."""
    whole = text.filter(text.str.contains(rf"^[0-9]{{{digits}}}$"))
    if len(whole) < max(50, _MOST * len(text)) or _share(text, r"^[0-9]{1,4}$") < 1:
        return False
    first = np.bincount(whole.cast(pl.Int64).to_numpy() // 10 ** (digits - 1), minlength=10)[1:]
    return bool(first.min() >= first.mean() / 4)


def _look_like_tokens(text: pl.Series) -> bool:
    """Long, and drawn from both cases and all digits. An id has a prefix, or is a UUID or a hash in
    one case or with padding, and a wallet's address starts with 0x or never has a zero."""
    drawn = text.str.contains(r"^[A-Za-z0-9_-]{32,}$") & ~text.str.contains(r"^(?:0x|[a-z]{2,8}_)")
    for kind in ("[a-z]", "[A-Z]", "[0-9]"):
        drawn &= text.str.contains(kind)
    return len(text) > _FEW and drawn.sum() >= _MOST * len(text) and _share(text, "0") > 0


def _share(text: pl.Series, pattern: str) -> float:
    return float(text.str.contains(pattern).sum()) / max(len(text), 1)
