import hashlib
import sqlite3

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from frauddesk.config import load_settings
from frauddesk.data.clock import Clock
from frauddesk.data.events import Event
from frauddesk.data.schema import Column, Labelling, Schema
from frauddesk.data.transactions import Transactions
from frauddesk.errors import InputError
from frauddesk.features import Sum
from frauddesk.features.live.arrivals import Arrivals
from frauddesk.models.inputs import Inputs, Layout
from frauddesk.policy.compile import compile_rules, read_lists
from frauddesk.policy.conditions import parse
from frauddesk.policy.lists import KEY_VARIABLE
from frauddesk.policy.rows import PolicyRows
from frauddesk.policy.rules import RuleSet
from frauddesk.policy.vocabulary import Vocabulary

CARD = "4111111111111111"
COLUMNS = {
    "country": ("category", ["GB", "FR", None, "ÖS"]),
    "mcc": ("category", ["5411", "7995", "5411", None]),
    "items (n)": ("number", [1.0, 0.0, None, 3.0]),
    "e-mail": ("email", ["jo@gmail.com", "al@x.ru", None, "b@y.org"]),
    "ip": ("ip", ["10.1.2.3", "2001:db8::1", None, None]),
    "card": ("card", [CARD, "5555555555554444", None, None]),
    "opened": ("date", [1, None, 3, 4]),
    "is_new": ("category", ["true", "false", None, "true"]),
    "refunded": ("number", [0.0, 1, 0, 0]),
}
AMOUNT = np.array([100.0, 100.5, np.nan, -5])
SPENT = np.array([[100.1], [0], [np.nan], [7]], np.float32)
VOCABULARY_OF = {
    "schema": Schema(
        clock=Clock(),
        id="id",
        amount="Amt",
        entities=(("card",),),
        columns={name: Column(kind=kind) for name, (kind, _) in COLUMNS.items()},
        labelling=Labelling(label="is_fraud"),
    ),
    "features": {"card_amount_sum_1d": Sum(per="card", window="1d")},
    "excluded": {"refunded": "gives the label away: it is so", "note": "left out with --ignore"},
}


def compiled(*conditions, **lists):
    rules = [{"name": f"r{n}", "when": c, "action": "review"} for n, c in enumerate(conditions)]
    settings = load_settings(rules=rules, lists=lists)
    rules = compile_rules(settings.rules, read_lists(settings), Vocabulary(**VOCABULARY_OF))
    return RuleSet.model_validate_json(rules.model_dump_json())


def matches(rules):
    """The rows that the first rule matches, which must be the same one at a time."""
    columns = pl.DataFrame({name: values for name, (_, values) in COLUMNS.items()})
    transactions = Transactions(np.arange(4), None, np.arange(4), AMOUNT, columns, Clock())
    inputs = Inputs(SPENT, Layout(names=("card_amount_sum_1d",), levels=(0,)))
    many = np.tile(np.arange(4), 5)
    hits = rules.hits(PolicyRows.of(transactions, many), inputs.rows(many))[:4]
    for row, values in enumerate(columns.to_dicts()):
        live = PolicyRows.live(
            Arrivals([Event(None, 0, AMOUNT[row], values)], Clock()), VOCABULARY_OF["schema"]
        )
        assert rules.hits(live, inputs.rows([row])).tolist() == [hits[row].tolist()]
    return np.flatnonzero(hits[:, 0]).tolist()


@pytest.mark.parametrize(
    ("condition", "rows"),
    [
        ("amount > 100", [1]),
        ("100 < Amt", [1]),
        ("NOT amount > 100", [0, 3]),
        ("amount = -5", [3]),
        ("amount > 100 OR mcc = 5411", [0, 1, 2]),
        ("amount IS NULL", [2]),
        ("country IS NOT NULL AND country != 'GB'", [1, 3]),
        ("coalesce(amount, 0) < 1", [2, 3]),
        ("amount % 100 = 0", [0]),
        ('amount / "items (n)" > 1', [0]),
        ('"items (n)"', [0, 3]),
        ('"items (n)" = true', [0]),
        ("is_new = TRUE", [0, 3]),
        ("length(mcc) / length(country) / length(mcc) = 0.5", [0, 1]),
        ("amount NOT BETWEEN 0 AND 100", [1, 3]),
        ("country NOT IN ('GB', 'it''s')", [1, 3]),
        ("lower(country) = 'ös'", [3]),
        ("\"e-mail\" = 'J.O+shop@GoogleMail.com'", [0]),
        ("\"e-mail\" NOT LIKE '%.RU'", [0, 3]),
        ("\"e-mail_domain\" IN ('X.ru')", [1]),
        ("ip = '2001:0DB8:0:0::1'", [1]),
        ("left(card, 6) = 411111 OR right(card, 4) = '4444'", [0, 1]),
        ("opened IS NULL", [1]),
        ("card_amount_sum_1d >= 100.10", [0]),
        ("abs(amount) > 0.5 * card_amount_sum_1d", [0, 1, 3]),
        (" OR ".join(f"amount = {n}" for n in range(150)), [0]),
    ],
    ids=lambda value: str(value)[:50],
)
def test_a_condition_means_the_same_for_many_rows_and_for_one(condition, rows):
    assert matches(compiled(condition)) == rows


ATOMS = st.sampled_from(["amount > 100", "country = 'GB'", '"items (n)" < 2', "mcc IN ('7995')"])
NESTED = st.recursive(
    ATOMS,
    lambda inner: (
        st.builds("NOT ({})".format, inner)
        | st.builds("({}) {} {}".format, inner, st.sampled_from(["AND", "OR"]), inner)
    ),
    max_leaves=6,
)


@given(NESTED)
def test_logic_on_missing_values_is_that_of_another_sql_engine(condition):
    frame = pl.DataFrame({name: values for name, (_, values) in COLUMNS.items()})
    frame = frame.with_columns(amount=pl.Series(AMOUNT, nan_to_null=True)).with_row_index()
    assert matches(compiled(condition)) == frame.filter(pl.sql_expr(condition))["index"].to_list()


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("contry = 'GB'", "Did you mean country"),
        ("items_n > 1", r'Did you mean "items \(n\)"'),
        ("card_amont_sum_1d > 1", "Did you mean card_amount_sum_1d"),
        ("loyaltyMembershipNumber_amount_sum_1d > 1", "Did you mean card_amount_sum_1d"),
        ('country = "Narnia"', "single quotes"),
        ("is_fraud = 1", "is the outcome"),
        ("refunded = 1", "gives the label away"),
        ("note = 'x'", "--ignore"),
        ("amount > 'high'", "needs a number"),
        ("mcc > 5000", "--number"),
        ("amount = country", "needs a number"),
        ("opened > '2024-01-01'", "_age_days"),
        ("country", "Compare it"),
        ("amount + 1", "needs a condition"),
        ("amount = NULL", "IS NULL"),
        ("amount > 1 && mcc = 1", "not a SQL condition"),
        ("amount > 1; DROP TABLE operands", "not a SQL condition"),
        ("amount > avg(amount)", "A rule reads one transaction"),
        ("lead(amount) OVER () > 1", "A rule reads one transaction"),
        ("amount IN (SELECT amount FROM operands)", "A rule reads one transaction"),
        ("length(readfile('x')) > 1", "A rule reads one transaction"),
        ("country LIKE mcc", "pattern"),
        ("ip IN ('10.0.0.0/8')", "range"),
        ("country IN risky", "not a list"),
        ("'amount' = 'x'", "reads no column"),
        ("amount" + "+1" * 1500 + " > 1", "nested too deeply"),
        ("country = 'a\x00b' AND left(mcc, 1) = '\x00'", "control character"),
        (f"card = '{CARD}'", "holds a card number"),
    ],
    ids=lambda value: repr(value)[:50],
)
def test_mistakes_are_refused_with_the_fix(condition, message):
    with pytest.raises(InputError, match=message) as refusal:
        compiled(condition)
    assert "'r0'" in str(refusal.value)
    assert CARD not in str(refusal.value)


def test_lists_are_spelled_as_their_column_is(tmp_path):
    (tmp_path / "a.txt").write_text("\ufeff J.O@gmail.com \r\n\r\nnobody@x.org\n", "utf-8")
    (tmp_path / "b.csv").write_text("code,why\n7995,betting\n")
    assert matches(compiled('"e-mail" IN a', a={"file": tmp_path / "a.txt"})) == [0]
    assert matches(compiled("mcc NOT IN b", b={"file": tmp_path / "b.csv", "column": "code"})) == [
        0,
        2,
    ]
    assert matches(compiled("amount IN c", c=[100.5, -5])) == [1, 3]
    assert matches(compiled("country IN empty", empty=[])) == []
    with pytest.raises(InputError, match="Can't open the list"):
        compiled("mcc IN b", b={"file": tmp_path / "none.txt"})


@pytest.mark.parametrize(
    ("column", "values", "rows"),
    [
        ("ip", ["10.1.2.77/24"], [0]),
        ("ip", ["10.1.3.0/24", "2001:DB8::/32"], [1]),
        ("ip", ["::ffff:10.1.0.0/112"], [0]),
        ("ip", ["10.1.*"], [0]),
        ("ip", ["10.1.2.1 - 10.1.2.3"], [0]),
        ("ip", ["10.1.2.4-10.1.9.9"], []),
        ("ip", ["9.9.9.9, 010.001.002.003"], [0]),
        ('"e-mail"', ["*@X.ru", "b+1@y.org"], [1, 3]),
        ('"e-mail"', ["googlemail.com", "@y.org"], [0, 3]),
        ('"e-mail"', ["*@*.ru", "*@mail.com"], [1]),
        ('"e-mail"', ['"*@x.ru"', '"y.org"', "a@b.org"], []),
        ("card", ["411111", "5555 56"], [0]),
        ("card", ["555555******", CARD], [0, 1]),
        ("card", [f"{CARD},5555 5555 5555 4444"], [0, 1]),
        ("card", ["4111,1111,1111,1111"], [0]),
        ("mcc", ["5411, 1234"], [0, 2]),
        ("mcc", ["7995*", "iPhone14,2"], [1]),
    ],
)
def test_lists_take_ranges_domains_prefixes_and_batches(column, values, rows, monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, "a" * 32)
    rules = compiled(f"{column} IN a", a=values)
    assert matches(rules) == rows
    assert compiled(f"{column} IN a", a=rules.lists[0].written()).lists == rules.lists


@pytest.mark.parametrize(
    ("column", "values", "message"),
    [
        ("ip", ["10.0.0.0/33"], "match nothing"),
        ("ip", ["10.0.0.9-10.0.0.1"], "match nothing"),
        ('"e-mail"', ["jo*@gmail.com"], "match nothing"),
        ('"e-mail"', ["jo@x.ru", "gmail.com"], "among whole values"),
        ('lower("e-mail")', ["*@x.ru"], "the column itself"),
        ("card", ["411111******1111"], "masked"),
        ("card", ["XXXX XXXX XXXX 1111"], "masked"),
        ("card", ["41111111111*"], "match nothing"),
    ],
)
def test_what_a_list_could_not_match_is_refused(column, values, message):
    with pytest.raises(InputError, match=message):
        compiled(f"{column} IN a", a=values)


def test_listed_cards_are_saved_only_under_a_key_that_stays_outside(monkeypatch):
    monkeypatch.delenv(KEY_VARIABLE, raising=False)
    with pytest.raises(InputError, match=KEY_VARIABLE):
        compiled("card IN stolen", stolen=[CARD])

    monkeypatch.setenv(KEY_VARIABLE, "a" * 32)
    rules = compiled("card IN stolen", stolen=["4111 1111 1111 1111"])
    saved = rules.model_dump_json()
    assert matches(rules) == [0]
    for secret in (CARD, "1111 1111", "a" * 32, hashlib.sha256(CARD.encode()).hexdigest()[:16]):
        assert secret not in saved

    monkeypatch.setenv(KEY_VARIABLE, "b" * 32)
    assert compiled("card IN stolen", stolen=[CARD]).lists[0].values != rules.lists[0].values
    with pytest.raises(InputError, match="trained with"):
        RuleSet.model_validate_json(saved).check()


@pytest.mark.parametrize(
    "sql",
    [
        "(WITH RECURSIVE n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n WHERE i < 3) SELECT i FROM n)",
        "(SELECT max(v0) FROM operands)",
    ],
)
def test_the_engine_refuses_loops_and_aggregates_in_an_edited_bundle(sql):
    rules = compiled("amount > 1")
    edited = rules.model_copy(update={"rules": (rules.rules[0].model_copy(update={"sql": sql}),)})
    with pytest.raises(sqlite3.DatabaseError, match="not authorized"):
        matches(edited)


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ([{"name": "a", "when": "x", "action": "block"}], "rule 1, action"),
        ([{"name": "a", "when": "x", "action": "review", "seed": 1}], "above the first"),
        ([{"name": "a", "when": "x", "action": "review"}] * 2, "one name"),
        ([{"name": "a", "when": "x", "action": "decline", "blocked_since": 1}], "today"),
    ],
)
def test_a_malformed_rule_is_named(rules, message):
    with pytest.raises(InputError, match=message):
        load_settings(rules=rules)


def test_a_rule_knows_what_it_reads_whatever_its_text_says():
    rules = compiled("amount > 1 AND country = 'v0'", "country = 'v0'")
    read = [[operand.name for operand in rules.operands_of(rule)] for rule in rules.rules]
    assert read == [["amount", "country"], ["country"]]


def test_a_value_knows_its_place_in_the_text():
    """Erasure cuts values out by these places, which older releases of sqlglot don't give."""
    text = "card = 'abc'"
    place = parse(text).expression.meta
    assert text[place["start"] : place["end"] + 1] == "'abc'"
