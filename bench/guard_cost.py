"""What each guard adds to a call, as a ratio to an unguarded call in the same run.

Usage: python bench/guard_cost.py [--rounds N] [--dsn DSN]
"""

import argparse
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypedDict

import trio
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt
from psycopg_pool import ConnectionPool

from thawline.fuzz.postgres.server import scratch_database
from thawline.guards import AdvisoryLock, Claim, Fence, Once, Resume

WARM_UP_ROUNDS = 10


class State(TypedDict):
    approved: bool


@dataclass
class Contender:
    """An approval whose nodes do no work, so that the ratio is the guard's worst case."""

    name: str
    guard: Any
    saver: Any
    effect: Callable[[], object] = lambda: None
    invoke_seconds: list[float] = field(default_factory=list)
    resume_seconds: list[float] = field(default_factory=list)

    def __post_init__(self) -> None:
        builder = StateGraph(State).add_edge(START, "ask")
        builder.add_sequence([("ask", self._ask), ("act", self._act)])
        self.graph = builder.compile(self.saver)

    def play(self, number: int) -> None:
        config = {"configurable": {"thread_id": f"{self.name}-{number}"}}
        asked = self._timed({"approved": False}, config, self.invoke_seconds)
        (question,) = asked["__interrupt__"]
        answer = Resume((question, True)) if self.guard else Command(resume={question.id: True})
        assert self._timed(answer, config, self.resume_seconds) == {"approved": True}

    def medians(self) -> list[float]:
        samples = self.invoke_seconds, self.resume_seconds
        return [statistics.median(seconds[WARM_UP_ROUNDS:]) for seconds in samples]

    def _timed(self, given: Any, config: Any, samples: list[float]) -> Any:
        started = time.perf_counter()
        if self.guard:
            result = self.guard.invoke(self.graph, given, config)
        else:
            result = self.graph.invoke(given, config)
        samples.append(time.perf_counter() - started)
        return result

    def _ask(self, state: State) -> State:
        return {"approved": interrupt("delete?")}

    def _act(self, state: State) -> None:
        self.effect()


def measure(dsn: str, rounds: int) -> list[Contender]:
    def connect() -> ConnectionPool[Any]:
        return ConnectionPool(dsn, open=False, kwargs={"autocommit": True})

    with connect() as pool, connect() as lock_pool:
        saver = PostgresSaver(pool)
        claim, fence, once = Claim(pool), Fence(pool), Once(pool)
        saver.setup()
        once.setup()
        contenders = [
            Contender("none", None, saver),
            Contender("AdvisoryLock", AdvisoryLock(lock_pool), saver),
            Contender("Claim", claim, claim.wrap(saver), lambda: claim.run("delete", lambda: None)),
            Contender("Fence", fence, fence.wrap(saver)),
            Contender("Once", once, once.wrap(saver), lambda: once.key("delete")),
        ]
        for number in range(WARM_UP_ROUNDS + rounds):
            for contender in contenders:  # In turn, so that the machine's load hits all alike.
                contender.play(number)
    return contenders


async def main(dsn: str | None, rounds: int) -> None:
    async with scratch_database(dsn) as scratch:
        contenders = await trio.to_thread.run_sync(measure, scratch.dsn, rounds)
    print("| Guard | Invoke | Resume |\n|---|---|---|")
    for contender in contenders:
        pairs = zip(contender.medians(), contenders[0].medians(), strict=True)
        cells = [f"{own / unguarded:.2f} ({own * 1000:.1f} ms)" for own, unguarded in pairs]
        print(f"| {contender.name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=200)
    parser.add_argument("--dsn", help="a server to use in place of the embedded one")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    trio.run(main, arguments.dsn, arguments.rounds)
