"""The API's description, with made-up examples in the serving bundle's own columns."""

import secrets
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any, get_args
from zoneinfo import ZoneInfo

from pydantic import BaseModel
from pydantic.json_schema import JsonSchemaMode, models_json_schema

from frauddesk.bundle.bundle import Bundle
from frauddesk.config.durations import DAY, MINUTE, SECOND
from frauddesk.data.clock import UNIT_LENGTHS
from frauddesk.data.events import EventReader, FieldError
from frauddesk.data.events.fields import DEEPEST, LONGEST_FIELD
from frauddesk.data.names import name_words
from frauddesk.data.schema import Column, Schema
from frauddesk.serving import messages
from frauddesk.serving import messages as chain
from frauddesk.serving.guard import LARGEST_BODIES, LARGEST_BODY, LARGEST_EVENT
from frauddesk.store.processor_events import Handling

_AMOUNTS = (24, 180, 2_400)
_EXCEL_1970 = 25_569
_PARTS = {
    "year": "%Y", "month": "%m", "day": "%d", "hour": "%H", "hours": "%H", "minute": "%M",
    "minutes": "%M", "second": "%S", "date": "%Y-%m-%d", "zone": "%z", "timezone": "%z",
}  # fmt: skip

Json = dict[str, Any]

_BODIES: tuple[type[BaseModel], ...] = (
    messages.Outcome, messages.Amendment, messages.Decision, messages.Record, messages.Receipt,
    messages.Incident, messages.Health, messages.Problem, chain.ChainTransaction,
    chain.ChainBlock, chain.ChainScreenings, chain.ChainChanges,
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
_BEFORE = {
    "name": "before",
    "in": "query",
    "description": "List only those with a lower id.",
    "schema": {"type": "integer", "minimum": 0, "maximum": 10**15 - 1},
}
_RETRY_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "The transaction's id, which makes retries safe. Without it, one is assigned.",
    "schema": {"type": "string"},
}


def examples(bundle: Bundle, now: int | None) -> list[dict[str, Any]]:
    """Each has a new id and a time just after `now`, so that it can be posted as it is."""
    schema = bundle.reading
    if now is None:
        now = max((period.end for period in bundle.record.periods), default=20_000 * DAY)
    made = []
    for number, amount in enumerate(_AMOUNTS, 1):
        moment = (now // MINUTE + number) * MINUTE
        payment: dict[str, Any] = (
            {schema.id: f"example-{secrets.token_hex(5)}"} if schema.id else {}
        )
        payment |= _time(schema, moment)
        if money := schema.money:
            payment[next(iter(money.signs))] = amount * 100 if money.minor else amount
            if money.currency:
                payment[money.currency] = next(iter(money.rates), "EUR")
            elif len(money.rates) > 1:
                payment[next(iter(money.signs))] = f"{amount} {next(iter(money.rates))}"
        for name, column in schema.columns.items():
            payment.setdefault(name, _value(column, number))
        for name, match in schema.skip.items():
            if match.all_but:
                payment[name] = match.all_but[0].replace("*", "").strip()
            elif "" in match:
                payment.setdefault(name, "example")
        made.append(payment)
    return made


def _value(column: Column, number: int) -> Any:
    return {
        "number": number,
        "category": f"example-{number}",
        "date": "2015-06-30",
        "email": f"customer{number}@example.com",
        "ip": f"192.0.2.{number}",
        "address": f"{number} Example Street",
        "card": f"example-card-{number}",
        "wallet": f"0x{number:040x}",
    }[column.kind]


def _time(schema: Schema, moment: int) -> dict[str, Any]:
    form, first = schema.time_format, schema.time[0]
    if form.unit == "excel":
        return {first: moment / DAY + _EXCEL_1970}
    if form.unit:
        count = moment / UNIT_LENGTHS[form.unit]
        return {first: int(count) if count.is_integer() else count}
    local = datetime.fromtimestamp(moment // SECOND, UTC).astimezone(ZoneInfo(form.zone))
    reader = EventReader(Schema(**dict(schema) | {"id": None, "money": None, "skip": {}}), (), ())
    for patterns in _spellings(schema.time):
        cells = {
            name: local.strftime(part) for name, part in zip(schema.time, patterns, strict=False)
        }
        with suppress(FieldError):
            if abs(reader.read(cells).time - moment) < DAY:
                break
    return cells


def _spellings(names: tuple[str, ...]) -> Iterator[list[str]]:
    """Ways in which a time may be spread over its columns."""
    if len(names) == 1:
        yield ["%Y-%m-%d %H:%M:%S"]
    yield [_PARTS.get((name_words(name) or [""])[-1], "%H:%M:%S") for name in names]
    yield ["%Y-%m-%d", "%H:%M:%S", "%z"]
    yield ["%Y-%m-%d %H:%M:%S", "%z"]
    yield ["%Y", "%m", "%d", "%H:%M:%S", "%z"]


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
    incidents = _operation("List the 100 latest incidents, open or closed", "Incident", (422,))
    incidents["responses"]["200"] = _content("OK", {"type": "array", "items": _named("Incident")})
    payments = {
        "/v1/incidents": {"get": incidents | {"parameters": [_BEFORE]}},
        "/v1/decisions": {"post": decide},
        "/v1/decisions/{id}": {
            "get": read | {"parameters": [_ID, _EXPLAIN]},
            "patch": amend | {"parameters": [_ID]},
        },
        "/v1/outcomes": {"post": _operation("Report an outcome", "Receipt", (413, 422), "Outcome")},
        **_processor_paths(),
        "/v1/examples": {
            "get": _open("Made-up transactions", {"type": "array", "items": _named("Transaction")})
        },
    }
    decides = bundle.takes_payments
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


def _processor_paths() -> Json:
    result = {"type": "object", "properties": {"result": {"enum": [*get_args(Handling)]}}}
    answers = {
        "stripe": _content("OK", result),
        "adyen": {"description": "[accepted]", "content": {"text/plain": {}}},
    }
    problems = {
        401: "The signature is missing or wrong.",
        404: "The endpoint has no secret, and so is off.",
        413: f"The body is over {LARGEST_EVENT >> 20} MiB.",
        422: "The body is not a webhook message.",
        503: _PROBLEMS[503],
    }
    refusals = {str(code): _content(text, _named("Problem")) for code, text in problems.items()}
    return {
        f"/v1/webhooks/{name}": {
            "post": {
                "summary": f"Take an event that {name.capitalize()} signed",
                "security": [],
                "requestBody": _content("As it was sent.", {"type": "object"}) | {"required": True},
                "responses": {"200": answer} | refusals,
            }
        }
        for name, answer in answers.items()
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
    used = bundle.columns.union(*(feature.columns for feature in bundle.all_features.values()))
    words |= {
        name: f"{word}; not used by this model" for name, word in words.items() if name not in used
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
