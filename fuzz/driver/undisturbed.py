"""Makes calls one after another, for a reference. A premise says what befalls them all the same."""

from dataclasses import dataclass, replace
from typing import Literal

from thawline.fuzz.driver.ending import Ending
from thawline.fuzz.driver.player import Player
from thawline.models.history import CallStarted
from thawline.models.moves import Disturb, Move, Resend, Resume, Rewind, Start, Update
from thawline.models.view import needs


@dataclass(frozen=True)
class Premise:
    faults: tuple[tuple[int, int, Disturb], ...] = ()
    """Each strikes the first call that can take it, from this turn and this many answers on."""
    other_thread: Literal["before", "after"] | None = None
    """When the second thread is run to its end."""


def progress(calls: list[CallStarted]) -> tuple[int, int]:
    """The turn of the last call, and how many of its questions have been answered by then."""
    turn = calls[-1].turn
    asked = (question for call in calls for question, _ in call.answers if call.turn == turn)
    return turn, len({(question.task, question.position) for question in asked})


async def make_calls(player: Player, moves: tuple[Move, ...], premise: Premise) -> None:
    """Leaves the thread as the calls leave it."""
    if premise.other_thread == "before":
        await _finish_other_thread(player)
    view, faults = await player.settle(), list(premise.faults)
    repeated = {move.of for move in moves if isinstance(move, Resend)}
    for given in moves:
        assert isinstance(given, Start)
        move = player.as_asked(replace(given, call=view.next_call), view)
        # A question or a checkpoint that is not there means that the graph went another way.
        may_be_gone = isinstance(move, Resume | Rewind | Update)
        if view.busy_workers or (may_be_gone and needs(move, view) is None):
            return
        await player.make(move, will_repeat=given.call in repeated)
        now = progress([sent.started for sent in player.callers.sent.values()])
        while faults and faults[0][:2] <= now:
            await player.play(faults[0][2])
            if player.applied[-1] is not faults[0][2]:
                break
            del faults[0]
        view = await player.settle()
    if premise.other_thread == "after":
        await _finish_other_thread(player)


async def _finish_other_thread(player: Player) -> None:
    assert player.other is not None
    ending = Ending(player, player.other)
    while move := ending.next_move(await player.settle()):
        await player.make(move)
