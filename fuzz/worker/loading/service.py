"""Runs an ASGI app inside the worker, with its lifespan, and judges its responses."""

import asyncio
from typing import Any

import httpx

from thawline.fuzz.errors import UsageError
from thawline.fuzz.worker.determinism.owners import own_call
from thawline.fuzz.worker.importing import cut_short

_TEXT_LENGTH_MAX = 200


class Service:
    """No socket is opened: the client calls the app directly."""

    def __init__(self, app: Any) -> None:
        if not callable(app):
            raise UsageError(f"a {type(app).__name__} is not an ASGI app")
        self._app = app
        self._state: dict[str, Any] = {}
        self._lifespan: asyncio.Task[None] | None = None
        self.client = httpx.AsyncClient(
            transport=httpx.ASGITransport(self._serve),
            base_url="http://localhost",
            follow_redirects=True,
            event_hooks={"response": [_note_status]},
        )

    async def _serve(self, scope: Any, receive: Any, send: Any) -> None:
        await self._app({**scope, "state": dict(self._state)}, receive, send)

    async def start(self) -> None:
        if self._lifespan:
            return
        inbox: asyncio.Queue[Any] = asyncio.Queue()
        inbox.put_nowait({"type": "lifespan.startup"})
        said = asyncio.get_running_loop().create_future()

        async def send(message: Any) -> None:
            if not said.done():
                said.set_result(message)

        scope = {"type": "lifespan", "asgi": {"version": "3.0"}, "state": self._state}
        self._lifespan = asyncio.ensure_future(self._app(scope, inbox.get, send))
        await asyncio.wait([said, self._lifespan], return_when=asyncio.FIRST_COMPLETED)
        # By the specification, an app that raises before it answers has no lifespan.
        if said.done() and said.result()["type"] == "lifespan.startup.failed":
            if self._lifespan.done() and (error := self._lifespan.exception()):
                raise error
            raise RuntimeError(said.result().get("message", "").strip().rpartition("\n")[2])


async def _note_status(response: httpx.Response) -> None:
    if call := own_call():
        text = (await response.aread()).decode(errors="replace") if response.is_error else ""
        asked = f"{response.request.method} {response.request.url.path}"
        said = f"{asked} gives {response.status_code} {cut_short(text, _TEXT_LENGTH_MAX)}"
        call.http_status = response.status_code, said.strip()
