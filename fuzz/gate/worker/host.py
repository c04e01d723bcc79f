"""A worker whose calls go straight to a saver."""

import inspect
from collections.abc import Coroutine
from contextlib import AsyncExitStack, ExitStack
from dataclasses import dataclass, field
from typing import Any, cast

from langgraph.checkpoint import base
from langgraph.checkpoint.memory import InMemorySaver

from thawline.fuzz.errors import UsageError
from thawline.fuzz.gate.wire import Opened, Replied, Request
from thawline.fuzz.gate.worker import lock_gates, sqlite_gates
from thawline.fuzz.gate.worker.client import Client, Names
from thawline.fuzz.gate.worker.tables import Tables
from thawline.fuzz.targets.importing import blamed_on, explain
from thawline.fuzz.targets.savers import SHALLOW_CLASSES, SaverSource, overrides
from thawline.fuzz.worker.calls import Call, Hold, reports
from thawline.fuzz.worker.host import Host
from thawline.fuzz.worker.protocol import Begin, Drive, Load, Progress
from thawline.models.moves import Gate, GateKind
from thawline.models.store.history import Outcome
from thawline.models.store.ops import Leftovers, RunGraph, SetUp
from thawline.models.store.scenario import Traits


@dataclass(eq=False)
class _CountingCall(Call):
    """Labels its gates by number, so that the driver can name one that it has never seen."""

    gates: list[Gate] = field(default_factory=list)

    def hold(self, kind: GateKind, label: str) -> Hold:
        self.gates.append(Gate(label.removeprefix("sql "), kind, contested=False))
        return super().hold(kind, str(len(self.gates)))


@dataclass
class _Open:
    source: SaverSource
    saver: Any
    in_loop: bool


class StoreHost(Host):
    def __init__(self, load: Load) -> None:
        super().__init__(load)
        sqlite_gates.install()
        self._load = load
        self._stack, self._astack = ExitStack(), AsyncExitStack()
        self._savers: dict[bool, _Open] = {}
        self._tables: Tables | None = None
        self._owners: dict[int, Any] = {}
        self._counting: dict[int, _CountingCall] = {}
        # Before an upgrade, the new saver must not touch the database.
        is_upgrade = bool(load.target.app)
        if is_upgrade and not load.create_tables:
            self.ready = Opened()
            return
        first = self._open(previous=is_upgrade)
        # Later workers start while calls are held, so they ask nothing of the saver.
        self.ready = self._examine(first) if load.create_tables else Opened()

    def prepare(self, begin: Begin) -> None:
        self._owners.clear()
        self._counting.clear()

    def start(self, number: int, order: Request) -> None:
        op, names = order.op, Names(self.begin.thread_id)
        opened = self._open(order.previous)
        use_async = self.begin.setup.use_async
        if self._load.target.app:  # The two savers need not be of one kind.
            use_async = opened.in_loop and overrides(opened.saver, "aput")
        if isinstance(op, SetUp | Leftovers):
            use_async = opened.in_loop and isinstance(op, SetUp)
        gated = not isinstance(op, SetUp | Leftovers | RunGraph)
        call = self._counting[number] = _CountingCall(number, names.run, gated)

        async def body() -> Replied:
            remarks: tuple[str, ...] = ()
            match op:
                case SetUp():
                    await _set_up(opened.saver)
                case Leftovers():
                    remarks = self._inspector().holding(names.thread(op.thread))
                case RunGraph():
                    from thawline.fuzz.gate.worker.conversation import run_graph

                    remarks = await run_graph(op, opened.saver, use_async, names.thread(op.state))
                case _:
                    client = Client(opened.saver, use_async, names, number, _report)
                    return await client.perform(order, self._owners)
            return Replied(number, Outcome(remarks=remarks))

        def finish(replied: Replied, error: BaseException | None) -> None:
            if error is not None:
                message = explain(error).replace(names.thread(""), "")
                status: Any = "unknown" if call.disturbed else "error"
                replied = Replied(
                    number, Outcome(status, error=type(error).__name__, message=message)
                )
            _report(replied)

        self.launch_call(call, use_async, body if use_async else lambda: _at_once(body()), finish)

    def drive(self, drive: Drive) -> Progress:
        """Gives the gates their labels back. One that was reached, and not passed, comes last."""
        progress = super().drive(drive)
        gates = self._counting[drive.call].gates
        numbers = [gate.label for gate in progress.passed] + [drive.until or ""] * progress.reached
        return progress._replace(passed=tuple(gates[int(number) - 1] for number in numbers))

    def _open(self, previous: bool) -> _Open:
        if previous not in self._savers:
            target, access = self._load.target, self._load.access
            name = target.app if previous else target.saver
            with blamed_on(f"opening the saver {name}"):
                source = self.do(False, lambda: SaverSource(name, access, unwrap=True))
                in_loop = source.modes()[0]
                if name == "memory":  # The saver itself, not the one that workers can share.
                    saver = InMemorySaver()
                elif in_loop:
                    saver = self.do(True, lambda: source.aopen(self._astack))
                else:
                    saver = self.do(False, lambda: source.open(self._stack))
            lock_gates.install(saver)
            self._savers[previous] = _Open(source, saver, in_loop)
        return self._savers[previous]

    def _inspector(self) -> Tables:
        self._tables = self._tables or Tables(self._load.access.direct_dsn)
        return self._tables

    def _examine(self, opened: _Open) -> Opened:
        saver, name = opened.saver, type(opened.saver).__name__
        with blamed_on(f"{name}.setup()"):
            setting_up = _set_up(saver)
            self.do(opened.in_loop, lambda: setting_up if opened.in_loop else _at_once(setting_up))
        config = Names(self._load.tag).config("probe", "")
        modes = [opened.in_loop] * self._answers(saver, opened.in_loop, "get_tuple", config)
        if not (modes and opened.in_loop):  # An async saver's sync methods only wrap the others.
            other = not opened.in_loop
            modes += [other] * self._answers(saver, other, "get_tuple", config)
        if not modes:
            raise UsageError(f"{name} implements neither get_tuple nor aget_tuple")
        shallow = isinstance(saver, SHALLOW_CLASSES)
        nobody = config["configurable"]["thread_id"]
        probes: dict[str, tuple[Any, ...]] = {
            "prune": ([nobody],),
            "copy_thread": (nobody, f"{nobody}-copy"),
            "delete_for_runs": ([],),
            "delete_thread": (nobody,),
        }
        methods = {
            method
            for method, arguments in probes.items()
            if all(self._answers(saver, mode, method, *arguments) for mode in modes)
        }
        if not shallow:
            methods |= {"delete_thread", "get_delta_channel_history"}
        if True in modes and hasattr(saver, "aclaim_write_ownership"):
            methods.add("claim")
        return Opened(
            sync=False in modes and False in opened.source.modes(),
            async_=True in modes and True in opened.source.modes(),
            libraries=self.libraries(),
            offers=Traits(
                methods=frozenset(methods - opened.source.skipped),
                shallow=shallow,
                sorts_writes=hasattr(base, "writes_sort_key"),
            ),
            saver_class=f"{type(saver).__module__}.{name}",
            modes=tuple(modes),
            has_tables=self.do(False, lambda: self._inspector().exist()),
            guard=opened.source.guard,
        )

    def _answers(self, saver: Any, use_async: bool, method: str, *arguments: Any) -> bool:
        """Any error but "not implemented" is left for the search to find."""
        name = "a" * use_async + method
        try:
            if overrides(saver, name):
                self.do(use_async, lambda: getattr(saver, name)(*arguments))
        except NotImplementedError:
            return False
        except Exception:
            pass
        return overrides(saver, name)


def _report(report: object) -> None:
    cast(list[object], reports).append(report)


async def _set_up(saver: Any) -> None:
    setup = getattr(saver, "setup", None)
    if setup and inspect.isawaitable(pending := setup()):
        await pending


def _at_once(work: Coroutine[Any, Any, Any]) -> Any:
    try:
        work.send(None)
    except StopIteration as stop:
        return stop.value
    raise TypeError("a sync method waited for an event loop")
