"""A saver, a guard and a graph, put together for sync or for async calls."""

from collections.abc import Awaitable, Callable, Iterable
from contextlib import AsyncExitStack, ExitStack
from typing import Any, cast

from langchain_core.runnables import RunnableConfig

from thawline.fuzz.config.guards import GUARDS
from thawline.fuzz.config.target import Target, is_users
from thawline.fuzz.errors import UsageError
from thawline.fuzz.protocol.control import Access, Begin
from thawline.fuzz.protocol.graph import Order
from thawline.fuzz.worker.gates import saver as saver_gates
from thawline.fuzz.worker.guard_adapters.base import Guarding, Request, Saver
from thawline.fuzz.worker.importing import blamed_on, import_object
from thawline.fuzz.worker.loading.app import BuiltIn, LoadedApp
from thawline.fuzz.worker.loading.graph_source import Do
from thawline.fuzz.worker.loading.savers import SaverSource, connect_options
from thawline.fuzz.worker.loading.user_app import UserApp
from thawline.fuzz.worker.opaque import unpack
from thawline.models.moves import Setup


class LoadedParts:
    """What a worker imports once."""

    def __init__(self, target: Target, access: Access, reopens_saver: bool) -> None:
        self.target = target
        self.access = access
        self.keeps_saver = ":" in target.saver and not reopens_saver
        """The user's factory made its connections, so they are not replaced after a cut."""
        self.savers = SaverSource(target.saver, access, unwrap=target.guard != "none")
        self.app: LoadedApp = UserApp(target, access) if is_users(target.app) else BuiltIn(target)

    def new_guarding(self, guard: str) -> Guarding:
        make = import_object(GUARDS.get(guard, guard))
        with blamed_on(f"--guard {guard}"):
            guarding = make(self.access.dsn, connect_options(self.access))
        if not isinstance(guarding, Guarding):
            raise UsageError(f"--guard {guard} is not a guard")
        return guarding


class Assembly:
    """One graph with its connections. For async calls, each method gives something to await."""

    def __init__(
        self, parts: LoadedParts, use_async: bool, guard: str, cut: "Assembly | None"
    ) -> None:
        """`cut` is the one whose connections were cut. What the user made of it is kept."""
        self._cut = cut
        self.use_async = use_async
        self.guarding = parts.new_guarding(guard)
        self.saver: Saver
        """Without the guard."""
        self.graph: Any = cut.graph if cut and is_users(parts.target.app) else None
        self._earlier_savers: list[Any] = []
        self._parts = parts
        self._guarded_saver: Saver
        self._store: Any = None
        self._program: object = None
        self._stack = ExitStack()
        self._astack = AsyncExitStack()

    def open(self, create_tables: bool) -> Awaitable[None] | None:
        self._store = self._parts.app.open_store(create_tables)
        if self.use_async:
            return self._aopen(create_tables)
        self._adopt(self._kept_saver() or self._parts.savers.open(self._stack))
        if create_tables:
            self._saver_setup()()
            self.guarding.setup()
        self._guarded_saver = self.guarding.open(self.saver)
        self._stack.callback(self.guarding.close)
        return None

    async def _aopen(self, create_tables: bool) -> None:
        self._adopt(self._kept_saver() or await self._parts.savers.aopen(self._astack))
        if create_tables:
            if pending := self._saver_setup()():
                await pending
            self.guarding.setup()
        self._guarded_saver = await self.guarding.aopen(self.saver)
        self._astack.push_async_callback(self.guarding.aclose)

    def _kept_saver(self) -> Saver | None:
        return self._cut.saver if self._cut and self._parts.keeps_saver else None

    def _adopt(self, saver: Any) -> None:
        saver_gates.install(type(saver))
        self.saver = saver
        if self._cut and self.graph is not None and hasattr(saver, "conn"):
            # The app may hold on to the saver that its factory or its `setup` handler got.
            self._earlier_savers = [*self._cut._earlier_savers, self._cut.saver]
            for earlier in self._earlier_savers:
                earlier.conn = saver.conn

    def _saver_setup(self) -> Callable[[], Any]:
        return getattr(self.saver, "setup", lambda: None)

    def close(self) -> Awaitable[None] | None:
        self._stack.close()
        return self._astack.aclose() if self.use_async else None

    def build(self, setup: Setup, do: Do, is_first: bool = False) -> None:
        app = self._parts.app
        if self.graph is None or setup.program != self._program:
            self.graph = app.build(self._guarded_saver, self._store, setup, do, is_first)
            self._program = setup.program
        app.attach(self.graph, self._guarded_saver, self._store)

    async def violations(
        self, ledger: Iterable[tuple[str, str]], state: Any
    ) -> tuple[tuple[str, str], ...]:
        entries = tuple((name, unpack(arguments)) for name, arguments in ledger)
        return await self._parts.app.violations(entries, state, self.use_async)

    def config(self, begin: Begin, pinned: Any = None) -> RunnableConfig:
        return self._parts.app.config(begin.thread_id, pinned)

    def carry_out(self, order: Order, begin: Begin) -> Any:
        config, prefix = self.config(begin, order.pinned), "a" if self.use_async else ""
        if order.kind == "update":
            return getattr(self.guarding, f"{prefix}update")(self.graph, config, order.input)
        if order.kind == "delete":
            return getattr(self._guarded_saver, f"{prefix}delete_thread")(begin.thread_id)
        request = Request(
            kind=cast(Any, order.kind),
            config=config,
            options={
                "durability": begin.setup.durability,
                **self._parts.app.options(begin.thread_id),
            },
            input=order.input,
            answers=tuple((unpack(shown.original), value) for shown, value in order.answers),
            by_id=order.by_id,
            request_id=order.request_id,
        )
        return self._parts.app.call(self.graph, self.guarding, request, self.use_async)
