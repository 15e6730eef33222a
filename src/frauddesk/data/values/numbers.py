"""Numbers and currencies as people write them: `$-99.00`, `4.626,81`, `(12.50)`, `1 200 EUR`."""

import polars as pl

from frauddesk.config.reading import DecimalMark
from frauddesk.data.values.text import per_distinct

_COMMON = """
AED ARS AUD BDT BGN BHD BRL CAD CHF CLP CNY COP CZK DKK EGP EUR GBP GHS HKD HUF IDR ILS INR ISK JOD
JPY KES KRW KWD KZT LKR MAD MXN MYR NGN NOK NZD OMR PEN PHP PKR PLN QAR RON RSD RUB SAR SEK SGD THB
TND TRY TWD TZS UAH UGX USD UYU VND XAF XOF ZAR
"""
_OTHERS = """
AFN ALL AMD ANG AOA AWG AZN BAM BBD BIF BMD BND BOB BSD BTN BWP BYN BZD CDF CNH CRC CUP CVE DJF DOP
DZD ERN ETB FJD FKP GEL GIP GMD GNF GTQ GYD HNL HRK HTG IQD IRR JMD KGS KHR KMF KPW KYD LAK LBP LRD
LSL LYD MDL MGA MKD MMK MNT MOP MRU MUR MVR MWK MZN NAD NIO NPR PAB PGK PYG RWF SBD SCR SDG SHP SLE
SLL SOS SRD SSP STN SVC SYP SZL TJS TMT TOP TTD UZS VES VUV WST XCD XCG XPF YER ZMW ZWG ZWL
"""
_NUMERIC = """
AED 784 ARS 32 AUD 36 BDT 50 BGN 975 BHD 48 BRL 986 CAD 124 CHF 756 CLP 152 CNY 156 COP 170 CVE 132
CZK 203 DKK 208 EGP 818 EUR 978 GBP 826 GHS 936 HKD 344 HUF 348 IDR 360 ILS 376 INR 356 ISK 352
JOD 400 JPY 392 KES 404 KRW 410 KWD 414 KZT 398 LKR 144 MAD 504 MGA 969 MXN 484 MYR 458 NGN 566
NOK 578 NZD 554 OMR 512 PEN 604 PHP 608 PKR 586 PLN 985 QAR 634 RON 946 RSD 941 RUB 643 SAR 682
SEK 752 SGD 702 THB 764 TND 788 TRY 949 TWD 901 TZS 834 UAH 980 UGX 800 USD 840 UYU 858 VND 704
XAF 950 XOF 952 ZAR 710
"""
_WITHOUT_DECIMALS = """
BIF 108 CLP 152 DJF 262 GNF 324 ISK 352 JPY 392 KMF 174 KRW 410 PYG 600 RWF 646 UGX 800 VND 704
VUV 548 XAF 950 XOF 952 XPF 953
"""
_WITH_THREE_DECIMALS = "BHD 048 48 IQD 368 JOD 400 KWD 414 LYD 434 OMR 512 TND 788"

COMMON_CODES = frozenset(_COMMON.split())
CODES = COMMON_CODES | frozenset(_OTHERS.split())
NUMERIC_CODES = dict(zip(_NUMERIC.split()[1::2], _NUMERIC.split()[::2], strict=True))
# The number of decimals, by letter and by numeric code, where it is not two.
DECIMALS = dict.fromkeys(_WITHOUT_DECIMALS.split(), 0) | dict.fromkeys(
    _WITH_THREE_DECIMALS.split(), 3
)
# Where a processor's minor units depart from the standard, as docs.stripe.com/currencies and
# docs.adyen.com/development-resources/currency-codes have it. Stripe lists UGX as having no
# decimals, and then overrules that among its special cases.
PROCESSOR_DECIMALS = {
    "iso": {},
    "stripe": {"ISK": 2, "MGA": 0, "UGX": 2},
    "adyen": {"CLP": 2, "CVE": 0, "IDR": 0, "ISK": 2},
}
SIGN_CODES = {"€": "EUR", "£": "GBP", "₹": "INR", "₩": "KRW", "R$": "BRL", "US$": "USD"}
CURRENCY_SIGN = rf"[A-Z]{{0,3}}\p{{Sc}}|(?i:{'|'.join(sorted(COMMON_CODES))})|kr\.?|zł|Kč|Rs\.?|Rp"

# What the other signs can stand for. Most dollars' codes end in D.
_SIGN_MEANINGS = {
    "$": {code for code in CODES if code.endswith("D")}
    | {"ARS", "BRL", "CLP", "COP", "CUP", "CVE", "DOP", "MOP", "MXN", "NIO", "UYU"},
    "¥": {"JPY", "CNY", "CNH"}, "KR": {"DKK", "ISK", "NOK", "SEK"}, "ZŁ": {"PLN"}, "KČ": {"CZK"},
    "RS": {"INR", "LKR", "MUR", "NPR", "PKR", "SCR"}, "RP": {"IDR"}, "₽": {"RUB"}, "₺": {"TRY"},
    "₪": {"ILS"}, "₫": {"VND"}, "฿": {"THB"}, "₴": {"UAH"}, "₦": {"NGN"}, "₱": {"PHP"},
}  # fmt: skip

MARKS: tuple[DecimalMark, ...] = ("point", "comma")
_SIGN_AT_EDGE = rf"^([-+(]?) ?(?:{CURRENCY_SIGN}) ?| ?(?:{CURRENCY_SIGN})(\)?)$"


def may_be_same(one: str, other: str) -> bool:
    """Whether two codes or signs can mean one currency, as `$` and `CAD` can. A name that is not
    known here contradicts nothing."""
    first, second = _meanings(one), _meanings(other)
    return not (first and second and first.isdisjoint(second))


def _meanings(text: str) -> set[str]:
    text = SIGN_CODES.get(text) or NUMERIC_CODES.get(text.lstrip("0")) or text.removesuffix(".")
    if text in CODES:
        return {text}
    # The letters of `CA$` and `JP¥` start the code.
    letters, sign = ("", text) if text in _SIGN_MEANINGS else (text[:-1], text[-1:])
    return {code for code in _SIGN_MEANINGS.get(sign, ()) if code.startswith(letters)}


def parse_numbers(values: pl.Series, decimal: DecimalMark = "point") -> pl.Series:
    """Float64, and null where a cell is blank or is not a finite number."""
    values = values.alias("cell")
    if values.dtype == pl.Float32:
        # The shortest decimal is what a CSV of the same column holds.
        numbers = values.cast(pl.String).cast(pl.Float64)
    elif values.dtype.is_numeric():
        numbers = values.cast(pl.Float64)
    else:
        text = values.cast(pl.String)
        numbers = text.cast(pl.Float64, strict=False)
        if decimal == "comma" or numbers.count() < text.count():
            numbers = per_distinct(text, lambda distinct: _parse_written(distinct, decimal))
    finite = numbers.is_finite()
    return numbers if finite.all() else numbers.set(~finite, None)


def fitting_marks(values: pl.Series) -> tuple[DecimalMark, ...]:
    """The decimal marks that read the most cells: none if it makes no difference which is used,
    and both if cells such as `1,234` can be read either way."""
    if values.dtype != pl.String:
        return ()
    text = values.filter(values.str.contains_any([".", ","]))
    if text.is_empty():
        return ()
    # A cell that only a point can explain settles a plain column, without a second reading.
    plain = text.cast(pl.Float64, strict=False).count() == len(text)
    if plain and not text.str.contains(r"^[-+]?[1-9]\d{0,2}\.\d{3}$").all():
        return ("point",)
    read = {mark: parse_numbers(text, mark).count() for mark in MARKS}
    return tuple(mark for mark in MARKS if read[mark] == max(read.values()) > 0)


def currency_signs(values: pl.Series) -> pl.Series:
    """The sign or code that is written beside each number, if any."""
    return per_distinct(
        values, lambda text: text.str.normalize("NFKC").str.extract(CURRENCY_SIGN, 0)
    )


def _parse_written(text: pl.Series, decimal: DecimalMark) -> pl.Series:
    point, group = (r"\.", "[, ']") if decimal == "point" else (",", "[. ']")
    text = text.str.normalize("NFKC").str.strip_chars().str.replace_many(["−", "’"], ["-", "'"])
    text = text.str.replace(_SIGN_AT_EDGE, "$1$2")
    text = text.str.replace(r"^\((.*)\)$|^(.*\d) ?-$|^- (.*)$", "-$1$2$3")
    # India groups in twos above the first thousand.
    grouped = rf"[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}}"
    valid = text.str.contains(rf"^[-+]?(?:\d*|{grouped})(?:{point}\d*)?(?:[eE][-+]?\d+)?$")
    plain = text.str.replace_all(group, "").str.replace(",", ".", literal=True)
    return plain.set(~valid, None).cast(pl.Float64, strict=False)
