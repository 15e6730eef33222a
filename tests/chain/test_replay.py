import json

from benchmarks.replay import differences
from frauddesk.api.chain import simulate_transaction


def test_the_trees_of_geths_tracer_tests_are_matched(real_data):
    files = sorted((real_data / "evm" / "replay").glob("*/*.json"))
    assert files
    for file in files:
        result = simulate_transaction(prestate=file, max_seconds=60)
        assert differences(json.loads(file.read_bytes()), result.trace) == [], file.name


def test_a_tree_that_differs_is_noticed():
    ours = json.dumps({"type": "CALL", "calls": [{"gasUsed": "0x1"}]})
    assert differences({"result": {"type": "CALL", "calls": [{"gasUsed": "0x2"}]}}, ours)
    assert differences({"result": {"type": "CALL"}}, ours)
