"""Which rows of a labels file report a fraud."""

import polars as pl
import pytest
from data_samples import final_labels, load, payments

from frauddesk.data.outcomes import FRAUD
from frauddesk.data.scoring_data import load_for_scoring
from frauddesk.errors import InputError

UNLABELLED = payments().drop("fraud")


def reports(columns):
    frame = pl.DataFrame(columns)
    return frame.with_columns(id=pl.Series([f"t{n:03}" for n in range(frame.height)]))


def counted(columns, **settings):
    file = reports(columns)
    dataset = load(UNLABELLED, [file], label_delay="5d", **settings)
    return (final_labels(dataset)[: file.height] == FRAUD).astype(int).tolist()


@pytest.mark.parametrize(
    ("columns", "wanted"),
    [
        ({"Type": ["Chargeback", "Refunded", "Settled", "SecondChargeback"]}, [1, 0, 0, 1]),
        ({"Buchung": ["dispute", "partial_refund", "dispute fee"]}, [1, 0, 0]),
        ({"causale": ["Chargeback", "Rimborso"]}, [1, 0]),
        ({"soort": ["Terugboeking", "Terugbetaling"]}, [1, 0]),
        ({"kind": ["refund", "refund"]}, [0, 0]),
        ({"kind": ["refund", "refund"], "reason": ["fraudulent", None]}, [1, 0]),
        ({"kind": ["chargeback", "refund"], "reason": ["10.4", "wrong size"]}, [1, 0]),
        ({"Record Type": ["NotificationOfFraud", "Chargeback"]}, [1, 1]),
        ({"transaction_type": ["purchase", "refund"]}, [1, 1]),
    ],
    ids=str,
)
def test_only_reports_count(columns, wanted):
    assert counted(columns) == wanted


@pytest.mark.parametrize(("header", "value"), [("type", "Goodwill"), ("status", "Refunded")])
def test_an_unclear_kind_is_asked_about(header, value):
    columns = {header: ["Chargeback", value]}
    with pytest.raises(InputError, match=f"row 2, column '{header}': '{value}'.*--other-reason"):
        counted(columns)
    assert counted(columns, other_reason=value) == [1, 0]
    assert counted(columns, fraud_reason=value) == counted(columns, ignore=header) == [1, 1]


def test_a_later_file_of_refunds_alone_is_read_as_the_first_was():
    first = reports({"Buchung": ["Chargeback", "Refund"]})
    schema = load(UNLABELLED, [first], label_delay="5d").schema
    batch = load_for_scoring(schema, UNLABELLED, None, [first[1:]], delay=0, needed=())
    assert not batch.outcomes.log.fraud.any()


@pytest.mark.parametrize("header", ["CB Reason Code", "card.network_reason_code", "cbk_rsn"])
def test_a_scheme_s_code_beats_free_text(header):
    texts = ["Cardholder dispute", "Renewal not authorized", "Stolen card"]
    assert counted({"Dispute Reason": texts, header: ["4837", "13.2", None]}) == [1, 0, 1]
    assert counted({"Dispute Reason": texts, "price": [13.1, 12.5, 13.1]}) == [0, 1, 1]


def test_discover_s_codes():
    codes = ["DP", "CD", "IN", "LP", "NA", "RN2", "DP - not authorized twice", "UA02", "In fraud"]
    assert counted({"reason": codes}) == [0] * 7 + [1, 1]
    columns = {"reason": ["Not authorized"] * 2, "reason_code": ["NA"] * 2}
    assert counted(columns | {"scheme": ["discover", "visa"]}) == [0, 1]
