"""A worker whose calls drive a graph."""

from contextlib import suppress
from typing import Any

from thawline.fuzz.targets.importing import blamed_on
from thawline.fuzz.targets.savers import SHALLOW_CLASSES, STOCK_CLASSES
from thawline.fuzz.worker import endings, saver_gates, world
from thawline.fuzz.worker.calls import Call, reports
from thawline.fuzz.worker.graph_gates import Watcher, watcher
from thawline.fuzz.worker.host import Host
from thawline.fuzz.worker.protocol import Begin, Load, Order, Ready
from thawline.fuzz.worker.reading import read
from thawline.fuzz.worker.rig import Parts, Rig


class GraphHost(Host):
    def __init__(self, load: Load) -> None:
        super().__init__(load)
        self._rigs: dict[bool, Rig] = {}
        self._retired: list[Rig] = []
        for saver_class in (*STOCK_CLASSES, *SHALLOW_CLASSES):
            saver_gates.install(saver_class)
        self._parts: Parts = self.do(False, lambda: Parts(load.target, load.access))
        modes = self._parts.savers.modes()
        with blamed_on(f"setting up --saver {load.target.saver} and --guard {load.target.guard}"):
            rig = self._rig(modes[0], load.create_tables)
        self.ready = Ready(
            sync=False in modes,
            async_=True in modes,
            stock_tables=self._parts.savers.is_stock,
            keeps_lineage=not isinstance(rig.saver, SHALLOW_CLASSES),
            libraries=self.libraries(),
        )

    def prepare(self, begin: Begin) -> None:
        self._retire_cut_rigs()
        for rig in self._retired:
            with suppress(Exception):  # Its connections are broken.
                self.do(rig.use_async, rig.close)
        self._retired.clear()
        self._rig(begin.setup.use_async).build(begin.setup)

    def start(self, number: int, order: Order) -> None:
        begin = self.begin
        self._retire_cut_rigs()
        rig = self._rig(begin.setup.use_async)
        rig.build(begin.setup)
        call = Call(number, begin.thread_id, gated=order.kind != "read")

        def body() -> Any:
            if order.kind == "read":
                return read(rig, rig.config(begin), order)
            watcher.set(Watcher(call))
            world.guarding.set(rig.guarding)
            return rig.carry_out(order, begin)

        def finish(result: Any, error: BaseException | None) -> None:
            if error is not None:
                reports.append(endings.raised(call, order, error))
            elif order.kind == "read":
                self.snapshot = result
            else:
                reports.append(endings.returned(call, order, result))

        self.launch_call(call, rig.use_async, body, finish)

    def _retire_cut_rigs(self) -> None:
        """Calls in flight keep the broken connections; new ones get new connections."""
        if self.link.was_cut:
            self.link.was_cut = False
            self._retired += self._rigs.values()
            self._rigs.clear()

    def _rig(self, use_async: bool, create_tables: bool = False) -> Rig:
        if use_async not in self._rigs:
            rig = Rig(self._parts, use_async)
            self.do(use_async, lambda: rig.open(create_tables))
            self._rigs[use_async] = rig
        return self._rigs[use_async]
