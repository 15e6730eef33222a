"""Screening of the recorded public transactions."""

import gzip
import json

import pytest
from trace_kit import as_parity, screen, without

from benchmarks.chain import attackers, ordinary_blocks
from frauddesk.chain.attacks import screen_transaction
from frauddesk.chain.traces import read_file


@pytest.mark.parametrize("kind", ["reentrancy", "price_manipulation"])
def test_most_attackers_are_caught_whatever_the_trace_leaves_out(real_data, kind):
    files = [paths[0] for paths in attackers(real_data)[kind].values()]
    roots = [json.loads(gzip.decompress(path.read_bytes()))[0]["result"] for path in files]
    caught = [kind in screen(root).kinds for root in roots]
    assert sum(caught) >= 0.8 * len(caught)
    bare = (without(root, "value", "error", "output") for root in roots)
    assert [kind in screen(root).kinds for root in bare] == caught


def test_ordinary_transactions_rarely_alert(real_data):
    transactions = [tx for path in ordinary_blocks(real_data) for tx in read_file(path)]
    assert len(transactions) > 3000
    assert sum(screen_transaction(tx).alert for tx in transactions) <= len(transactions) / 1000


def test_geths_own_traces_give_the_same_in_paritys_form(real_data):
    roots = [json.loads(path.read_text())["result"] for path in real_data.glob("evm/replay/*/*")]
    assert roots
    for root in roots:
        assert screen(as_parity(root)).as_json() == screen(root).as_json()
