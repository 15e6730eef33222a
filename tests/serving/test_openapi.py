"""Requests generated from the service's own description get the answers that it promises."""

import jsonschema_rs
import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from schemathesis.specs.openapi import checks
from serving_kit import AUTHORISED, decide, serving

CHECKS = [
    schemathesis.checks.not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]


def test_generated_requests_get_described_answers(world, start_server):
    server = start_server(world.backtested() / "model")
    description = server.client.get("/openapi.json").json()
    schema = schemathesis.openapi.from_dict(description)
    operations = [result.ok() for result in schema.get_all_operations()]
    assert len(operations) == 14
    decide(server.client, world.payment("known"))
    statuses = set()

    @settings(max_examples=200, suppress_health_check=list(HealthCheck))
    @given(st.data(), st.sampled_from(operations), st.sampled_from(schemathesis.GenerationMode))
    def check(data, operation, mode):
        has_input = operation.path.startswith(("/v1/decisions", "/v1/outcomes", "/v1/chain"))
        case = data.draw(
            operation.as_strategy(mode if has_input else schemathesis.GenerationMode.POSITIVE)
        )
        if data.draw(st.booleans()):  # generated ids and times seldom get past the first check
            if operation.path.endswith("{id}"):
                case.path_parameters = {"id": "known"}
            elif operation.path == "/v1/decisions" and isinstance(case.body, dict):
                case.body |= {"time": "2025-04-20 12:00:00", "amount": 6000}
        response = case.call(base_url=server.url, headers=AUTHORISED)
        case.validate_response(response, checks=CHECKS)
        statuses.add((operation.label, response.status_code))

    check()
    assert {("POST /v1/decisions", 200), ("POST /v1/decisions", 422)} <= statuses


def test_the_description_has_the_bundles_columns(world, sqlite_db):
    with serving(world.bundle(), sqlite_db) as client:
        transaction = client.get("/openapi.json").json()["components"]["schemas"]["Transaction"]
    assert {"card", "merchant", "amount"} <= transaction["properties"].keys()
    assert transaction["required"][:3] == ["transaction_id", "time", "amount"]
    jsonschema_rs.validate(transaction, transaction["examples"][0])
    with pytest.raises(jsonschema_rs.ValidationError):
        jsonschema_rs.validate(transaction, {})
