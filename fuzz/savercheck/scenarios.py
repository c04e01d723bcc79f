"""The scenarios of each level, likeliest first. A source hears how each of them went."""

import random
from collections.abc import Generator, Sequence
from dataclasses import replace
from itertools import permutations, product
from typing import TypeAlias, get_args

from thawline.fuzz.savercheck import fixed_scenarios
from thawline.fuzz.savercheck.player import Record, SaverRun
from thawline.models.gates import Gate
from thawline.models.store import ops
from thawline.models.store.scenario import PREVIOUS, Ask, Kill, Release, SaverTraits, Step
from thawline.strategies.seeding import endless, examples
from thawline.strategies.store import Arena, arenas, long_threads, serial_steps, tangles

Steps: TypeAlias = tuple[Step, ...]
Source: TypeAlias = Generator[Steps, SaverRun, None]

_LOOKS: Sequence[ops.Op] = (ops.Get(), ops.List())
_TANGLES_PER_ARENA = 30
_HOLDS_MAX = 7
# The held call, the one that runs meanwhile, and the worker of that one. The held call's is A.
_EVERYDAY = (
    ("put_writes", "put_writes", "B"),
    ("put", "put", "B"),
    ("get_tuple", "put", "A"),
    ("get_tuple", "delete_thread", "B"),
    ("delete_thread", "get_tuple", "B"),
    ("list", "put", "B"),
    ("put", "put_writes", "B"),
    ("put", "put", "A"),
    ("put_writes", "put_writes", "A"),
    ("get_tuple", "put_writes", "A"),
    ("list", "delete_thread", "B"),
)
_PAIRS_PER_TANGLE = 4
# Each is just past a size that people like for a page, a batch or a default limit.
_LONG_THREADS = (27, 130, 1030)


def store(traits: SaverTraits, seed: int) -> Source:
    for tour in () if traits.shallow else fixed_scenarios.tours():
        yield tuple(step if traits.shared else replace(step, worker="A") for step in tour)
    lengths = list(_LONG_THREADS[: 1 if traits.shallow else None])
    for number, steps in enumerate(endless(serial_steps(traits), seed)):
        yield steps
        if lengths and number >= min(lengths[0] // 16, 60):
            yield examples(long_threads(traits, lengths.pop(0)), seed, 1)[0]


def concurrency(traits: SaverTraits, seed: int) -> Source:
    """Each pair of calls, with the first held at each of its gates, and now and then a tangle."""
    chance = random.Random(seed)
    tangled = endless(tangles(traits, crashes=False), seed)
    lengths = [12, 130] * (traits.shared and not traits.shallow)
    for arena in endless(arenas(traits), seed, batch=2):
        gates: dict[ops.Op, Sequence[Gate]] = {}
        for number, (first, second, rival) in enumerate(_pairs(arena, traits, chance)):
            if first not in gates:
                gates[first] = _record((yield (*arena.prelude, Ask(first))), arena.prelude).gates
            yield from _race(arena, first, second, rival, gates[first], chance)
            if number % _PAIRS_PER_TANGLE == 0 and number > 20:
                yield next(tangled)
            if lengths and number >= min(lengths[0] // 4, 24):
                yield _slow_list(examples(long_threads(traits, lengths.pop(0)), seed, 1)[0])


def _record(run: SaverRun, prelude: Steps) -> Record:
    """Of the step after the prelude, or of the last call if the run broke off before it."""
    return next((one for one in run.records if one.step == len(prelude)), run.records[-1])


def _pairs(
    arena: Arena, traits: SaverTraits, chance: random.Random
) -> list[tuple[ops.Op, ops.Op, str]]:
    """The pairs that graphs make all day come first, whatever the seed."""
    calls = list(enumerate(arena.calls))
    ranked = [
        (max(i, j) + 3 * (rival == "A") + 3 * chance.random(), first, second, rival)
        for (i, first), (j, second), rival in product(calls, calls, "AB"[: 1 + traits.shared])
        if rival == "A" or isinstance(first, ops.Write) or isinstance(second, ops.Write)
    ]
    pairs = [pair[1:] for pair in sorted(ranked, key=lambda pair: pair[0])]
    leaders: dict[tuple[str, str, str], tuple[ops.Op, ops.Op, str]] = {}
    for first, second in permutations(arena.calls, 2):
        for rival in "AB"[: 1 + traits.shared]:
            leaders.setdefault((first.do, second.do, rival), (first, second, rival))
    return list(dict.fromkeys([leaders[kinds] for kinds in _EVERYDAY if kinds in leaders] + pairs))


def _race(
    arena: Arena,
    first: ops.Op,
    second: ops.Op,
    rival: str,
    gates: Sequence[Gate],
    chance: random.Random,
) -> Source:
    is_locked_out = False
    for at in _holds(gates, chance):
        kind = gates[at - 1].kind
        # Another process can tell nothing from a call that has sent all of its statements or none.
        sent = sum(gate.is_statement for gate in gates[: at - 1])
        if rival != "A" and (
            not sent or not any(g.is_statement or g.kind == "chunk" for g in gates[at - 1 :])
        ):
            continue
        if kind == "reply" or (is_locked_out and kind != "lock"):
            continue
        reads: list[Step] = [Ask(ops.Get(), worker) for worker in {"A": "A", "B": "AB"}[rival]]
        prelude = (*arena.prelude, *chance.choice([reads, []]), Ask(first, at=at))
        look = [Ask(chance.choice(_LOOKS), rival)] * isinstance(second, ops.Write)
        run = yield (*prelude, Ask(second, rival), *look)
        record = _record(run, prelude)
        is_locked_out = rival == "A" and record.waited


def _holds(gates: Sequence[Gate], chance: random.Random) -> list[int]:
    numbers = list(range(1, len(gates) + 1))
    if len(numbers) <= _HOLDS_MAX:
        return numbers
    return [*numbers[:3], *sorted(chance.sample(numbers[3:-3], 2)), *numbers[-3:]]


def _slow_list(thread: Steps) -> Steps:
    """A long history is listed while another process adds to it."""
    tip = max(s.op.id for s in thread if isinstance(s, Ask) and isinstance(s.op, ops.Put))
    steps: list[Step] = [*thread, Ask(ops.List(ns=""), at=2)]
    for at in (4, 9, 30, 70):
        steps += [Ask(ops.Put(tip + 10, tip), "B"), Release(at)]
        tip += 10
    return tuple(steps)


def crashes(traits: SaverTraits, seed: int, can_cut: bool) -> Source:
    """Kills each write at each gate, and after its reply. Then it cuts connections instead."""
    chance = random.Random(seed)
    tangled = endless(tangles(traits, crashes=True), seed)
    for arena in endless(arenas(traits), seed, batch=2):
        writes = [op for op in arena.calls if isinstance(op, ops.Write)]
        # One of each kind comes first.
        leaders = list({op.do: op for op in reversed(writes)}.values())[::-1]
        reads = [op for op in arena.calls if isinstance(op, ops.Read)][:2]
        rounds = [("crash", [*leaders, *arena.alone]), ("partition", [*leaders, *reads] * can_cut)]
        rounds += [("crash", [op for op in writes if op not in leaders])]
        for how, calls in rounds:
            for op in calls:
                yield from _break(arena, op, how == "crash", chance)
        for _ in range(_TANGLES_PER_ARENA):
            yield next(tangled)


def _break(arena: Arena, op: ops.Op, kills: bool, chance: random.Random) -> Source:
    run = yield (*arena.prelude, Ask(op), *[Kill()] * kills)
    gates = _record(run, arena.prelude).gates
    # The caller's next try must find nothing in its way. A second deletion would only tidy up.
    again = [Ask(ops.List(), "B"), Ask(op, "B")] if isinstance(op, ops.Put | ops.PutWrites) else []
    for at in _holds(gates, chance):
        if gates[at - 1].is_statement and (at > 1 or not kills):
            yield (*arena.prelude, Ask(op, "A", at, "crash" if kills else "partition"), *again)


def upgrade(traits: SaverTraits, seed: int) -> Source:
    """The previous saver makes most of the calls, and the new one the rest."""
    states = () if traits.shallow else get_args(ops.ThreadState)
    for steps in endless(serial_steps(traits, length=45), seed):
        cut = len(steps) * 3 // 4
        before = [replace(step, worker=PREVIOUS) for step in steps[:cut] if isinstance(step, Ask)]
        before += [Ask(ops.RunGraph(state, "leave"), PREVIOUS) for state in states]
        after = [Ask(ops.RunGraph(state, "finish")) for state in states]
        yield (*before, Ask(ops.List(None)), *after, *steps[cut:])
