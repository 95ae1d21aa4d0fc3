"""The viewer's ASGI application: the static page, and the JSON API that it calls."""

from pathlib import Path
from threading import Lock
from typing import Annotated, Any

from pydantic import BaseModel, Field, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from relayloop.cli.viewer.frames import build_frame
from relayloop.cli.viewer.inspection import AgentInspection, Tab
from relayloop.cli.viewer.session import ViewerSession
from relayloop.common.errors import InputError
from relayloop.common.validation import convert_validation_error

_STATIC_DIRECTORY = Path(__file__).with_name("static")
_LOCAL_HOST_NAMES = ("127.0.0.1", "localhost")
_RESPONSE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "Cache-Control": "no-cache",  # another release may serve other files on the same port
}


class FrameRequest(BaseModel):
    """What a tab shows. The server keeps no state for each tab."""

    settings: dict[str, Annotated[str, Field(max_length=100)]]
    world: int
    step: Annotated[int, Field(ge=0)]
    restart: bool = False
    agent: str | None = None
    listener: str | None = None
    tab: Tab = "belief"
    page: Annotated[int, Field(ge=0)] = 0


def describe_scenario(session: ViewerSession) -> dict[str, Any]:
    """Return the name and the controls of the scenario of `session`, and what to show first."""
    return {
        "name": session.controls.study.name,
        "description": session.description,
        "controls": [control.to_json() for control in session.controls.controls.values()],
        "settings": session.opening_settings,
        "world": session.opening.world_index,
        "step": session.opening.step,
    }


def answer_frame_request(session: ViewerSession, request: FrameRequest) -> dict[str, Any]:
    """Return the requested frame, or the latest one that `session` reached before its timeout.

    Raises
    ------
    InputError, OSError
        If the settings are invalid, or a model cannot be loaded.
    """
    run = session.get_run(request.settings, request.world, restart=request.restart)
    session.advance_run(run, request.step)
    step = min(request.step, run.last_step)
    snapshot = run.snapshots[step]
    selected_agent = None
    if snapshot.agents:
        inspection = AgentInspection(run, snapshot, request.agent, request.listener)
        selected_agent = inspection.to_json(request.tab, request.page)
    return build_frame(run, step) | {
        "is_partial": step < request.step and run.is_running,
        "applied": session.controls.list_applied_values(request.settings),
        "agent": selected_agent,
    }


def create_app(session: ViewerSession) -> Starlette:
    """Return the application that serves `session`."""
    lock = Lock()

    def create_frame_response(body: bytes) -> Response:
        try:
            request = FrameRequest.model_validate_json(body)
            with lock:
                return JSONResponse(answer_frame_request(session, request))
        except ValidationError as error:
            return JSONResponse({"error": str(convert_validation_error(error))}, status_code=400)
        except (InputError, OSError) as error:
            return JSONResponse({"error": str(error)}, status_code=400)

    async def post_frame(request: Request) -> Response:
        return await run_in_threadpool(create_frame_response, await request.body())

    async def get_scenario(request: Request) -> Response:
        return JSONResponse(describe_scenario(session))

    async def get_activity(request: Request) -> Response:
        return JSONResponse({"activity": session.activity})

    routes = [
        Route("/api/scenario", get_scenario),
        Route("/api/activity", get_activity),
        Route("/api/frame", post_frame, methods=["POST"]),
        Mount("/", StaticFiles(directory=_STATIC_DIRECTORY, html=True)),
    ]
    middleware = Middleware(BaseHTTPMiddleware, dispatch=_reject_foreign_request)
    return Starlette(routes=routes, middleware=[middleware])


async def _reject_foreign_request(request: Request, call_next: RequestResponseEndpoint) -> Response:
    """Answer 403 to a `request` with a foreign Host or Origin header.

    Binding to loopback is not enough, since any site in the user's browser can connect to it.
    """
    host = request.headers.get("host", "")
    expected_origin = f"http://{host}"
    is_local = host.partition(":")[0] in _LOCAL_HOST_NAMES
    if not is_local or request.headers.get("origin", expected_origin) != expected_origin:
        return PlainTextResponse("Forbidden", status_code=403)
    response = await call_next(request)
    response.headers.update(_RESPONSE_HEADERS)
    return response
