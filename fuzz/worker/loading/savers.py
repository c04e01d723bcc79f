"""Opens the saver that `--saver` names. Runs in a worker."""

import inspect
import warnings
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any

import psycopg
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.postgres.shallow import AsyncShallowPostgresSaver, ShallowPostgresSaver
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool, ConnectionPool

from thawline.fuzz.errors import UsageError
from thawline.fuzz.protocol.control import Access
from thawline.fuzz.worker.guard_adapters.base import Saver
from thawline.fuzz.worker.importing import blamed_on, import_object
from thawline.fuzz.worker.loading.shared_memory_saver import JournalledSaver
from thawline.guards import Fence, Once

STOCK_CLASSES = (PostgresSaver, AsyncPostgresSaver)
SHALLOW_CLASSES = (ShallowPostgresSaver, AsyncShallowPostgresSaver)

_POOL_SIZE = 8


def connect_options(access: Access) -> dict[str, Any]:
    # PgBouncer hands each transaction a different session, where no statement is prepared.
    threshold = None if access.pooled else 0
    return {"autocommit": True, "prepare_threshold": threshold, "row_factory": dict_row}


def overrides(saver: object, method: str) -> bool:
    own = getattr(saver, method, None)
    inherited = getattr(BaseCheckpointSaver, method, None)
    return own is not None and getattr(own, "__func__", own) is not inherited


class SaverSource:
    """Opens one kind of saver, for sync or async calls."""

    def __init__(self, name: str, access: Access, unwrap: bool = False) -> None:
        """With `unwrap`, a saver that comes inside a fence is taken out of it."""
        self.guard = "none"
        """The name of that fence."""
        self._name = name
        self._access = access
        self._unwrap = unwrap
        self._factory = import_object(name) if ":" in name else None
        self._unused: list[Any] = []
        warnings.filterwarnings("ignore", "(Async)?ShallowPostgresSaver", DeprecationWarning)
        if self._factory is None:
            both = (False,) if name == "sqlite" else (False, True)
            self._modes = (True,) if "async" in name else both
        elif callable(self._factory) or self._is_registered():
            with blamed_on(f"--saver {name}"):
                self._modes = (self._needs_loop(),)
        else:
            raise UsageError(f"--saver {name} is not a function that makes a saver")

    @property
    def is_stock(self) -> bool:
        """Whether the driver can read its tables without its help."""
        return self._factory is None and "postgres" in self._name and "shallow" not in self._name

    @property
    def skipped(self) -> frozenset[str]:
        """The methods that its registration for the conformance suite leaves out."""
        return frozenset(getattr(self._factory, "skip_capabilities", ()))

    def modes(self) -> tuple[bool, ...]:
        """The values of `use_async` that it can serve."""
        return self._modes

    def open(self, stack: ExitStack) -> Saver:
        if self._factory is not None:
            with blamed_on(f"--saver {self._name}"):
                return self._checked(_entered(stack, self._make()))
        if self._name == "memory":
            return JournalledSaver(Path(self._access.folder, "memory"))
        if self._name == "sqlite":
            saver: Saver = stack.enter_context(self._sqlite("", "SqliteSaver"))
            return saver
        options = connect_options(self._access)
        source: Any
        if "pool" in self._name:
            source = stack.enter_context(
                ConnectionPool(self._access.dsn, kwargs=options, min_size=_POOL_SIZE, open=False)
            )
            source.wait()
        else:
            source = psycopg.connect(self._access.dsn, **options)
            stack.callback(source.close)
        return (SHALLOW_CLASSES if "shallow" in self._name else STOCK_CLASSES)[0](source)

    async def aopen(self, stack: AsyncExitStack) -> Saver:
        if self._factory is not None:
            with blamed_on(f"--saver {self._name}"):
                return self._checked(await self._amake(stack))
        if self._name == "memory":
            return JournalledSaver(Path(self._access.folder, "memory"))
        if self._name == "sqlite-async":
            saver: Saver = await stack.enter_async_context(self._sqlite(".aio", "AsyncSqliteSaver"))
            return saver
        options = connect_options(self._access)
        source: Any
        if "pool" in self._name:
            pool: Any = AsyncConnectionPool(
                self._access.dsn, kwargs=options, min_size=_POOL_SIZE, open=False, num_workers=1
            )
            source = await stack.enter_async_context(pool)
            await source.wait()
        else:
            source = await psycopg.AsyncConnection.connect(self._access.dsn, **options)
            stack.push_async_callback(source.close)
        return (SHALLOW_CLASSES if "shallow" in self._name else STOCK_CLASSES)[1](source)

    def _sqlite(self, submodule: str, name: str) -> Any:
        try:
            saver_class = import_object(f"langgraph.checkpoint.sqlite{submodule}:{name}")
        except UsageError:
            raise UsageError(f"--saver {self._name} needs langgraph-checkpoint-sqlite") from None
        return saver_class.from_conn_string(str(Path(self._access.folder, "checkpoints.sqlite")))

    def _is_registered(self) -> bool:
        """With `checkpointer_test` of langgraph-checkpoint-conformance."""
        return hasattr(self._factory, "create") and hasattr(self._factory, "enter_lifespan")

    def _needs_loop(self) -> bool:
        """A plain function may make an async saver, so only its result can tell."""
        if self._is_registered():
            return True
        try:
            made = self._make()
        except RuntimeError as error:
            if "event loop" in str(error):
                return True
            raise
        self._unused.append(made)
        if isinstance(made, BaseCheckpointSaver):
            return overrides(made, "aget_tuple") and not overrides(made, "get_tuple")
        return inspect.isawaitable(made) or hasattr(made, "__aenter__")

    def _make(self) -> Any:
        if self._unused:
            return self._unused.pop()
        factory: Any = self._factory
        if inspect.isgeneratorfunction(factory):
            factory = contextmanager(factory)
        elif inspect.isasyncgenfunction(factory):
            factory = asynccontextmanager(factory)
        parameters = inspect.signature(factory).parameters.values()
        takes_dsn = any(p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD) for p in parameters)
        return factory(self._access.dsn) if takes_dsn else factory()

    async def _amake(self, stack: AsyncExitStack) -> Any:
        if self._is_registered():
            return await _from_registration(stack, self._factory, self._access.folder)
        made = self._make()
        if inspect.isawaitable(made):
            made = await made
        if not isinstance(made, BaseCheckpointSaver) and hasattr(made, "__aenter__"):
            return await stack.enter_async_context(made)
        return _entered(stack, made)

    def _checked(self, made: Any) -> Saver:
        if isinstance(fence := getattr(made, "guard", None), Fence):
            self.guard = "once" if isinstance(fence, Once) else "fence"
            if not self._unwrap:
                raise UsageError(
                    f"--saver {self._name} is fenced, so its calls need --guard {self.guard}"
                )
            made = made.inner
        if not isinstance(made, BaseCheckpointSaver):
            raise UsageError(f"--saver {self._name} gave a {type(made).__name__}, not a saver")
        return made


def _entered(stack: ExitStack | AsyncExitStack, made: Any) -> Any:
    if isinstance(made, BaseCheckpointSaver) or not hasattr(made, "__enter__"):
        return made
    return stack.enter_context(made)


async def _from_registration(stack: AsyncExitStack, registered: Any, folder: str) -> Any:
    """A lifespan may create or empty the database, so later workers do without it if they can."""
    entered = Path(folder, "lifespan")
    if entered.exists():
        try:
            return await stack.enter_async_context(registered.create())
        except Exception:
            pass
    entered.touch()
    await stack.enter_async_context(registered.enter_lifespan())
    return await stack.enter_async_context(registered.create())
