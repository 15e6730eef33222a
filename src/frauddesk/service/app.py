"""The web application. Handlers find the `runtime`, `writer` and `screeners` in its state."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import sqlalchemy as sa
from fastapi import FastAPI, Request
from fastapi_offline import FastAPIOffline
from starlette.routing import Mount, Route

from frauddesk.data.events import FieldError
from frauddesk.errors import UnavailableError
from frauddesk.service import console, routes
from frauddesk.service.chain import routes as chain_routes
from frauddesk.service.chain.screeners import Screeners
from frauddesk.service.chores import Chores
from frauddesk.service.gate import Gate, RefusedError
from frauddesk.service.handover import Handover
from frauddesk.service.openapi import describe
from frauddesk.service.paths import PathPrefix
from frauddesk.service.runtime import Runtime
from frauddesk.service.writer import Writer


def create_app(runtime: Runtime) -> PathPrefix:
    writer, screeners = Writer(runtime), Screeners(runtime.settings)
    handover = Handover(writer)
    chores = Chores(runtime, handover)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        handover.loop = asyncio.get_running_loop()
        writer.start()
        chores.start()
        yield
        await asyncio.to_thread(chores.stop)
        writer.stop()
        screeners.close()

    app = FastAPIOffline(
        title="frauddesk",
        lifespan=lifespan,
        redoc_url=None,
        redirect_slashes=False,
        swagger_ui_parameters={"validatorUrl": None},  # it would send the description elsewhere
    )
    app.state.runtime, app.state.writer, app.state.screeners = runtime, writer, screeners
    app.openapi = lambda: describe(runtime.bundle, runtime.now)  # type: ignore[method-assign]
    app.include_router(routes.router)
    app.include_router(chain_routes.router)
    console.add_pages(app, runtime, handover)
    gate = Gate(app, runtime, writer)

    async def refuse(_: Request, error: Exception) -> Any:
        return gate.refuse(error)

    for kind in (FieldError, RefusedError, UnavailableError, sa.exc.SQLAlchemyError):
        app.add_exception_handler(kind, refuse)
    every = (*app.routes, *routes.router.routes, *chain_routes.router.routes)
    paths = [route.path for route in every if isinstance(route, Route | Mount)]
    return PathPrefix(gate, runtime.settings.path_prefix, paths)
