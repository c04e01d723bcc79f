"""What the app tried and was not allowed. It stops the command even if the app swallows it."""

import asyncio
import sys
import traceback
from types import FrameType
from typing import Any, NoReturn

from thawline.fuzz.worker.calls import gated_call
from thawline.fuzz.worker.determinism import event_loop
from thawline.fuzz.worker.gates import acts
from thawline.fuzz.worker.importing import own_frames, spec_of

last: str | None = None
"""The first one, or the last one that a call met."""
met_by_a_call = False


def refuse(attempt: str, otherwise: str, error: type[Exception] = PermissionError) -> NoReturn:
    """`otherwise` is what to do about it, other than to replace the function."""
    global last, met_by_a_call
    frames = own_frames(traceback.walk_stack(None)) or _waiting_frames()
    who, advice = "the app", otherwise
    if frames and frames[0][0].f_code.co_name == "<module>":
        who = f"importing {spec_of(frames[0][0]).rpartition(':')[0]}, line {frames[0][1]},"
    elif frames:
        function = spec_of(frames[0][0])
        advice = f"pass --effect {function} or --stub {function}, or {otherwise}"
    if tool := acts.running_tool():
        advice = f"leave the tool out with --skip {tool}, or {advice}"
    message = f"{who} tried to {attempt}, which thawline refused: {advice}"
    last = last or message
    if gated_call():
        last, met_by_a_call = message, True
    raise error(message)


def _waiting_frames() -> list[tuple[FrameType, int]]:
    """A library may do the work on a thread or task of its own, while the app's function waits."""
    stacks = [list(traceback.walk_stack(frame)) for frame in sys._current_frames().values()]
    for task in sorted((t for loop in event_loop.made for t in asyncio.all_tasks(loop)), key=hash):
        coroutine: Any = task.get_coro()
        stacks.append([])
        while frame := getattr(coroutine, "cr_frame", None):
            stacks[-1].insert(0, (frame, frame.f_lineno))
            coroutine = coroutine.cr_await
    return next(filter(None, map(own_frames, reversed(stacks))), []) if gated_call() else []
