"""Sends the requests of httpx, requests, httplib2 and aiohttp through `http.Exchange`.

Each is patched where it would open a connection, so a transport that stays in the process is
left alone. An injected error is raised as the library's own, which is what an app catches.
"""

import asyncio
import importlib
import inspect
import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from urllib.parse import urljoin

from wrapt import register_post_import_hook

from thawline.fuzz.worker.calls import InjectedError, LostReply, NoReply, client_timeout
from thawline.fuzz.worker.gates.http import Exchange

_HEADERS = {"Content-Type": "application/json"}


def install() -> None:
    for module in ("httpx", "httpx2"):
        register_post_import_hook(_patch_httpx, module)
    register_post_import_hook(_patch_requests, "requests")
    register_post_import_hook(_patch_httplib2, "httplib2")
    register_post_import_hook(_patch_aiohttp, "aiohttp")


@contextmanager
def _raising(
    refused: Callable[[str], Exception], silent: Callable[[str], Exception], timeout: Any = None
) -> Iterator[None]:
    """`timeout` is how long the client waits for a reply, if it does not keep the time itself."""
    token = client_timeout.set(timeout if isinstance(timeout, int | float) else None)
    try:
        yield
    except InjectedError as error:
        raise (silent if isinstance(error, LostReply | NoReply) else refused)(str(error)) from error
    finally:
        client_timeout.reset(token)


def _patch_httpx(httpx: Any) -> None:
    send, asend = httpx.HTTPTransport.handle_request, httpx.AsyncHTTPTransport.handle_async_request

    def exchange(request: Any) -> Exchange:
        body = getattr(request, "_content", None)
        return Exchange(request.method, str(request.url), request.headers, body)

    def timeout_of(request: Any) -> Any:
        return request.extensions.get("timeout", {}).get("read")

    def canned(reply: bytes) -> Any:
        return httpx.Response(200, headers=_HEADERS, stream=httpx.ByteStream(reply))

    async def acanned(reply: bytes) -> Any:
        return canned(reply)

    def gated(transport: Any, request: Any) -> Any:
        with _raising(httpx.ConnectError, httpx.ReadTimeout, timeout_of(request)):
            return exchange(request).send(lambda: send(transport, request), canned)

    async def agated(transport: Any, request: Any) -> Any:
        with _raising(httpx.ConnectError, httpx.ReadTimeout, timeout_of(request)):
            return await exchange(request).asend(lambda: asend(transport, request), acanned)

    httpx.HTTPTransport.handle_request = gated
    httpx.AsyncHTTPTransport.handle_async_request = agated


def _patch_requests(requests: Any) -> None:
    send = requests.adapters.HTTPAdapter.send

    def gated(adapter: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        def canned(reply: bytes) -> Any:
            response = importlib.import_module("urllib3").HTTPResponse
            raw = response(io.BytesIO(reply), _HEADERS, 200, reason="OK", preload_content=False)
            return adapter.build_response(request, raw)

        exchange = Exchange(request.method, request.url, request.headers, request.body)
        retries = adapter.max_retries  # urllib3 would see to these, below the patch.
        timeout = kwargs.get("timeout")
        timeout = timeout[-1] if isinstance(timeout, tuple) else timeout
        with _raising(requests.ConnectionError, requests.ReadTimeout, timeout):
            while True:
                try:
                    return exchange.send(lambda: send(adapter, request, *args, **kwargs), canned)
                except InjectedError as error:
                    retries = _retries_left(retries, request, error)

    requests.adapters.HTTPAdapter.send = gated


def _retries_left(retries: Any, request: Any, error: InjectedError) -> Any:
    """Raises `error` if urllib3 would give up."""
    errors = importlib.import_module("urllib3.exceptions")
    kind = (
        errors.ProtocolError
        if isinstance(error, LostReply | NoReply)
        else errors.ConnectTimeoutError
    )
    try:
        return retries.increment(request.method, request.url, error=kind(str(error)))
    except errors.HTTPError:
        raise error from None


def _patch_httplib2(httplib2: Any) -> None:
    send = httplib2.Http._conn_request

    def canned(reply: bytes) -> Any:
        return httplib2.Response({"status": "200", **_HEADERS}), reply

    def gated(client: Any, link: Any, path: str, method: str, body: Any, headers: Any) -> Any:
        url = urljoin(f"http://{link.host}:{link.port}", path)
        exchange = Exchange(method, url, {k.title(): v for k, v in headers.items()}, body)
        with _raising(ConnectionError, TimeoutError, client.timeout):
            return exchange.send(lambda: send(client, link, path, method, body, headers), canned)

    httplib2.Http._conn_request = gated


class _CannedTransport(asyncio.Transport):
    """Swallows a request, so that aiohttp makes its response as it would of real bytes."""

    def write(self, data: Any) -> None:
        pass

    def is_closing(self) -> bool:
        return False

    def close(self) -> None:
        pass

    abort = pause_reading = resume_reading = close


_aiohttp_reply: ContextVar[bytes | None] = ContextVar("thawline_aiohttp_reply", default=None)


def _patch_aiohttp(aiohttp: Any) -> None:
    request, connect = aiohttp.ClientSession._request, aiohttp.TCPConnector._create_connection
    if "middlewares" not in inspect.signature(request).parameters:
        return  # Before 3.12. Its connections are then refused like any others.

    async def middleware(sent: Any, handler: Any) -> Any:
        async def canned(reply: bytes) -> Any:
            token = _aiohttp_reply.set(reply)
            try:
                return await handler(sent)
            finally:
                _aiohttp_reply.reset(token)

        body = getattr(sent.body, "_value", sent.body)
        exchange = Exchange(sent.method, str(sent.url), sent.headers, body)
        with _raising(aiohttp.ClientConnectionError, aiohttp.ServerDisconnectedError):
            return await exchange.asend(lambda: handler(sent), canned)

    def gated(session: Any, *args: Any, middlewares: Any = None, **kwargs: Any) -> Any:
        own = session._middlewares if middlewares is None else middlewares
        return request(session, *args, middlewares=(*(own or ()), middleware), **kwargs)

    async def create_connection(connector: Any, sent: Any, *args: Any, **kwargs: Any) -> Any:
        if (reply := _aiohttp_reply.get()) is None:
            return await connect(connector, sent, *args, **kwargs)
        head = "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Type: application/json\r\n"
        body = b"" if sent.method == "HEAD" else reply
        protocol = connector._factory()
        protocol.connection_made(_CannedTransport())
        protocol.data_received(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
        return protocol

    aiohttp.ClientSession._request = gated
    aiohttp.TCPConnector._create_connection = create_connection
