"""Opens the saver that `--saver` names. Runs in a worker."""

import inspect
import warnings
from contextlib import AsyncExitStack, ExitStack
from typing import Any

import psycopg
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.postgres.shallow import AsyncShallowPostgresSaver, ShallowPostgresSaver
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool, ConnectionPool

from thawline.fuzz.errors import UsageError
from thawline.fuzz.targets.importing import blamed_on, import_object
from thawline.fuzz.worker.guarding import Saver
from thawline.fuzz.worker.protocol import Access

STOCK_CLASSES = (PostgresSaver, AsyncPostgresSaver)
SHALLOW_CLASSES = (ShallowPostgresSaver, AsyncShallowPostgresSaver)

_POOL_SIZE = 8


def connect_options(access: Access) -> dict[str, Any]:
    # PgBouncer hands each transaction a different session, where no statement is prepared.
    threshold = None if access.pooled else 0
    return {"autocommit": True, "prepare_threshold": threshold, "row_factory": dict_row}


class SaverSource:
    def __init__(self, name: str, access: Access) -> None:
        self._name = name
        self._access = access
        self._factory = import_object(name) if ":" in name else None
        if self._factory is not None and not callable(self._factory):
            raise UsageError(f"--saver {name} is not a function that makes a saver")
        warnings.filterwarnings("ignore", "(Async)?ShallowPostgresSaver", DeprecationWarning)

    @property
    def is_stock(self) -> bool:
        """Whether the driver can read its tables without its help."""
        return self._factory is None and "shallow" not in self._name

    def modes(self) -> tuple[bool, ...]:
        """The values of `use_async` that it can serve. A factory's saver says so once made."""
        if self._factory is None:
            return (True,) if "async" in self._name else (False, True)
        unwrapped = inspect.unwrap(self._factory)
        is_async = inspect.iscoroutinefunction(unwrapped) or inspect.isasyncgenfunction(unwrapped)
        return (True,) if is_async else (False,)

    def open(self, stack: ExitStack) -> Saver:
        if self._factory is not None:
            with blamed_on(f"--saver {self._name}"):
                made = self._make()
                return self._checked(made if _is_saver(made) else _entered(stack, made))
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
                made = self._make()
                if inspect.isawaitable(made):
                    made = await made
                if not _is_saver(made) and hasattr(made, "__aenter__"):
                    made = await stack.enter_async_context(made)
                return self._checked(made)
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

    def _make(self) -> Any:
        assert self._factory is not None
        takes_dsn = bool(inspect.signature(self._factory).parameters)
        return self._factory(self._access.dsn) if takes_dsn else self._factory()

    def _checked(self, made: object) -> Saver:
        if not isinstance(made, BaseCheckpointSaver):
            raise UsageError(f"--saver {self._name} gave a {type(made).__name__}, not a saver")
        return made


def _is_saver(made: object) -> bool:
    return isinstance(made, BaseCheckpointSaver)


def _entered(stack: ExitStack, made: Any) -> Any:
    return stack.enter_context(made) if hasattr(made, "__enter__") else made
