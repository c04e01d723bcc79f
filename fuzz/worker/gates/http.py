"""Outgoing HTTP: each request is a gate, most are effects, and only an allowed one is sent."""

import json
import re
import shlex
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import TypeVar
from urllib.parse import urlsplit

from thawline.fuzz.config.parsing import parse_http_reply
from thawline.fuzz.config.target import Target
from thawline.fuzz.protocol.graph import NeedsReply
from thawline.fuzz.sandbox.addresses import Address, parse_address, spellings
from thawline.fuzz.worker.calls import Hold, LiveCall, agate, gate, gated_call, reports
from thawline.fuzz.worker.gates import effects, http_contents
from thawline.fuzz.worker.gates.provider_replies import provider_reply
from thawline.fuzz.worker.gates.sockets.patching import is_gated_above
from thawline.fuzz.worker.to_json import plain
from thawline.models.gates import Gate
from thawline.models.tools import sounds_read_only
from thawline.models.values import Json, canonical
from thawline.strategies.examples import PLAIN_TEXT

Response = TypeVar("Response")

_READING_METHODS = ("GET", "HEAD", "OPTIONS")
# Models, embeddings and tracing. What goes there changes nothing that a customer has.
_NO_EFFECT = re.compile(
    r"(/chat/completions|/v1/(completions|responses|embed|rerank|traces|metrics|logs)|/embeddings"
    r"|:(stream)?generateContent|:(batch)?embedContents?|:countTokens|/api/(embed|public/ingestion))$"
    r"|^(api\.anthropic\.com/v1/messages|[^/]*\b(smith\.langchain\.com|sentry\.io|posthog\.com)/)",
    re.IGNORECASE,
)

only_reads: ContextVar[bool] = ContextVar("thawline_only_reads", default=False)
"""Set while a `--read-only` tool runs."""


@dataclass
class _Settings:
    replies: Sequence[tuple[str, Json]] = ()
    read_only: Collection[str] = ()
    allowed: Collection[Address] = ()


_settings = _Settings()


def configure(target: Target) -> None:
    _settings.replies = list(map(parse_http_reply, target.http))
    _settings.read_only = target.read_only
    _settings.allowed = {one for text in target.allow for one in spellings(parse_address(text))}


def note_failure(call: LiveCall | None, failure: str) -> None:
    """It may have come of an empty reply."""
    if call and call.unanswered:
        reports.append(NeedsReply(reply_advice(call.unanswered, failure)))


def reply_advice(request: str, failure: str) -> str:
    flag = shlex.quote(f'{request}={{"id": "example"}}')
    advice = f"`{request}` got a made-up reply, and {failure}"
    return f"{advice}. Give it the reply that it needs, as with --http {flag}"


class Exchange:
    """One request on its way through the gate and the ledger."""

    def __init__(
        self, method: str, url: str, headers: Mapping[str, str], body: object, tool: str = ""
    ) -> None:
        """`tool` is the one that sends it, if that runs in another process."""
        parts = urlsplit(url)
        host, port = parts.hostname or "", parts.port or {"https": 443}.get(parts.scheme, 80)
        address, written = host + f":{port}" * (port not in (80, 443)), plain(parts.path or "/")
        path = plain(http_contents.path_without_secrets(host, parts.path or "/"))
        self.place = address + path
        self.name = f"{method} {self.place}"
        self._spellings = [f"{method} {at}{to}" for at in (address, host) for to in (path, written)]
        self._method = method
        sent = http_contents.arguments_of(parts.query, headers.get("Content-Type", ""), body)
        self.key = http_contents.take_key(headers, sent)
        self._json = sent.get("json")
        self.arguments = http_contents.without_secrets(sent)
        self._is_allowed = (host, port) in _settings.allowed
        self.writes = not (
            method in _READING_METHODS
            or only_reads.get()
            or _is_search(
                written, running.gate.name if (running := effects.running_tool()) else tool
            )
            or _NO_EFFECT.search(address + written)
            or http_contents.is_login(sent)
            or any(map(self._matches, _settings.read_only))
        )

    def _matches(self, pattern: str) -> bool:
        expression = ".*".join(map(re.escape, pattern.split("*")))
        return any(re.fullmatch(expression, spelling) for spelling in self._spellings)

    def send(self, really: Callable[[], Response], canned: Callable[[bytes], Response]) -> Response:
        responses: list[Response] = []

        def run(guard_key: str | None = None) -> None:
            with self._happening(gate(at), attempt, guard_key):
                responses.extend([really()] if self._is_sent() else [])

        call, attempt, at = self._prepare()
        call.guarding.effect(self.name, self.arguments, run) if call and attempt else run()
        return responses[0] if responses else canned(self._reply(call))

    async def asend(
        self,
        really: Callable[[], Awaitable[Response]],
        canned: Callable[[bytes], Awaitable[Response]],
    ) -> Response:
        responses: list[Response] = []

        async def run(guard_key: str | None = None) -> None:
            with self._happening(await agate(at), attempt, guard_key):
                responses.extend([await really()] if self._is_sent() else [])

        call, attempt, at = self._prepare()
        await (call.guarding.aeffect(self.name, self.arguments, run) if call and attempt else run())
        return responses[0] if responses else await canned(self._reply(call))

    def _prepare(self) -> tuple[LiveCall | None, effects.Attempt | None, Gate]:
        """The attempt is there if the request is an effect of its own."""
        call = gated_call()
        if call and self.writes and not effects.running_tool():
            attempt = effects.Attempt(call, self.name, self.arguments, "", is_tool=False)
            return call, attempt, replace(attempt.gate, is_http=True)
        return call, None, Gate("request", self._method, self.place, self.writes, is_http=True)

    @contextmanager
    def _happening(
        self, hold: Hold | None, attempt: effects.Attempt | None, guard_key: str | None
    ) -> Iterator[None]:
        call, identity = gated_call(), canonical([self.name, plain(self.arguments)])
        is_retry = call is not None and identity in call.lost_replies
        with ExitStack() as stack:
            stack.callback(is_gated_above.reset, is_gated_above.set(True))
            if attempt:
                stack.enter_context(attempt.happening(guard_key or self.key, is_retry))
            elif call and self.writes and (tool := effects.running_tool()):
                call.has_acted = True
                tool.sends(self.key, is_retry)
            yield
        if call and hold and hold.error_after:
            call.lost_replies.add(identity)
            raise hold.error_after

    def _is_sent(self) -> bool:
        return self._is_allowed and not any(self._matches(one) for one, _ in _settings.replies)

    def _reply(self, call: LiveCall | None) -> bytes:
        reply, unanswered = self.made_up_reply()
        if call and unanswered:
            call.unanswered = unanswered
        return json.dumps(reply).encode()

    def made_up_reply(self) -> tuple[Json, str]:
        """With the pattern that an `--http` should have, if the reply is only a guess."""
        for pattern, reply in _settings.replies:
            if self._matches(pattern):
                return reply, pattern * _is_guess(reply)
        if reply := provider_reply(self.place, self._json):
            return reply, ""
        return {}, re.sub(r"<\w+>", "*", self.name)


def _is_guess(reply: Json) -> bool:
    """As thawline infers one, key by key."""
    return isinstance(reply, dict) and all(value in ([], PLAIN_TEXT) for value in reply.values())


def _is_search(path: str, tool: str) -> bool:
    """Search APIs take a POST. The address and the tool's name must both say so."""
    if sounds_read_only(tool):
        return bool(re.search(r"/_?(search|query)/?$", path))
    return "search" in tool.lower() and bool(re.fullmatch(r"(/v\d+)?/search/?", path))
