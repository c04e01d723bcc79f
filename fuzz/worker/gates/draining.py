"""A graceful shutdown: each run of a graph is asked to stop after its present step."""

from functools import wraps
from typing import Any

import langgraph.runtime

from thawline.fuzz.worker.calls import LiveCall, gated_call


def install() -> None:
    """LangGraph makes a `RunControl` for each run, so this reaches inside handlers too."""
    if (kind := getattr(langgraph.runtime, "RunControl", None)) is None:
        return
    init = kind.__init__

    @wraps(init)
    def noting(control: Any, *args: Any, **kwargs: Any) -> None:
        init(control, *args, **kwargs)
        if call := gated_call():
            call.controls.append(control)
            if call.is_draining:
                control.request_drain()

    kind.__init__ = noting


def drain(call: LiveCall) -> None:
    call.is_draining = True
    for control in call.controls:
        control.request_drain()
