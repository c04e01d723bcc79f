"""The app as a worker holds it."""

import importlib
from typing import Any

from langchain_core.runnables import RunnableConfig

from thawline.fuzz.config.installed import require_langgraph_for
from thawline.fuzz.config.target import GENERATED, Target
from thawline.fuzz.protocol.control import AppTraits, Begin
from thawline.fuzz.worker.guard_adapters.base import Guarding, Request, Saver
from thawline.fuzz.worker.loading.graph_source import Do
from thawline.models.apps.catalog import APPS
from thawline.models.moves import Setup

Ledger = tuple[tuple[str, object], ...]
"""The name and arguments of each effect."""


class LoadedApp:
    """What an app does unless it says otherwise."""

    def build(self, saver: Saver, store: Any, setup: Setup, do: Do, is_first: bool) -> Any:
        """`is_first` in the one worker whose rows every run starts from."""
        raise NotImplementedError

    def open_store(self, create_tables: bool) -> Any:
        return None

    def attach(self, graph: Any, saver: Saver, store: Any) -> None:
        """Make sure that a graph built earlier is on this saver."""

    def begin_run(self, graph: Any, begin: Begin, do: Do) -> None:
        """Forget what the last run left in this process."""

    def traits(self) -> AppTraits:
        return AppTraits()

    def takes_request_id(self, guarding: Guarding) -> bool:
        return guarding.takes_request_id

    def config(self, thread_id: str, pinned: Any) -> RunnableConfig:
        return {"configurable": {**(pinned or {}), "thread_id": thread_id}}

    def options(self, thread_id: str) -> dict[str, Any]:
        return {}

    def call(self, graph: Any, guarding: Guarding, request: Request, use_async: bool) -> Any:
        return guarding.acall(graph, request) if use_async else guarding.call(graph, request)

    async def violations(
        self, ledger: Ledger, state: Any, on_loop: bool
    ) -> tuple[tuple[str, str], ...]:
        """The user's invariants that do not hold, each with how it failed."""
        return ()


class BuiltIn(LoadedApp):
    """One of the apps in `fuzz/apps/`."""

    def __init__(self, target: Target) -> None:
        require_langgraph_for(target.app)
        generated = target.app == GENERATED
        module = "thawline.fuzz.apps.generated" if generated else APPS[target.app].module
        self._build = importlib.import_module(module).build

    def build(self, saver: Saver, store: Any, setup: Setup, do: Do, is_first: bool) -> Any:
        program = () if setup.program is None else (setup.program,)
        return self._build(saver, setup.use_async, *program)
