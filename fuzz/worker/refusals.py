"""What the app tried and was not allowed. It stops the command even if the app swallows it."""

import traceback
from typing import NoReturn

from thawline.fuzz.targets.importing import own_frames, spec_of
from thawline.fuzz.worker.calls import gated_call

last: str | None = None
"""The first one, or the last one that a call met."""
met_by_a_call = False


def refuse(attempt: str, otherwise: str, error: type[Exception] = PermissionError) -> NoReturn:
    """`otherwise` is what to do about it, other than to replace the function."""
    global last, met_by_a_call
    frames = own_frames(traceback.walk_stack(None))
    who, advice = "the app", otherwise
    if frames and frames[0][0].f_code.co_name == "<module>":
        who = f"importing {spec_of(frames[0][0]).rpartition(':')[0]}, line {frames[0][1]},"
    elif frames:
        function = spec_of(frames[0][0])
        advice = f"pass --effect {function} or --stub {function}, or {otherwise}"
    message = f"{who} tried to {attempt}, which thawline refused: {advice}"
    last = last or message
    if gated_call():
        last, met_by_a_call = message, True
    raise error(message)
