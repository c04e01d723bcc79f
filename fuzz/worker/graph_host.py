"""A worker whose calls drive a graph."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from thawline.fuzz.errors import UsageError
from thawline.fuzz.targets.importing import blamed_on
from thawline.fuzz.targets.savers import SHALLOW_CLASSES, STOCK_CLASSES
from thawline.fuzz.targets.target import is_users
from thawline.fuzz.worker import endings, open_files, own_sql, refusals, saver_gates
from thawline.fuzz.worker.calls import Call, reports
from thawline.fuzz.worker.graph_gates import Watcher, watcher
from thawline.fuzz.worker.host import Host
from thawline.fuzz.worker.network import Network
from thawline.fuzz.worker.protocol import Begin, Drive, Load, Order, Progress, Ready
from thawline.fuzz.worker.reading import read
from thawline.fuzz.worker.rig import Parts, Rig
from thawline.models.moves import Setup


class GraphHost(Host):
    def __init__(self, load: Load) -> None:
        super().__init__(load)
        self._rigs: dict[bool, Rig] = {}
        self._retired: list[Rig] = []
        for saver_class in (*STOCK_CLASSES, *SHALLOW_CLASSES):
            saver_gates.install(saver_class)
        target = load.target
        if is_users(target.app):
            self.link.network = Network(load.access.dsn, target.allow)
            if load.access.is_shared:
                self.link.check_statement = own_sql.refuse
        with self._naming_refusals():
            self._parts: Parts = self.do(False, lambda: Parts(target, load.access))
            modes = self._parts.savers.modes()
            with blamed_on(f"setting up --saver {target.saver} and --guard {target.guard}"):
                rig = self._rig(modes[0], load.create_tables)
            if is_users(target.app):
                rig.build(Setup(use_async=modes[0]), self.do, load.create_tables)
        self.ready = Ready(
            sync=False in modes,
            async_=True in modes,
            stock_tables=self._parts.savers.is_stock,
            keeps_lineage=not isinstance(rig.saver, SHALLOW_CLASSES),
            batches_writes=self._parts.savers.is_stock
            and not (target.handlers or target.allow or load.access.pooled),
            traits=self._parts.app.traits(),
            libraries=self.libraries(),
        )
        self._removed_at_load = open_files.removed_files() if load.confinement else None
        self._holds_removed_file = False

    def prepare(self, begin: Begin) -> None:
        if self._removed_at_load is not None:
            self._holds_removed_file = not open_files.removed_files() <= self._removed_at_load
        self._retire_cut_rigs()
        for rig in self._retired:
            with suppress(Exception):  # Its connections are broken.
                self.do(rig.use_async, rig.close)
        self._retired.clear()
        rig = self._rig(begin.setup.use_async)
        rig.build(begin.setup, self.do)
        self._parts.app.begin_run(rig.graph, begin, self.do)

    def drive(self, drive: Drive) -> Progress:
        progress = super().drive(drive)
        if refusals.last:
            # A pool connects on threads of its own, and its caller merely times out.
            failed = any(
                getattr(report, "error", "") == "PoolTimeout" for report in progress.reports
            )
            if refusals.met_by_a_call or failed:
                raise UsageError(refusals.last)
        return progress._replace(holds_removed_file=True) if self._holds_removed_file else progress

    @contextmanager
    def _naming_refusals(self) -> Iterator[None]:
        try:
            yield
        except UsageError as error:
            if not refusals.last or refusals.last in str(error):
                raise
            raise UsageError(f"{error}; before that, {refusals.last}") from None

    def start(self, number: int, order: Order) -> None:
        begin = self.begin
        self._retire_cut_rigs()
        rig = self._rig(begin.setup.use_async)
        rig.build(begin.setup, self.do)
        call = Call(number, begin.thread_id, gated=order.kind != "read", guarding=rig.guarding)

        def body() -> Any:
            if order.kind == "read":
                return read(rig, rig.config(begin), order)
            watcher.set(Watcher(call))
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
