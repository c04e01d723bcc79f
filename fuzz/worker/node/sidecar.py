"""Answers a Node worker's questions with the code that Python workers use, so none exists twice."""

import dataclasses
import json
import os
import re
import socket
import traceback
from typing import Any, NoReturn

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage

from thawline.fuzz.errors import UsageError
from thawline.fuzz.postgres.backends import Backends
from thawline.fuzz.protocol.codec import HEADER_BYTES
from thawline.fuzz.protocol.control import Access
from thawline.fuzz.worker import to_json
from thawline.fuzz.worker.gates import http, statements, tools
from thawline.fuzz.worker.loading import chat_models
from thawline.models.tools import LOOPS, sounds_read_only
from thawline.models.values import Json

_DEFAULT_SCHEMA = re.compile(r'"public"\.')


class Sidecar:
    """Each public method but `serve` is a question, which `ask` in `channel.mjs` puts."""

    def __init__(self, settings: Json, access: Access) -> None:
        self._settings = settings
        self._access = access

    def serve(self, worker: socket.socket) -> NoReturn:
        """Until the worker has gone."""
        try:
            backends, incoming = Backends(self._access.direct_dsn), worker.makefile("rb")
            while body := incoming.read(int.from_bytes(incoming.read(HEADER_BYTES))):
                method, given = json.loads(body)
                answer = _answer(getattr(self, method, None) or getattr(backends, method), given)
                worker.sendall(len(answer).to_bytes(HEADER_BYTES) + answer)
        finally:
            os._exit(0)

    def settings(self) -> Json:
        return self._settings

    def statement(self, text: str) -> Json:
        gate = (
            None
            if statements.is_routine(text)
            else statements.gate_of(_DEFAULT_SCHEMA.sub("", text))
        )
        fields = gate and {
            key: getattr(gate, key) for key in ("kind", "name", "resource", "writes")
        }
        return {"gate": fields, "text": statements.on_virtual_clock(text)}

    def sounds_read_only(self, tool: str) -> bool:
        return sounds_read_only(tool)

    def looping(self) -> str:
        return LOOPS

    def advice(self, request: str, failure: str) -> str:
        return http.reply_advice(request, failure)

    def request(
        self, method: str, url: str, headers: dict[str, str], body: str, tool: str, thread_id: str
    ) -> Json:
        to_json.hide_thread_ids(thread_id, "")
        titled = {name.title(): text for name, text in headers.items()}
        exchange = http.Exchange(method, url, titled, body, tool)
        reply, unanswered = exchange.made_up_reply()
        said = {
            key: getattr(exchange, key) for key in ("name", "place", "key", "arguments", "writes")
        }
        return said | {"reply": json.dumps(reply), "unanswered": unanswered}

    def reply(self, asked: Json) -> Json:
        """Of the stand-in model."""
        tools.names.update(asked["bodies"])
        reply, offered = chat_models.reply_to(
            [_message(role, called) for role, called in asked["messages"]],
            asked["options"],
            asked["place"],
            asked["conversation"],
            list(map(chat_models.as_message, asked["script"])),
        )
        said = {"content": reply.content, "tool_calls": reply.tool_calls}
        return said | {"offered": dataclasses.asdict(offered)}


def _answer(method: Any, given: list[Json]) -> bytes:
    try:
        return json.dumps({"result": method(*given)}).encode()
    except UsageError as error:
        return json.dumps({"error": str(error), "is_usage": True}).encode()
    except Exception:
        return json.dumps({"error": traceback.format_exc()}).encode()


def _message(role: str, called: list[str]) -> BaseMessage:
    """With as much as the stand-in looks at."""
    if role == "ai":
        return AIMessage("", tool_calls=[{"name": name, "args": {}, "id": None} for name in called])
    return HumanMessage("") if role == "human" else SystemMessage("")
