"""Makes a gate of each assignment to an attribute, an item or a global, for the fault `preempt`.

Such a gate is only listed, unless a move names it. So a run without such a move keeps its order.
"""

import dis
import os
import sys
from collections.abc import Callable
from dataclasses import replace
from types import CodeType
from typing import Any

from thawline.fuzz.worker.calls import gate, gated_call
from thawline.fuzz.worker.determinism.baton import BATON
from thawline.fuzz.worker.importing import is_own_file
from thawline.fuzz.worker.places import current_namespace, task_id
from thawline.models.gates import Gate

_TOOL = 4  # No debugger, profiler or coverage tool has this number.
_RUNTIME = f"{os.sep}langgraph{os.sep}pregel{os.sep}"
_STORES = ("STORE_ATTR", "STORE_SUBSCR", "STORE_GLOBAL", "STORE_DEREF")
# These assign to what no other thread has yet.
_FRESH = ("<module>", "__init__", "__post_init__", "__new__")
_OCCURRENCES_MAX = 6

_monitoring: Any = getattr(sys, "monitoring", None)
_points: dict[CodeType, dict[int, Gate]] = {}
_is_on = False

is_wanted: Callable[[Gate], bool] = lambda point: False  # noqa: E731
"""Set by the scheduler, which lists the point if no move names it."""


def watch(is_on: bool) -> None:
    global _is_on
    if is_on == _is_on or _monitoring is None:
        return
    _is_on, events = is_on, _monitoring.events
    if _monitoring.get_tool(_TOOL) is None:
        _monitoring.use_tool_id(_TOOL, "thawline")
        _monitoring.register_callback(_TOOL, events.PY_START, _started)
        _monitoring.register_callback(_TOOL, events.INSTRUCTION, _reached)
    _monitoring.set_events(_TOOL, events.PY_START * is_on)
    for code in _points:
        _monitoring.set_local_events(_TOOL, code, events.INSTRUCTION * is_on)


def _started(code: CodeType, offset: int) -> Any:
    is_watched = _RUNTIME in code.co_filename or is_own_file(code.co_filename)
    if is_watched and code.co_name not in _FRESH and code not in _points:
        _points[code] = {
            one.offset: Gate("assignment", f"to {one.argval or 'an item'} in {code.co_qualname}")
            for one in dis.get_instructions(code)
            if one.opname in _STORES
            and (one.opname != "STORE_DEREF" or one.argval in code.co_freevars)
        }
        _monitoring.set_local_events(_TOOL, code, _monitoring.events.INSTRUCTION)
    return _monitoring.DISABLE


def _reached(code: CodeType, offset: int) -> Any:
    if (point := _points[code].get(offset)) is None:
        return _monitoring.DISABLE
    call = gated_call()
    if call is None or BATON.strand is None:
        return None
    # LangGraph's objects belong to one call. The app's may be shared with any.
    if _RUNTIME not in code.co_filename:
        point = replace(point, task=call.place_of(task_id(current_namespace()))[0])
    elif not (call.holds or BATON.others_are_ready):
        return None
    if call.arrivals[point] >= _OCCURRENCES_MAX:
        return None
    if is_wanted(call.next_at(point)):
        gate(point)
    else:
        call.arrivals[point] += 1
    return None
