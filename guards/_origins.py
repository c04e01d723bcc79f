"""What each key was first given for, so that another action in the same place cannot get it.

A key is a position in a turn. An edit, another answer or another list of `Send`s can put another
action there. None of these enters the key, since each may as well leave the action as it was.
"""

import json
from dataclasses import dataclass, field

from thawline.guards._database import Database
from thawline.guards._fingerprints import digest

_RECORD = """
    INSERT INTO thawline_origins AS first (thread_id, turn, subject, origin)
    VALUES (%(thread_id)s, %(turn)s, %(subject)s, %(origin)s::jsonb)
    ON CONFLICT (thread_id, turn, subject) DO UPDATE SET origin = first.origin
    RETURNING origin
"""
_TURNS_OF_INPUT = """
    SELECT DISTINCT turn FROM thawline_origins
    WHERE thread_id = %(thread_id)s AND origin ->> 'input' = %(input)s
"""


@dataclass(frozen=True)
class Origin:
    """It holds only hashes and checkpoint ids."""

    branch: list[str | None]
    """The checkpoint that each task started from, or None in a graph that saves none."""
    siblings: str | None = None
    input: str | None = None
    edits: list[str] = field(default_factory=list)
    route: str | None = None
    earlier_answers: list[str | None] = field(default_factory=list)
    own_answers: list[list[str]] = field(default_factory=list)
    """For each task. A rerun has more of them, once the task has asked again."""
    tools: str | None = None

    def difference(self, first: "Origin") -> str | None:
        """Why this may be another action than `first`, if it may."""
        if self.edits != first.edits:
            return "the turn has keyed it before, and the state has been edited since"
        if self.input and first.input and self.input != first.input:
            return "its request id has keyed it before, for another input"
        other_answer = "the turn has keyed it before, after another answer"
        for own, firsts in zip(self.own_answers, first.own_answers, strict=False):
            if any(left != right for left, right in zip(own, firsts, strict=False)):
                return other_answer
        if self.branch == first.branch and None not in self.branch:
            return None
        if self.siblings != first.siblings:
            return "the turn has keyed it before, in another list of Sends or tool calls"
        if self.tools != first.tools:
            return "the turn has keyed it before, in a tool call with other arguments"
        # Answers that choose between routes to one node are no part of what that node does.
        if self.route == first.route and self.earlier_answers != first.earlier_answers:
            return other_answer
        return None


class Origins:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def first(self, thread_id: str, turn: str, subject: str, origin: Origin) -> Origin:
        """The origin that is on record for `subject`. If there is none, this one becomes it."""
        [(stored,)] = await self._database.query(
            _RECORD,
            thread_id=thread_id,
            turn=turn,
            subject=digest(subject),
            origin=json.dumps(vars(origin)),
        )
        return Origin(**{name: stored[name] for name in vars(origin) if name in stored})

    async def turns_of(self, thread_id: str, input_hash: str) -> set[str]:
        """The turns that began with this input and have keyed an effect."""
        rows = await self._database.query(_TURNS_OF_INPUT, thread_id=thread_id, input=input_hash)
        return {turn for (turn,) in rows}
