import pytest

from frauddesk.data.events import FieldError
from frauddesk.serving.messages import Outcome, json_object, parse


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ('{"a": "é漢", "amount": NaN, "b": NaN}', "amount"),
        ('{"a": 1, "b":-Infinity}', "b"),
        ('{"a": 1,, "b": NaN}', "body"),
    ],
)
def test_a_number_that_json_lacks_names_its_field(body, field):
    with pytest.raises(FieldError) as refusal:
        json_object(body.encode())
    assert refusal.value.field == field


def test_an_outcome_takes_an_id_and_a_blank_as_pandas_or_a_file_gives_them():
    outcome = parse(Outcome, b'{"id": 7.0, "fraud": true, "known_at": ""}')
    assert (repr(outcome.id), outcome.known_at) == ("7", None)
