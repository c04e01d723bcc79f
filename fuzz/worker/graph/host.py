"""A worker whose calls drive a graph."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from thawline.fuzz.config.target import is_users
from thawline.fuzz.errors import UsageError
from thawline.fuzz.protocol.control import Begin, Drive, Load, Progress, Ready
from thawline.fuzz.protocol.graph import Order
from thawline.fuzz.worker import template
from thawline.fuzz.worker.calls import LiveCall, reports
from thawline.fuzz.worker.confinement import audit, open_files, own_sql, refusals
from thawline.fuzz.worker.confinement.firewall import Network
from thawline.fuzz.worker.gates import assignments, draining
from thawline.fuzz.worker.gates import saver as saver_gates
from thawline.fuzz.worker.gates.nodes import Watcher
from thawline.fuzz.worker.graph import call_status
from thawline.fuzz.worker.graph.assembly import Assembly, LoadedParts
from thawline.fuzz.worker.graph.read_state import read
from thawline.fuzz.worker.host import Host
from thawline.fuzz.worker.importing import blamed_on
from thawline.fuzz.worker.loading.handlers import Opaque
from thawline.fuzz.worker.loading.savers import SHALLOW_CLASSES, STOCK_CLASSES
from thawline.models.moves import Setup


class GraphHost(Host):
    """Loads the app, and turns each order of the driver into a call on its graph."""

    def __init__(self, load: Load) -> None:
        super().__init__(load)
        self._assemblies: dict[tuple[bool, str], Assembly] = {}
        self._retired: list[Assembly] = []
        self._cut: dict[tuple[bool, str], Assembly] = {}
        draining.install()
        for saver_class in (*STOCK_CLASSES, *SHALLOW_CLASSES):
            saver_gates.install(saver_class)
        target = load.target
        if is_users(target.app):
            self.has_actors = True
            self.link.network = Network(load.access, target.allow)
            if load.access.is_shared:
                self.link.check_statement = own_sql.refuse
        with self._naming_refusals():
            with (importing := template.Import()).watched():
                parts = partial(LoadedParts, target, load.access, load.reopens_saver)
                self._parts: LoadedParts = self.do(False, parts)
            if load.may_be_template and importing.is_repeatable and not self.link.has_connected:
                self.link.backends.close()
                load = template.fork_workers()
                self.link.after_fork(load.tag)
            modes = self._parts.savers.modes()
            with blamed_on(f"setting up --saver {target.saver} and --guard {target.guard}"):
                assembly = self._assembly(Setup(use_async=modes[0]), load.create_tables)
            if load.create_tables and not target.has_handlers:  # A finding may be tried behind one.
                self.do(False, self._parts.new_guarding("claim").setup)
            if is_users(target.app):
                assembly.build(Setup(use_async=modes[0]), self.do, load.create_tables)
        self.ready = Ready(
            sync=False in modes,
            async_=True in modes,
            stock_tables=self._parts.savers.is_stock,
            keeps_lineage=not isinstance(assembly.saver, SHALLOW_CLASSES),
            keeps_connections=is_users(target.app) or self._parts.keeps_saver,
            takes_request_id=self._parts.app.takes_request_id(assembly.guarding),
            traits=self._parts.app.traits(),
            libraries=self.libraries(),
        )
        self._removed_at_load = open_files.removed_files() if load.confinement else None
        self._holds_removed_file = self._locks_files = False
        if is_users(target.app):
            audit.listen(("fcntl.flock", "fcntl.lockf"), self._note_file_lock)

    def _note_file_lock(self, event: str, arguments: object) -> None:
        self._locks_files = True

    def prepare(self, begin: Begin) -> None:
        if self._removed_at_load is not None:
            self._holds_removed_file = not open_files.removed_files() <= self._removed_at_load
        self._retire_cut_assemblies()
        for assembly in self._retired:
            with suppress(Exception):  # Its connections are broken.
                self.do(assembly.use_async, assembly.close)
        self._retired.clear()
        self._cut.clear()
        assignments.watch(begin.preempts)
        assembly = self._assembly(begin.setup)
        assembly.build(begin.setup, self.do)
        self._parts.app.begin_run(assembly.graph, begin, self.do)

    def drive(self, drive: Drive) -> Progress:
        progress = super().drive(drive)
        if refusals.last:
            # A pool connects on threads of its own, and its caller merely times out.
            failed = any(
                getattr(report, "error", "") == "PoolTimeout" for report in progress.reports
            )
            if refusals.met_by_a_call or failed:
                raise UsageError(refusals.last)
        return replace(
            progress, holds_removed_file=self._holds_removed_file, locks_files=self._locks_files
        )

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
        if order.thread:
            begin = replace(begin, thread_id=begin.other_thread_id)
        self._retire_cut_assemblies()
        assembly = self._assembly(begin.setup)
        assembly.build(begin.setup, self.do)
        call = LiveCall(
            number, begin.thread_id, gated=order.kind != "read", guarding=assembly.guarding
        )

        call.other_thread_id = self.begin.thread_id if order.thread else begin.other_thread_id
        call.watcher = Watcher(call) if call.gated else None
        if order.kind == "background":
            return self.adopt_call(call)

        def body() -> Any:
            if order.kind == "read":
                return read(assembly, assembly.config(begin), order)
            return assembly.carry_out(order, begin)

        def finish(result: Any, error: BaseException | None) -> None:
            if error is not None:
                reports.append(call_status.raised(call, order, error))
            elif order.kind == "read":
                self.snapshot = result
            elif isinstance(result, Opaque) and (call.graph_runs or not call.has_run_graph):
                # The handler may have left the graph to a task or a queue.
                call.on_end = lambda: reports.append(call_status.returned(call, order, result))
            else:
                reports.append(call_status.returned(call, order, result))

        return self.launch_call(call, assembly.use_async, body, finish)

    def _retire_cut_assemblies(self) -> None:
        """Calls in flight keep the broken connections; new ones get new connections."""
        if self.link.was_cut:
            self.link.was_cut = False
            self._retired += self._assemblies.values()
            self._cut |= self._assemblies
            self._assemblies.clear()

    def _assembly(self, setup: Setup, create_tables: bool = False) -> Assembly:
        key = setup.use_async, setup.guard or self._parts.target.guard
        if key not in self._assemblies:
            assembly = Assembly(self._parts, *key, self._cut.pop(key, None))
            with blamed_on(f"--guard {setup.guard}") if setup.guard else nullcontext():
                self.do(setup.use_async, lambda: assembly.open(create_tables))
            self._assemblies[key] = assembly
        return self._assemblies[key]
