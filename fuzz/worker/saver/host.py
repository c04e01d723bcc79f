"""A worker whose calls go straight to a saver."""

import inspect
from contextlib import AsyncExitStack, ExitStack
from dataclasses import dataclass
from typing import Any

from langgraph.checkpoint import base
from langgraph.checkpoint.memory import InMemorySaver

from thawline.fuzz.config.installed import require_recent_langgraph
from thawline.fuzz.errors import UsageError
from thawline.fuzz.protocol.control import Begin, Load, SaverReady
from thawline.fuzz.protocol.saver import Replied, SaverOrder
from thawline.fuzz.worker.calls import LiveCall, reports
from thawline.fuzz.worker.coroutines import without_a_loop
from thawline.fuzz.worker.gates import locks
from thawline.fuzz.worker.host import Host
from thawline.fuzz.worker.importing import blamed_on, explain
from thawline.fuzz.worker.loading.savers import SHALLOW_CLASSES, SaverSource, overrides
from thawline.fuzz.worker.saver.client import Client, Names
from thawline.fuzz.worker.saver.tables import Tables
from thawline.models.store.history import Outcome
from thawline.models.store.ops import Leftovers, RunGraph, SetUp
from thawline.models.store.scenario import SaverTraits


@dataclass
class _Open:
    source: SaverSource
    saver: Any
    in_loop: bool


class SaverHost(Host):
    """Opens the saver, finds out what it offers, and makes each call that the driver orders."""

    def __init__(self, load: Load) -> None:
        require_recent_langgraph("testing a checkpointer")
        super().__init__(load)
        self._load = load
        self._stack, self._astack = ExitStack(), AsyncExitStack()
        self._savers: dict[bool, _Open] = {}
        self._tables: Tables | None = None
        self._owners: dict[int, Any] = {}
        # Before an upgrade, the new saver must not touch the database.
        is_upgrade = bool(load.target.app)
        if is_upgrade and not load.create_tables:
            self.ready = SaverReady()
            return
        first = self._open(previous=is_upgrade)
        # Later workers start while calls are held, so they ask nothing of the saver.
        self.ready = self._examine(first) if load.create_tables else SaverReady()

    def prepare(self, begin: Begin) -> None:
        self._owners.clear()

    def start(self, number: int, order: SaverOrder) -> None:
        op, names = order.op, Names(self.begin.thread_id)
        opened = self._open(order.previous)
        use_async = self.begin.setup.use_async
        if self._load.target.app:  # The two savers need not be of one kind.
            use_async = opened.in_loop and overrides(opened.saver, "aput")
        if isinstance(op, SetUp | Leftovers):
            use_async = opened.in_loop and isinstance(op, SetUp)
        gated = not isinstance(op, SetUp | Leftovers | RunGraph)
        call = LiveCall(number, names.run, gated)

        async def body() -> Replied:
            remarks: tuple[str, ...] = ()
            match op:
                case SetUp():
                    await _set_up(opened.saver)
                case Leftovers():
                    remarks = self._inspector().holding(names.thread(op.thread))
                case RunGraph():
                    from thawline.fuzz.worker.saver.upgrade_graph import run_graph

                    remarks = await run_graph(op, opened.saver, use_async, names.thread(op.state))
                case _:
                    client = Client(opened.saver, use_async, names, number)
                    return await client.perform(order, self._owners)
            return Replied(number, Outcome(remarks=remarks))

        def finish(replied: Replied, error: BaseException | None) -> None:
            if error is not None:
                message = explain(error).replace(names.thread(""), "")
                status: Any = "unknown" if call.disturbed else "error"
                replied = Replied(
                    number, Outcome(status, error=type(error).__name__, message=message)
                )
            reports.append(replied)

        self.launch_call(
            call, use_async, body if use_async else lambda: without_a_loop(body()), finish
        )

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
            locks.install(saver)
            self._savers[previous] = _Open(source, saver, in_loop)
        return self._savers[previous]

    def _inspector(self) -> Tables:
        self._tables = self._tables or Tables(self._load.access.direct_dsn)
        return self._tables

    def _examine(self, opened: _Open) -> SaverReady:
        saver, name = opened.saver, type(opened.saver).__name__
        with blamed_on(f"{name}.setup()"):
            setting_up = _set_up(saver)
            self.do(
                opened.in_loop, lambda: setting_up if opened.in_loop else without_a_loop(setting_up)
            )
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
        return SaverReady(
            sync=False in modes and False in opened.source.modes(),
            async_=True in modes and True in opened.source.modes(),
            libraries=self.libraries(),
            offers=SaverTraits(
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


async def _set_up(saver: Any) -> None:
    setup = getattr(saver, "setup", None)
    if setup and inspect.isawaitable(pending := setup()):
        await pending
