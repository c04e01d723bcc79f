"""Rows to put back into emptied tables, under any thread id."""

from typing import NamedTuple

THREAD_SETTING = "thawline.thread"
"""Stands for a value that is just the thread id, so that one prepared statement serves all runs."""


class Refill(NamedTuple):
    statements: tuple[str, ...]
    """With a row a line."""
    thread_id: str = ""
    """Of the run that left the rows, if one did."""

    def spells_out_thread(self, statement: str) -> bool:
        return self.renamed(statement, "") != statement

    def renamed(self, text: str, thread_id: str) -> str:
        """Thread ids are all equally long, so one can replace another even in a blob."""
        if not self.thread_id:
            return text
        text = text.replace(self.thread_id, thread_id)
        return text.replace(self.thread_id.encode().hex(), thread_id.encode().hex())

    def is_like(self, other: "Refill") -> bool:
        """Where Postgres puts a row depends on what it has cleaned up, so their order may vary."""
        ours = self.renamed(";".join(self.statements), other.thread_id)
        return sorted(ours.splitlines()) == sorted(";".join(other.statements).splitlines())
