"""The API's description, with the serving bundle's own columns."""

from importlib.metadata import version
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import JsonSchemaMode, models_json_schema

from frauddesk.bundle.bundle import Bundle
from frauddesk.data.events import EventReader
from frauddesk.data.events.flatten import DEEPEST, LONGEST_FIELD
from frauddesk.service import messages
from frauddesk.service.chain import messages as chain
from frauddesk.service.examples import examples
from frauddesk.service.gate import LARGEST_BODIES, LARGEST_BODY
from frauddesk.service.no_model import has_model

Json = dict[str, Any]

_BODIES: tuple[type[BaseModel], ...] = (
    messages.Outcome, messages.Amendment, messages.Decision, messages.Record, messages.Receipt,
    messages.Health, messages.Problem, chain.ChainTransaction, chain.ChainBlock,
    chain.ChainScreenings, chain.ChainChanges,
)  # fmt: skip
_PROBLEMS = {
    401: "The key is missing, wrong or revoked.",
    404: "No such decision.",
    409: "The id belongs to something else.",
    413: f"The body is over {LARGEST_BODY // 1024} KiB.",
    422: "A field is missing or wrong.",
    502: "The node gave no usable answer, so the transaction was not screened.",
    503: "The database can't be used just now. Sending the request again is safe.",
}
_KINDS = {
    "email": "E-mail address",
    "ip": "IP address",
    "card": "Card number, kept as a keyed hash",
}
_ID = {"name": "id", "in": "path", "required": True, "schema": {"type": "string", "minLength": 1}}
_EXPLAIN = {
    "name": "explain",
    "in": "query",
    "description": "List every contribution. With base_value, they add up to score.",
    "schema": {"type": "boolean"},
}
_RETRY_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "The transaction's id, which makes retries safe. Without it, one is assigned.",
    "schema": {"type": "string"},
}


def describe(bundle: Bundle, now: int | None) -> Json:
    mode: JsonSchemaMode = "validation"
    _, shared = models_json_schema(
        [(body, mode) for body in _BODIES], ref_template="#/components/schemas/{model}"
    )
    decide = _operation("Decide on a transaction", "Decision", (409, 413, 422), "Transaction")
    decide["parameters"] = [_EXPLAIN] if bundle.reading.id else [_EXPLAIN, _RETRY_KEY]
    read = _operation("Read a decision, and what is known of it since", "Record", (404, 422))
    amend = _operation("Say what really happened", "Record", (404, 409, 413, 422), "Amendment")
    health = _open("Whether decisions can be made", _named("Health"))
    health["responses"]["503"] = _content("They can't.", _named("Health"))
    metrics = {"200": {"description": "OK", "content": {"text/plain": {}}}, "401": _problem(401)}
    payments = {
        "/v1/decisions": {"post": decide},
        "/v1/decisions/{id}": {
            "get": read | {"parameters": [_ID, _EXPLAIN]},
            "patch": amend | {"parameters": [_ID]},
        },
        "/v1/outcomes": {"post": _operation("Report an outcome", "Receipt", (413, 422), "Outcome")},
        "/v1/examples": {
            "get": _open("Made-up transactions", {"type": "array", "items": _named("Transaction")})
        },
    }
    decides = has_model(bundle)
    schemas = shared["$defs"] | ({"Transaction": _transaction(bundle, now)} if decides else {})
    return {
        "openapi": "3.1.0",
        "info": {"title": "frauddesk", "version": version("frauddesk")},
        "security": [{"key": []}],
        "paths": {
            **(payments if decides else {}),
            **_chain_paths(),
            "/health": {"get": health},
            "/metrics": {"get": {"summary": "Metrics for Prometheus", "responses": metrics}},
        },
        "components": {
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
            "schemas": schemas,
        },
    }


def _chain_paths() -> Json:
    traces = _operation("Screen recorded traces", "ChainScreenings", (409, 413, 422))
    traces["requestBody"] = _content(
        "A transaction's or a block's traces, from geth's callTracer or Parity's trace methods.",
        {"type": ["object", "array"]},
    ) | {"required": True}
    traces["parameters"] = [
        {"name": name, "in": "query", "description": one["description"], "schema": one["anyOf"][0]}
        for name, one in chain.TraceQuery.model_json_schema()["properties"].items()
    ]
    simulate = _operation(
        "Simulate and screen a transaction", "ChainScreening", (413, 422, 502), "ChainTransaction"
    )
    simulate["responses"]["422"]["description"] = (
        "It is wrong, or past a limit: it was not screened."
    )
    report = _operation("Report a block", "ChainChanges", (409, 413, 422), "ChainBlock")
    report["responses"]["409"]["description"] = "A node is named, or the hash has another number."
    read = _operation("Read an on-chain alert, and where it stands", "ChainScreening", (404,))
    read["responses"]["404"]["description"] = "No alert has this transaction."
    paths = {
        "/v1/chain/traces": {"post": traces},
        "/v1/chain/transactions": {"post": simulate},
        "/v1/chain/blocks": {"post": report},
        "/v1/chain/alerts/{tx}": {"get": read | {"parameters": [_ID | {"name": "tx"}]}},
    }
    for path, largest in LARGEST_BODIES.items():
        responses = paths[path]["post"]["responses"]
        responses["413"]["description"] = f"The body is over {largest >> 20} MiB."
        responses["503"]["description"] = "The database is down, or too many wait. Send it again."
    return paths


def _transaction(bundle: Bundle, now: int | None) -> Json:
    schema = bundle.reading
    required = [*filter(None, [schema.id]), *schema.time, *bundle.required]
    words = {name: _KINDS.get(c.kind, c.kind.capitalize()) for name, c in schema.columns.items()}
    words |= {
        name: f"{word}; not used by this model"
        for name, word in words.items()
        if name not in bundle.columns
    }
    words |= dict.fromkeys(schema.time, "Time of the event")
    words |= dict.fromkeys(schema.money.signs if schema.money else (), "Amount")
    words |= {schema.id: "Id; a retry repeats it"} if schema.id else {}
    properties = {
        name: {
            "type": ["string", "number", "boolean", *["null"] * (name not in required)],
            "maxLength": LONGEST_FIELD,
            "description": f"{words.get(name, 'As in the file')}.",
        }
        for name in EventReader(schema, (), ()).fields
    }
    return {
        "type": "object",
        "description": "A row of the file, each value as JSON or as the text that the file holds. "
        f"Other fields are dropped. Objects may be nested {DEEPEST} deep: a.b is b within a.",
        "properties": properties,
        "required": list(dict.fromkeys(required)),
        "examples": examples(bundle, now)[:1],
    }


def _operation(summary: str, answer: str, problems: tuple[int, ...], body: str = "") -> Json:
    responses = {str(status): _problem(status) for status in sorted((401, 503, *problems))}
    operation = {
        "summary": summary,
        "responses": {"200": _content("OK", _named(answer))} | responses,
    }
    return operation | (
        {"requestBody": _content("", _named(body)) | {"required": True}} if body else {}
    )


def _open(summary: str, answer: Json) -> Json:
    return {"summary": summary, "security": [], "responses": {"200": _content("OK", answer)}}


def _problem(status: int) -> Json:
    return _content(_PROBLEMS[status], _named("Problem"))


def _content(description: str, schema: Json) -> Json:
    return {"description": description, "content": {"application/json": {"schema": schema}}}


def _named(name: str) -> Json:
    return {"$ref": f"#/components/schemas/{name}"}
