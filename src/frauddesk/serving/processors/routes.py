"""The processors' endpoints. A signature stands in for the API key."""

from fastapi import APIRouter, Request, Response
from starlette.responses import JSONResponse, PlainTextResponse

from frauddesk.config.serving import PROCESSORS, processor_secrets
from frauddesk.serving.guard import RefusedError
from frauddesk.serving.processors import adyen, joining, stripe
from frauddesk.serving.processors.events import SignatureError
from frauddesk.serving.runtime import Runtime
from frauddesk.store.processor_events import Handling

router = APIRouter()

_READERS = {"stripe": stripe.read, "adyen": adyen.read}
_SECRET_READERS = {"stripe": stripe.read_secret, "adyen": adyen.read_secret}


def read_secrets() -> dict[str, list[bytes]]:
    """Those of each processor that has any."""
    return {
        name: [*map(_SECRET_READERS[name], given)] for name, given in processor_secrets().items()
    }


@router.post("/v1/webhooks/stripe")
async def post_stripe(request: Request) -> Response:
    (handling,) = await _receive(request, "stripe")
    return JSONResponse({"result": handling})


@router.post("/v1/webhooks/adyen")
async def post_adyen(request: Request) -> Response:
    await _receive(request, "adyen")
    return PlainTextResponse("[accepted]")  # older webhooks look for this, and newer for the status


async def _receive(request: Request, processor: str) -> list[Handling]:
    """Returns once the events are stored. After any refusal, the processor sends them again."""
    state = request.app.state
    runtime: Runtime = state.runtime
    if not (secrets := state.processor_secrets.get(processor)):
        variable = PROCESSORS[processor]
        raise RefusedError(404, f"This endpoint is off. Set {variable}, and restart the service.")
    body, id_column = await request.body(), runtime.bundle.reading.id
    try:
        events = _READERS[processor](body, request.headers, secrets, id_column)
    except SignatureError as error:
        raise RefusedError(401, str(error), "signature") from None
    take_tests = runtime.settings.test_events
    handled: list[Handling] = await state.writer.run(
        lambda session: joining.record(session, processor, events, take_tests=take_tests)
    )
    for handling in handled:
        runtime.metrics.processor_events.labels(processor, handling).inc()
    return handled
