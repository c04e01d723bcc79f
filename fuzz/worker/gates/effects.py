"""The outside world as an app meets it: each effect is a gate, then an entry in the ledger."""

import inspect
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, TypeVar, cast

from thawline.fuzz.protocol.graph import Performed
from thawline.fuzz.worker.calls import LiveCall, agate, gate, gated_call, reports, statements
from thawline.fuzz.worker.gates import acts
from thawline.fuzz.worker.places import current_namespace, task_id
from thawline.fuzz.worker.to_json import packed_as_given, plain
from thawline.models.gates import Gate
from thawline.models.tools import sounds_read_only

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass
class EffectSettings:
    worker_name: str = "A"
    effects_run: set[str] = field(default_factory=set)
    key_arguments: dict[str, str] = field(default_factory=dict)
    has_invariants: bool = False


settings = EffectSettings()


def worker_name() -> str:
    return settings.worker_name


def has_run(name: str) -> bool:
    """Whether the run's ledger holds an effect of this name."""
    return name in settings.effects_run


def key_argument(name: str, arguments: dict[str, Any]) -> tuple[dict[str, Any], str | None]:
    """Split off the argument that the user named as this effect's idempotency key."""
    wanted = settings.key_arguments.get(name)
    key = arguments.get(wanted) if wanted else None
    others = {argument: value for argument, value in arguments.items() if argument != wanted}
    return others, None if key is None else str(key)


_enclosing: ContextVar["Attempt | None"] = ContextVar("thawline_attempt", default=None)


class Attempt:
    """One call of an effect, from its gate to its report."""

    def __init__(
        self, call: LiveCall, name: str, arguments: Any, declared_as: str, is_tool: bool
    ) -> None:
        self.is_tool = is_tool
        self.is_handoff = False
        self.sounds_read_only = is_tool and sounds_read_only(name)
        self._key: str | None = None
        self._request_keys: list[str | None] = []
        self._declared_as = declared_as
        namespace = current_namespace()
        self._name = name
        self._effect = call.id, namespace, name, plain(arguments)
        self._as_given = packed_as_given(arguments) if settings.has_invariants else ""
        self._has_inner_effect = False
        task, step = call.place_of(task_id(namespace))
        self.gate = Gate("effect", name, resource=name, writes=True, task=task, step=step)
        if outer := _enclosing.get():
            outer._has_inner_effect = True

    @contextmanager
    def happening(self, key: str | None, is_retry: bool = False) -> Iterator[None]:
        token, self._key = _enclosing.set(self), key
        try:
            if self.is_tool:
                yield from self._counting_afterwards(key)
            else:
                self._enter_in_ledger(key, is_retry)
                yield
        finally:
            _enclosing.reset(token)

    def _counting_afterwards(self, key: str | None) -> Iterator[None]:
        """A tool counts once it is done: it may ask first, or leave the work to another effect."""
        is_done, sent = False, list[Gate]()
        token = statements.set(sent)
        with acts.watching(self._name) as watch:
            try:
                yield
                is_done = True
            except FileNotFoundError:  # The second of two deletions finds nothing left.
                is_done = watch.tried_to_remove
                raise
            finally:
                statements.reset(token)
                if is_done and not self._has_inner_effect:
                    self._count_unless_harmless(key, sent, watch)

    def _count_unless_harmless(self, key: str | None, sent: list[Gate], watch: acts.Watch) -> None:
        """A tool that used no door may have acted through one that thawline cannot see."""
        may_be_harmless = self.is_handoff or self.sounds_read_only or bool(sent)
        only_read = may_be_harmless and not (any(one.writes for one in sent) or watch.take_act())
        self._enter_in_ledger(key, only_read=only_read)

    def sends(self, key: str | None, is_retry: bool) -> None:
        """A tool counts once for each key that it sends, up to its first request without one."""
        key, earlier = self._key or key, self._request_keys
        is_again = is_retry and (key is None or key not in earlier)
        if is_again or not (key in earlier or None in earlier):
            self._enter_in_ledger(key, is_retry)
        earlier.append(key)
        self._has_inner_effect = True

    def _enter_in_ledger(
        self, key: str | None, is_retry: bool = False, only_read: bool = False
    ) -> None:
        settings.effects_run.add(self._name)
        reports.append(
            Performed(*self._effect, key, self._as_given, self._declared_as, is_retry, only_read)
        )


def running_tool() -> "Attempt | None":
    attempt = _enclosing.get()
    return attempt if attempt and attempt.is_tool else None


def perform(
    name: str,
    arguments: Any,
    body: Callable[[], Any] = lambda: None,
    key: str | None = None,
    is_tool: bool = False,
    declared_as: str = "",
) -> Any:
    """`key` is the app's own idempotency key, if it sends one."""
    call = gated_call()
    if call is None:
        return body()
    attempt = Attempt(call, name, arguments, declared_as, is_tool)

    def run(guard_key: str | None) -> Any:
        gate(attempt.gate)
        with attempt.happening(guard_key or key):
            return body()

    return call.guarding.effect(name, arguments, run)


async def aperform(
    name: str,
    arguments: Any,
    body: Callable[[], Awaitable[Any]] | None = None,
    key: str | None = None,
    is_tool: bool = False,
    declared_as: str = "",
) -> Any:
    call = gated_call()
    if call is None:
        return await body() if body else None
    attempt = Attempt(call, name, arguments, declared_as, is_tool)

    async def run(guard_key: str | None) -> Any:
        await agate(attempt.gate)
        with attempt.happening(guard_key or key):
            return await body() if body else None

    return await call.guarding.aeffect(name, arguments, run)


def effect(function: Function) -> Function:
    """Declare a function of a built-in app an effect."""
    name, bind = function.__name__, inspect.signature(function).bind

    @wraps(function)
    def gated(*args: Any, **kwargs: Any) -> Any:
        return perform(name, bind(*args, **kwargs).arguments, lambda: function(*args, **kwargs))

    @wraps(function)
    async def agated(*args: Any, **kwargs: Any) -> Any:
        arguments = bind(*args, **kwargs).arguments
        return await aperform(name, arguments, lambda: function(*args, **kwargs))

    return cast(Function, agated if inspect.iscoroutinefunction(function) else gated)
