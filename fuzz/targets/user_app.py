"""The user's app as a worker holds it: imported unmodified, with its doors to the world shut."""

import copy
import os
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any
from urllib.parse import quote, urlencode

import psycopg
from langchain_core.runnables import RunnableConfig
from langgraph.store.memory import InMemoryStore
from langgraph.store.postgres import PostgresStore
from psycopg.conninfo import conninfo_to_dict

from thawline.fuzz.errors import UsageError
from thawline.fuzz.targets import chat_models, handling, substitutes, tools
from thawline.fuzz.targets.graph_source import Do, GraphSource, has_async_parts, resolve
from thawline.fuzz.targets.importing import blamed_on, explain, import_object
from thawline.fuzz.targets.savers import connect_options
from thawline.fuzz.targets.secrets import find_secrets
from thawline.fuzz.targets.subject import Subject
from thawline.fuzz.targets.target import Target
from thawline.fuzz.worker import world
from thawline.fuzz.worker.guarding import Guarding, Request, Saver
from thawline.fuzz.worker.protocol import Access, Traits
from thawline.models.moves import Setup
from thawline.models.reference import Effect

_STORE_ITEMS_MAX = 10_000


class UserApp(Subject):
    def __init__(self, target: Target, access: Access) -> None:
        self._target = target
        self._access = access
        self._url = as_url(access.dsn)
        self._prefers_async = False
        os.environ.update({k: v.replace("{dsn}", self._url) for k, v in target.env.items()})
        spec = resolve(target.app)
        chat_models.install(target.replies)
        tools.install(target.read_only)
        for stub in target.stubs:
            substitutes.stub(stub)
        self._effects = dict(map(substitutes.declare_effect, target.effects))
        self._note_keys()
        self._source = GraphSource(spec)
        self._handlers = handling.load_handlers(target.handlers) if target.handlers else None
        self._invariants = {spec: import_object(spec) for spec in target.invariants}
        for name, invariant in self._invariants.items():
            handling.check_parameters(invariant, ("ledger", "state"), f"--invariant {name}")
        self._context = target.context
        if target.context_from:
            context = import_object(target.context_from)
            with blamed_on(f"--context {target.context_from}"):
                self._context = context() if callable(context) else context
        self._config = _as_config(target.config)

    def _note_keys(self) -> None:
        for text in self._target.effect_keys:
            effect, equals, argument = text.partition("=")
            known = self._effects.get(effect)
            if not equals or (known and argument not in known.parameters):
                raise UsageError(f"--effect-key {text} should name an effect and its argument")
            world.surroundings.key_arguments[effect] = argument

    def open_store(self, stack: ExitStack, create_tables: bool) -> Any:
        connection: Any = psycopg.connect(self._access.dsn, **connect_options(self._access))
        stack.callback(connection.close)
        store = PostgresStore(connection)  # Its async methods run the sync ones on a thread.
        if create_tables:
            store.setup()
        return store

    def build(self, saver: Saver, store: Any, setup: Setup, do: Do, is_first: bool) -> Any:
        graph = self._source.make(saver, store, self.config("thawline", None), do)
        if is_first and isinstance(graph.store, InMemoryStore):
            items = graph.store.search((), limit=_STORE_ITEMS_MAX)
            do(False, lambda: [store.put(item.namespace, item.key, item.value) for item in items])
        self.attach(graph, saver, store)
        self._prefers_async = has_async_parts(graph)
        self._run_hook("setup", graph, setup, do)
        return graph

    def attach(self, graph: Any, saver: Saver, store: Any) -> None:
        # In place, since the app's handlers may hold this very object.
        graph.checkpointer, graph.store = saver, store

    def reset(self, graph: Any, setup: Setup, do: Do) -> None:
        if graph.cache is not None:
            graph.cache.clear()
        self._run_hook("reset", graph, setup, do)

    def _run_hook(self, role: str, graph: Any, setup: Setup, do: Do) -> None:
        hook: Callable[..., Any] | None = getattr(self._handlers, role, None)
        if hook is not None:
            on_loop = handling.is_async(hook)
            run = handling.arun if on_loop else handling.run
            with blamed_on(f"the {role} handler, which runs in every worker,"):
                do(on_loop, lambda: run(hook, self._offered(graph)))

    def _offered(self, graph: Any) -> dict[str, Any]:
        return {"dsn": self._url, "graph": graph, "checkpointer": graph.checkpointer}

    def traits(self) -> Traits:
        handlers = self._handlers
        return Traits(
            prefers_async=self._prefers_async
            or bool(handlers and handling.is_async(handlers.invoke)),
            takes_one_answer=handlers is not None,
            may_continue=handlers is None or handlers.proceed is not None,
            declared_effects=tuple(self._effects),
            has_invariants=bool(self._invariants),
            resets=bool(handlers and handlers.reset),
            secrets=find_secrets(self._target, self._context, {"dsn": self._url, **os.environ}),
        )

    def config(self, thread_id: str, pinned: Any) -> RunnableConfig:
        config: Any = copy.deepcopy(self._config)
        config["configurable"] |= super().config(thread_id, pinned)["configurable"]
        return config  # type: ignore[no-any-return]

    def options(self) -> dict[str, Any]:
        return {} if self._context is None else {"context": self._context}

    def call(self, graph: Any, guarding: Guarding, request: Request, use_async: bool) -> Any:
        # A run from an earlier checkpoint is an operator's doing, which no handler offers.
        if self._handlers and "checkpoint_id" not in request.config["configurable"]:
            handled = handling.Handling(self._handlers, self._offered(graph))
            if handled.serves(request):
                return handled.acall(request) if use_async else handled.call(request)
        graph = handling.Streaming(graph) if self._target.stream else graph
        return super().call(graph, guarding, request, use_async)

    def violations(self, ledger: tuple[Effect, ...], state: Any) -> tuple[tuple[str, str], ...]:
        entries = [{"name": effect.name, "arguments": effect.arguments} for effect in ledger]
        broken = []
        for spec, invariant in self._invariants.items():
            name = spec.rpartition(":")[2]
            try:
                if handling.call_by_name(invariant, {"ledger": entries, "state": state}) is False:
                    broken.append((name, "it returned False"))
            except Exception as error:
                broken.append((name, f"it raised {type(error).__name__}: {explain(error)}"))
        return tuple(broken)


def _as_config(given: Any) -> dict[str, Any]:
    """A key that is not one of LangChain's own belongs in `configurable`, as it does there."""
    if given is None:
        return {"configurable": {}}
    if not isinstance(given, dict) or not isinstance(given.get("configurable", {}), dict):
        raise UsageError('--config must be an object, such as {"configurable": {"user": "u1"}}')
    own = {key: value for key, value in given.items() if key in RunnableConfig.__annotations__}
    loose = {key: value for key, value in given.items() if key not in own}
    return own | {"configurable": loose | given.get("configurable", {})}


def as_url(dsn: str) -> str:
    """The form that SQLAlchemy and asyncpg read as well as psycopg does."""
    parts = {key: str(value) for key, value in conninfo_to_dict(dsn).items() if value}
    who = ":".join(quote(parts.pop(key), safe="") for key in ("user", "password") if key in parts)
    database = quote(parts.pop("dbname", ""), safe="")
    return f"postgresql://{who}{'@' * bool(who)}/{database}?{urlencode(parts, quote_via=quote)}"
