"""The load test's app: an approval and a payment, and a ledger that outlives Postgres."""

import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict
from uuid import uuid4

from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

from thawline.guards import Once, Resume

_PAYMENT_SECONDS = 0.01


class State(TypedDict):
    order: str


@dataclass(frozen=True)
class Ledger:
    path: Path

    def note(self, event: str, subject: str, detail: str = "-") -> None:
        with self.path.open("a") as file:  # One short append, which other processes cannot split.
            file.write(f"{event} {subject} {detail}\n")

    def read(self, event: str) -> dict[str, list[str]]:
        """By subject, the details of each such event."""
        found = defaultdict(list)
        for line in self.path.read_text().split("\n")[:-1]:
            kind, subject, detail = line.split()
            if kind == event:
                found[subject].append(detail)
        return found


class Unguarded:
    """The control: the part of `Once`'s interface that the load test uses, and no protection."""

    def __init__(self, pool: Any, **options: Any) -> None:
        pass

    def wrap(self, saver: Any) -> Any:
        return saver

    def key(self, name: str) -> str:
        return uuid4().hex

    def stream(self, graph: Any, given: Any, config: Any, request_id: str | None = None) -> Any:
        return graph.stream(_plain(given), config)

    def astream(self, graph: Any, given: Any, config: Any, request_id: str | None = None) -> Any:
        return graph.astream(_plain(given), config)


def _plain(given: Any) -> Any:
    if isinstance(given, Resume):
        return Command(resume={question.id: answer for question, answer in given.answers})
    return given


GUARDS: dict[str, Any] = {"once": Once, "none": Unguarded}


def build(guard: Any, saver: Any, ledger: Ledger) -> Any:
    def ask(state: State) -> None:
        interrupt(f"Pay {state['order']}?")
        ledger.note("approved", state["order"])

    def pay(state: State) -> None:
        ledger.note("sent", state["order"], guard.key("pay"))
        time.sleep(_PAYMENT_SECONDS)

    builder = StateGraph(State).add_sequence([ask, pay]).add_edge(START, "ask")
    return builder.compile(guard.wrap(saver))
