from data_samples import ROLES, payments

import frauddesk


def test_detectors_read_a_count_once():
    bundle = frauddesk.train(payments(), model="anomaly", **ROLES).bundle
    kinds = {bundle.features[name].kind for name in bundle.scorer.anomalies.names}
    assert "count" in kinds
    assert not kinds & {"good_count", "settled_count"}
