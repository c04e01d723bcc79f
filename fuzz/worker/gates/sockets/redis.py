"""Redis's wire protocol: each command, script and transaction is a gate."""

import math
import re
from collections import deque
from collections.abc import Generator
from contextlib import suppress

from thawline.fuzz.protocol.graph import RealTimeLimit
from thawline.fuzz.redis import resp
from thawline.fuzz.redis.expiry import Expiry
from thawline.fuzz.worker.calls import Hold, gated_call, reports
from thawline.fuzz.worker.determinism import listeners
from thawline.fuzz.worker.determinism.clock import WallClock
from thawline.fuzz.worker.determinism.listeners import Listener
from thawline.fuzz.worker.determinism.owners import own_call, working_for
from thawline.fuzz.worker.gates.sockets.connection import Connection
from thawline.fuzz.worker.gates.sockets.dialect import Dialect, Request
from thawline.fuzz.worker.importing import cut_short
from thawline.fuzz.worker.to_json import plain
from thawline.models.gates import Gate

_ROUTINE = (
    "HELLO",
    "CLIENT",
    "AUTH",
    "SELECT",
    "PING",
    "INFO",
    "SCRIPT",
    "MULTI",
    "UNWATCH",
    "QUIT",
)
_READS = re.compile(
    r"M?GET|EXISTS|P?TTL|TYPE|KEYS|WATCH|STRLEN|.?SCAN|H(M?GET|GETALL|EXISTS|KEYS|VALS)|.LEN|.CARD"
    r"|.(REV)?RANGE.*|LINDEX|SMEMBERS|SISMEMBER|ZSCORE|XREAD|.*SUBSCRIBE"
)
_SCRIPTS = ("EVAL", "EVALSHA", "FCALL")
_TIME_LIMITS = {b"EX", b"PX", b"EXAT", b"PXAT", b"EXPIRE", b"PEXPIRE", b"SETEX", b"PSETEX"}
# Where each blocking command has its timeout.
_TIMEOUT_PLACES = {"BLMPOP": 1, "BZMPOP": 1} | dict.fromkeys(
    ("BLPOP", "BRPOP", "BRPOPLPUSH", "BLMOVE", "BZPOPMIN", "BZPOPMAX"), -1
)
# The seconds in a unit of the moment that follows each word, and how far on that stands.
_MOMENTS = {b"EXPIREAT": (1, 2), b"PEXPIREAT": (0.001, 2), b"EXAT": (1, 1), b"PXAT": (0.001, 1)}

_unloaded_scripts: set[bytes] = set()
"""The client loads such a script and sends it again, which is no second gate."""


class Redis(Dialect):
    """`expiry` is there only for the run's own server."""

    is_served = True

    def __init__(self, connection: Connection, expiry: Expiry | None, clock: WallClock) -> None:
        super().__init__(connection)
        self._expiry = expiry
        self._clock = clock
        self._unheard = bytearray()
        self._replies: deque[bytes] = deque()
        self._owed = 0
        self._first_queued: str | None = None
        """In a transaction, its first key."""

    @staticmethod
    def begins(data: bytes) -> bool:
        return re.match(rb"\*\d+\r\n\$", data) is not None

    def take(self, unsent: bytearray) -> Request | None:
        if (found := resp.decode(unsent)) is None:
            return None
        words, end = found
        request = Request(bytes(unsent[:end]), self._gate(words))
        del unsent[:end]
        return request

    def _gate(self, words: list[bytes]) -> Gate | None:
        name, key = _name(words), _key(words)
        if name in ("EXEC", "DISCARD"):
            key, self._first_queued = self._first_queued or "", None
        elif name == "MULTI" or self._first_queued is not None:
            self._first_queued = self._first_queued or key
            return None
        if name == "EVALSHA" and words[1] in _unloaded_scripts:
            _unloaded_scripts.remove(words[1])
            return None
        # An idle consumer asks again and again. What it does with a job has gates.
        if name in _ROUTINE or (_timeout(words) is not None and own_call() is None):
            return None
        return Gate("redis", name, key, writes=not _READS.fullmatch(name))

    def exchange(self, request: Request) -> Generator[Hold, None, None]:
        words, _ = resp.decode(request.data) or ([], 0)
        name = _name(words)
        self._expire()
        if (seconds := _timeout(words)) is not None and self._first_queued is None:
            yield from self._block(words, seconds)
            return
        self.listens |= name.endswith("SUBSCRIBE")
        count = max(1, len(words) - 1) if name.endswith("SUBSCRIBE") else 1
        replies = self._ask(self._by_the_servers_clock(words) or request.data, count)
        if replies[:1] and replies[0].startswith(b"-NOSCRIPT"):
            _unloaded_scripts.add(words[1])
        self.connection.received += b"".join(replies)
        self._expire()
        if (
            self._expiry is None
            and gated_call()
            and _TIME_LIMITS & {w.upper() for w in words if len(w) < 8}
        ):
            reports.append(RealTimeLimit(self.connection.address))

    def _expire(self) -> None:
        if self._expiry:
            self._expiry.run(self._clock.without_slow_ticks)

    def _by_the_servers_clock(self, words: list[bytes]) -> bytes | None:
        """The app reads the virtual clock, whose moments the server may take for long past."""
        for place, word in enumerate(words):
            unit, offset = _MOMENTS.get(word[:10].upper(), (0, 0))
            if (
                self._expiry
                and unit
                and place + offset < len(words)
                and words[place + offset].isdigit()
            ):
                moment = int(words[place + offset]) + round(
                    self._expiry.lead(self._clock.now) / unit
                )
                return resp.encode(*words[: place + offset], moment, *words[place + offset + 1 :])
        return None

    def _block(self, words: list[bytes], seconds: float) -> Generator[Hold, None, None]:
        """The server never holds a command: it would hand a job to a worker that is not driven.

        Inside a transaction a blocking command returns at once, so it is tried again and again.
        """
        words, reply = self._with_last_ids(words), b""

        def attempt(_: float = 0) -> bool:
            nonlocal reply
            wrapped = resp.encode("MULTI") + resp.encode(*words) + resp.encode("EXEC")
            replies = self._ask(wrapped, 3)
            errors = [one for one in replies if one.startswith(b"-")]
            reply = errors[0] if errors else b"".join(replies[2:]).removeprefix(b"*1\r\n")
            return resp.decode(reply) != (None, len(reply))

        limit = min(seconds or math.inf, self.connection.timeout or math.inf)
        # While a worker loads, the job may be of a run that it has no part in.
        if not (working_for() and attempt()):
            has_heard = yield from listeners.wait(
                Listener(attempt), limit if limit < math.inf else None
            )
            if not has_heard and limit != seconds:
                raise TimeoutError("timed out")
            if not reply:
                attempt()
        self.connection.received += reply

    def _with_last_ids(self, words: list[bytes]) -> list[bytes]:
        """To `XREAD`, `$` means what comes after the first try."""
        words, upper = list(words), [word.upper() for word in words]
        streams = (len(words) - upper.index(b"STREAMS") - 1) // 2 if b"STREAMS" in upper else 0
        for place in range(len(words) - streams, len(words)):
            if words[place] == b"$":
                asked = resp.encode("XREVRANGE", words[place - streams], "+", "-", "COUNT", 1)
                last, _ = resp.decode(b"".join(self._ask(asked, 1))) or (None, 0)
                words[place] = last[0][0] if isinstance(last, list) and last else b"0-0"
        return words

    def _ask(self, data: bytes, count: int) -> list[bytes]:
        self._owed = count
        with suppress(OSError):  # The client then finds the connection closed.
            self.connection.write(data)
        while self._owed and not self.connection.has_ended:
            self.connection.read(None)
        replies = list(self._replies)
        self._replies.clear()
        return replies

    def hear(self, data: bytes) -> None:
        self._unheard += data
        while found := resp.decode(self._unheard):
            reply = bytes(self._unheard[: found[1]])
            del self._unheard[: found[1]]
            is_message = self.listens and isinstance(found[0], list) and found[0][:1] in _MESSAGES
            if self._owed and not is_message:
                self._owed -= 1
                self._replies.append(reply)
            else:
                self.connection.received += b"".join(self._replies) + reply
                self._replies.clear()


_MESSAGES = ([b"message"], [b"pmessage"], [b"smessage"], [b"invalidate"])


def _name(words: list[bytes]) -> str:
    return words[0].decode(errors="replace").upper()


def _key(words: list[bytes]) -> str:
    name, upper = _name(words), [word[:8].upper() for word in words]
    place = upper.index(b"STREAMS") + 1 if name.startswith("XREAD") and b"STREAMS" in upper else 1
    if name.removesuffix("_RO") in _SCRIPTS:
        place = 3 if words[2:3] != [b"0"] else len(words)
    return cut_short(plain(words[place].decode(errors="replace")), 80) if place < len(words) else ""


def _timeout(words: list[bytes]) -> float | None:
    """Of a blocking command, in seconds, with 0 for none. None for any other command."""
    name = _name(words)
    with suppress(ValueError, IndexError):
        if name in _TIMEOUT_PLACES:
            return float(words[_TIMEOUT_PLACES[name]])
        if name.startswith("XREAD"):
            return float(words[[word.upper() for word in words].index(b"BLOCK") + 1]) / 1000
    return None
