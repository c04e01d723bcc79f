"""The user's app as a worker holds it: imported unmodified, and kept from the outside world."""

import copy
import inspect
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import psycopg
from langchain_core.runnables import RunnableConfig
from langgraph.store.memory import InMemoryStore
from psycopg.conninfo import conninfo_to_dict

from thawline.fuzz.config.target import Target
from thawline.fuzz.errors import UsageError
from thawline.fuzz.postgres.server import NO_OWN_DATABASE
from thawline.fuzz.protocol.control import Access, AppTraits, Begin
from thawline.fuzz.sandbox.addresses import POSTGRES_HOST
from thawline.fuzz.worker.gates import acts, effects, http, http_clients, tools
from thawline.fuzz.worker.guard_adapters.base import Guarding, Request, Saver
from thawline.fuzz.worker.importing import blamed_on, explain, import_object
from thawline.fuzz.worker.loading import chat_models, node_cache, substitutes
from thawline.fuzz.worker.loading import handlers as handling
from thawline.fuzz.worker.loading.annotations import context_for, inputs_for
from thawline.fuzz.worker.loading.app import Ledger, LoadedApp
from thawline.fuzz.worker.loading.environment import Environment
from thawline.fuzz.worker.loading.graph_source import (
    Do,
    GraphSource,
    has_async_parts,
    parts_of,
    resolve,
)
from thawline.fuzz.worker.loading.savers import connect_options
from thawline.fuzz.worker.loading.server_api import handlers_for
from thawline.fuzz.worker.loading.service import Service
from thawline.fuzz.worker.loading.store import RunStore
from thawline.models.moves import Setup
from thawline.models.values import Json

_STORE_ITEMS_MAX = 10_000


class UserApp(LoadedApp):
    """Imports the user's code with its effects replaced, and builds its graph for each run."""

    def __init__(self, target: Target, access: Access) -> None:
        self._target = target
        self._access = access
        self._url = as_url(access.dsn)
        self._store = RunStore(lambda: psycopg.connect(access.dsn, **connect_options(access)))
        self._prefers_async = self._is_set_up = False
        self._inputs: tuple[Json, dict[str, Json]] = None, {}
        self._inferred_context: Json = None
        self._parts: dict[str, tuple[str, ...]] = {}
        self._config = as_config(target.config, RunnableConfig.__annotations__)
        self._environment = Environment(target, self._url)
        spec, variables = resolve(target.app)
        chat_models.install(target.replies)
        tools.install(target.read_only)
        http.configure(target)
        http_clients.install()
        acts.install(bool(target.allow))
        node_cache.install(Path(access.folder, "cache"))
        effects.settings.has_invariants = bool(target.invariants)
        with self._environment.loading(variables):
            self._effects = substitutes.install(target.effects, target.stubs)
            self._note_keys()
            self._source = GraphSource(spec)
            self._handlers = handling.load_handlers(target.handlers) if target.handlers else None
            if target.server:
                file, _, name = target.app.rpartition(":")
                graph_id = name if file.endswith(".json") else None
                self._handlers = handlers_for(import_object(target.server), graph_id)
            app = self._handlers and self._handlers.app
            self._service = Service(app) if app else None
            if access.is_shared:
                self._check_it_gets_no_dsn()
            self._invariants = {spec: import_object(spec) for spec in target.invariants}
            for name, invariant in self._invariants.items():
                handling.check_parameters(
                    invariant, ("ledger", "state", "store"), f"--invariant {name}"
                )
            if target.context_from:
                context = import_object(target.context_from)
                with blamed_on(f"--context {target.context_from}"):
                    self._environment.context = context() if callable(context) else context

    def _check_it_gets_no_dsn(self) -> None:
        """Another driver, or a child process, would send its SQL unseen."""
        functions = filter(None, (getattr(self._handlers, role, None) for role in handling.ROLES))
        if any("dsn" in inspect.signature(function).parameters for function in functions):
            raise UsageError(f"a handler takes `dsn`, so {NO_OWN_DATABASE}")

    def _note_keys(self) -> None:
        for text in self._target.effect_keys:
            effect, equals, argument = text.partition("=")
            known = [one.signature.parameters for one in self._effects if one.name == effect]
            if not equals or (known and not any(argument in names for names in known)):
                raise UsageError(f"--effect-key {text} should name an effect and its argument")
            effects.settings.key_arguments[effect] = argument

    def open_store(self, create_tables: bool) -> Any:
        self._store.disconnect()  # This may follow a cut.
        if create_tables:
            self._store.setup()
        return self._store

    def build(self, saver: Saver, store: Any, setup: Setup, do: Do, is_first: bool) -> Any:
        graph = self._source.make(saver, store, self.config("thawline", None), do)
        if is_first and isinstance(graph.store, InMemoryStore):
            items = graph.store.search((), limit=_STORE_ITEMS_MAX)
            do(False, lambda: [store.put(item.namespace, item.key, item.value) for item in items])
        self.attach(graph, saver, store)
        self._prefers_async, self._parts = has_async_parts(graph), dict(parts_of(graph))
        if is_first and not self._target.inputs:
            self._inputs = inputs_for(graph)
        if self._environment.context is None and not self._target.context_from:
            self._environment.context = self._inferred_context = context_for(graph)
        if self._service:
            with blamed_on("the app's lifespan, which runs in every worker,"):
                do(True, self._service.start)
        # Sync and async calls each have a graph and a saver, which a hook may have to hear of.
        hook = self._handlers and self._handlers.setup
        takes_graph = hook and {"graph", "checkpointer"} & inspect.signature(hook).parameters.keys()
        if takes_graph or not self._is_set_up:
            self._run_hook("setup", graph, setup, do)
        self._is_set_up = True
        return graph

    def attach(self, graph: Any, saver: Saver, store: Any) -> None:
        # In place, since the app's handlers may hold this very object.
        graph.checkpointer, graph.store = saver, store

    def begin_run(self, graph: Any, begin: Begin, do: Do) -> None:
        chat_models.begin_run(begin)
        if not begin.replaces_crashed:
            node_cache.clear()
            self._run_hook("reset", graph, begin.setup, do)

    def _run_hook(self, role: str, graph: Any, setup: Setup, do: Do) -> None:
        hook: Callable[..., Any] | None = getattr(self._handlers, role, None)
        if hook is not None:
            on_loop = handling.is_async(hook) or "client" in inspect.signature(hook).parameters
            run = handling.arun if on_loop else handling.run
            with blamed_on(f"the {role} handler, which runs in every worker,"):
                do(on_loop, lambda: run(hook, self._offered(graph)))

    def _offered(self, graph: Any) -> dict[str, Any]:
        offered = {"graph": graph, "checkpointer": graph.checkpointer}
        offered |= {"client": self._service.client} if self._service else {}
        return offered if self._access.is_shared else offered | {"dsn": self._url}

    def traits(self) -> AppTraits:
        handlers = self._handlers
        return AppTraits(
            prefers_async=self._prefers_async
            or bool(handlers and (handlers.app or handling.is_async(handlers.invoke))),
            takes_one_answer=handlers is not None,
            may_continue=handlers is None or handlers.proceed is not None,
            declared_effects=tuple((one.name, one.spec) for one in self._effects),
            invariants=tuple(spec.rpartition(":")[2] for spec in self._invariants),
            nodes=tuple(self._parts),
            tools=tuple(tool for names in self._parts.values() for tool in names),
            resets=bool(handlers and handlers.reset),
            input=self._inputs[0],
            further_inputs=self._inputs[1],
            context=self._inferred_context,
            is_service=self._service is not None,
        )

    def takes_request_id(self, guarding: Guarding) -> bool:
        if self._handlers:
            return "request_id" in inspect.signature(self._handlers.invoke).parameters
        return guarding.takes_request_id

    def config(self, thread_id: str, pinned: Any) -> RunnableConfig:
        config: Any = _for_thread(copy.deepcopy(self._config), thread_id)
        config["configurable"] |= super().config(thread_id, pinned)["configurable"]
        return config  # type: ignore[no-any-return]

    def options(self, thread_id: str) -> dict[str, Any]:
        context = _for_thread(self._environment.context, thread_id)
        return {} if context is None else {"context": context}

    def call(self, graph: Any, guarding: Guarding, request: Request, use_async: bool) -> Any:
        # A run from an earlier checkpoint is an operator's doing, which no handler offers.
        if self._handlers and "checkpoint_id" not in request.config["configurable"]:
            handled = handling.Handling(self._handlers, self._offered(graph))
            if handled.serves(request):
                return handled.acall(request) if use_async else handled.call(request)
        graph = handling.Streaming(graph) if self._target.stream else graph
        return super().call(graph, guarding, request, use_async)

    async def violations(
        self, ledger: Ledger, state: Any, on_loop: bool
    ) -> tuple[tuple[str, str], ...]:
        entries = [{"name": name, "arguments": arguments} for name, arguments in ledger]
        broken = []
        for spec, invariant in self._invariants.items():
            name = spec.rpartition(":")[2]
            try:
                offered = {"ledger": entries, "state": state, "store": self._store}
                if on_loop and handling.is_async(invariant):
                    holds = await handling.arun(invariant, offered)
                else:
                    holds = handling.run(invariant, offered)
                if holds is False:
                    broken.append((name, "it returned False"))
            except Exception as error:
                broken.append((name, f"it raised {type(error).__name__}: {explain(error)}"))
        return tuple(broken)


def _for_thread(value: Any, thread_id: str) -> Any:
    if type(value) is dict:
        return {key: _for_thread(item, thread_id) for key, item in value.items()}
    if type(value) is list:
        return [_for_thread(item, thread_id) for item in value]
    return value.replace("{thread_id}", thread_id) if type(value) is str else value


def as_config(given: Any, own_keys: Collection[str]) -> dict[str, Any]:
    """A key that is not one of LangChain's own belongs in `configurable`, as it does there."""
    if given is None:
        return {"configurable": {}}
    if not isinstance(given, dict) or not isinstance(given.get("configurable", {}), dict):
        raise UsageError('--config must be an object, such as {"configurable": {"user": "u1"}}')
    own = {key: value for key, value in given.items() if key in own_keys}
    loose = {key: value for key, value in given.items() if key not in own}
    return own | {"configurable": loose | given.get("configurable", {})}


def as_url(dsn: str) -> str:
    """The form that every driver reads, bare or under SQLAlchemy."""
    parts = {key: str(value) for key, value in conninfo_to_dict(dsn).items() if value}
    who = ":".join(quote(parts[key], safe="") for key in ("user", "password") if key in parts)
    host, query = parts.get("hostaddr") or parts["host"], {}
    if host.startswith("/"):  # libpq prefers the query's, so a child process gets there too.
        host, query = POSTGRES_HOST, {"host": host}
    place = f"{f'[{host}]' if ':' in host else host}:{parts.get('port', 5432)}"
    url = f"postgresql://{who}{'@' * bool(who)}{place}/{quote(parts.get('dbname', ''), safe='')}"
    return url + f"?{urlencode(query, quote_via=quote)}" * bool(query)
