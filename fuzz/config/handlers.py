"""The user's own entry points. This module is light, since their app imports it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Handlers:
    """Your own functions round the graph, for `--handlers`. Each may be sync, async or a generator.

    A function gets those of these arguments that it names: `dsn`, `graph` and `checkpointer`;
    in a call also `thread_id`, `config` and `context`; in `invoke` also `input`; in `resume`
    also `answer` and `question`, the `Interrupt` that the caller saw.
    """

    invoke: Callable[..., Any]
    resume: Callable[..., Any]
    app: Any = None
    """An ASGI app. Its lifespan runs in each worker, and a function may take `client`, an async
    httpx client on it. A last response of 4xx is then a refusal, and one of 5xx an error."""
    proceed: Callable[..., Any] | None = None
    """Takes up a run that broke off. Without it, no continue ever races your handlers."""
    setup: Callable[..., Any] | None = None
    """Runs in each worker process before its first call, so it must be safe to repeat."""
    reset: Callable[..., Any] | None = None
    """Runs in each worker process before each run, for state outside the run's database."""
    refusals: tuple[type[BaseException], ...] = ()
    """Exceptions that mean "refused"."""
    is_refusal: Callable[[Any], bool] | None = None
    """Whether a returned value, or a generator's last one, means "refused"."""
