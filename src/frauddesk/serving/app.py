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
from frauddesk.review import pages
from frauddesk.serving import routes
from frauddesk.serving.chain_routes import ScreeningWorkers, router
from frauddesk.serving.guard import ApiGuard, RefusedError
from frauddesk.serving.jobs import BackgroundJobs
from frauddesk.serving.openapi import describe
from frauddesk.serving.processors import joining
from frauddesk.serving.processors import routes as processors
from frauddesk.serving.runtime import Runtime
from frauddesk.serving.server import PathPrefix
from frauddesk.serving.writer import ThreadWriter, Writer


def create_app(runtime: Runtime) -> PathPrefix:
    writer, screeners = Writer(runtime), ScreeningWorkers(runtime.settings)
    write = ThreadWriter(writer)
    jobs = BackgroundJobs(runtime, write)
    if secrets := processors.read_secrets():
        runtime.listeners.append(joining.after_decisions)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        write.loop = asyncio.get_running_loop()
        writer.start()
        jobs.start()
        yield
        await asyncio.to_thread(jobs.stop)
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
    app.state.processor_secrets = secrets
    app.openapi = lambda: describe(runtime.bundle, runtime.now)  # type: ignore[method-assign]
    app.include_router(routes.router)
    app.include_router(router)
    app.include_router(processors.router)
    pages.add_pages(app, runtime, write)
    gate = ApiGuard(app, runtime, writer)

    async def refuse(_: Request, error: Exception) -> Any:
        return gate.refuse(error)

    for kind in (FieldError, RefusedError, UnavailableError, sa.exc.SQLAlchemyError):
        app.add_exception_handler(kind, refuse)
    every = (*app.routes, *routes.router.routes, *router.routes, *processors.router.routes)
    paths = [route.path for route in every if isinstance(route, Route | Mount)]
    return PathPrefix(gate, runtime.settings.path_prefix, paths)
