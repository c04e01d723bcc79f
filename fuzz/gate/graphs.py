"""The level `graphs`: generated programs on the saver, with LangGraph's own bugs set aside."""

import random
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain

from thawline.fuzz.cases.case import Case
from thawline.fuzz.cases.recording import record_case
from thawline.fuzz.driver.lab import Lab, Stopped
from thawline.fuzz.gate.docket import Docket
from thawline.fuzz.gate.events import Brief
from thawline.fuzz.gate.levels import endless
from thawline.fuzz.search.explorer import Explorer, Verdict
from thawline.fuzz.search.plan import Plan
from thawline.fuzz.search.polish import Polisher, size
from thawline.fuzz.targets.target import GENERATED, Target
from thawline.models.anomalies import Signature
from thawline.models.graph.program_json import to_json
from thawline.models.moves import DURABILITIES, Schedule, Setup, Skew
from thawline.models.store.scenario import Traits
from thawline.strategies.moves import WORKERS, Options, setups
from thawline.strategies.programs import programs

_SUSPECTS_MAX = 10
_EDITS_PER_PROGRAM = 2
# Some of LangGraph's bugs depend on the order of task ids, which come from the clock.
_CLOCKS = (1, 2, 3, 4)


class _Explorer(Explorer):
    """Keeps to one worker for a saver that two cannot share."""

    workers: Sequence[str] = WORKERS

    def options(self, verdict: Verdict) -> Options:
        options = {
            name: [move for move in moves if getattr(move, "worker", "A") in self.workers]
            for name, moves in super().options(verdict).items()
            if name != "skew"
        }
        return {name: moves for name, moves in options.items() if moves}


@dataclass(frozen=True)
class _Suspect:
    signature: Signature
    verdict: Verdict


class Graphs:
    def __init__(
        self, lab: Lab, brief: Brief, docket: Docket, traits: Traits, modes: Sequence[bool]
    ) -> None:
        self.runs = 0
        self.tried = 0
        """The schedules that were tried on the saver itself."""
        self.set_aside = 0
        """Failing runs that another saver fails too, or that only some task ids fail."""
        self.unjudged = 0
        self.schedules: set[bytes] = set()
        self._lab = lab
        self._brief = brief
        self._docket = docket
        self._traits = traits
        self._modes = modes
        self._chance = random.Random(brief.seed)
        # The saver under test may be the installed Postgres one, so that cannot vouch for itself.
        controls = ["postgres-shallow"] if traits.shallow else ["memory", "postgres"]
        self._controls = [name for name in controls if name != brief.saver or traits.shallow]

    def search(self, cases: Sequence[Case], goes_on: Callable[[int], bool]) -> None:
        """`goes_on` is given the number of schedules that have been tried."""
        drawn = endless(
            setups(DURABILITIES, self._modes, programs().map(to_json)), self._brief.seed
        )
        old = [replace(case, use_async=self._modes[0]).schedule for case in cases]
        while goes_on(self.tried):
            suspects: list[_Suspect] = []
            with self._explorer(self._brief.saver) as explorer:
                for verdict in chain(map(explorer.visit, old), self._walk(explorer, drawn)):
                    self.tried += 1
                    fresh = (s for s in verdict.signatures if s not in self._docket.reported)
                    suspects += [_Suspect(signature, verdict) for signature in fresh][:1]
                    if len(suspects) >= _SUSPECTS_MAX or not goes_on(self.tried):
                        break
            old = []
            self._try(sorted(suspects, key=lambda suspect: size(suspect.verdict)))

    def _walk(self, explorer: Explorer, drawn: Iterator[Setup]) -> Iterator[Verdict]:
        """Each program runs undisturbed, and then with another move somewhere along the way."""
        for setup in drawn:
            yield (serial := explorer.visit(Schedule(setup)))
            for _ in range(0 if serial.signatures or not serial.ending else _EDITS_PER_PROGRAM):
                moves = serial.ending[: self._chance.randint(1, len(serial.ending))]
                options = explorer.options(explorer.visit(Schedule(setup, moves)))
                if options:
                    move = self._chance.choice(options[self._chance.choice(sorted(options))])
                    yield explorer.visit(Schedule(setup, (*moves, move)))

    def _try(self, suspects: list[_Suspect]) -> None:
        seen_at, self.unjudged = time.monotonic(), len(suspects)
        guilty = self._not_shown_by_controls(suspects)
        if guilty:
            with self._explorer(self._brief.saver) as explorer:
                guilty = [one for one in guilty if all(_under_each_clock(explorer, one))]
        self.set_aside, self.unjudged = self.set_aside + len(suspects) - len(guilty), 0
        for suspect in guilty:
            if suspect.signature not in self._docket.reported:
                self._convict(suspect, seen_at)

    def _not_shown_by_controls(self, suspects: list[_Suspect]) -> list[_Suspect]:
        for control in self._controls:
            if suspects:
                with self._explorer(control) as explorer:
                    suspects = [
                        s for s in suspects if not any(_under_each_clock(explorer, s, True))
                    ]
        return suspects

    def _convict(self, suspect: _Suspect, seen_at: float) -> None:
        """Shrinking may slip into one of LangGraph's bugs. The larger case stands if it does."""
        with self._explorer(self._brief.saver) as explorer:
            if (case := self._case(explorer, suspect)) is None:
                return
        try:
            with self._explorer(self._brief.saver) as explorer:
                polisher = Polisher(explorer, suspect.signature, suspect.verdict, [])
                polisher.polish()
                small = _Suspect(suspect.signature, polisher.best)
                shrunk = self._case(explorer, small)
            if shrunk and self._not_shown_by_controls([small]):
                case = replace(shrunk, shrunk=True)
        except Stopped:
            self._docket.add("graphs", case, seen_at)
            raise
        self._docket.add("graphs", case, seen_at)

    def _case(self, explorer: Explorer, suspect: _Suspect) -> Case | None:
        schedule = suspect.verdict.schedule
        played, findings = explorer.run(schedule)
        for finding in findings:
            if finding.signature == suspect.signature:
                case = record_case(explorer.plan, schedule.setup, played, finding)
                return replace(case, shrunk=False, seed=self._brief.seed)
        return None

    @contextmanager
    def _explorer(self, saver: str) -> Iterator[Explorer]:
        guard = "none" if saver == "memory" else self._brief.guard  # A fence needs Postgres.
        plan = Plan(
            Target(GENERATED, guard, saver),
            faults=("clock-skew",) if self._traits.shallow else ("clock-skew", "edit"),
        )
        with self._lab.engine(plan.target) as engine:
            explorer = _Explorer(self._lab, engine, plan)
            explorer.workers = WORKERS[: None if self._traits.shared else 1]
            try:
                yield explorer
            finally:
                self.runs += explorer.runs
                self.schedules |= explorer.fingerprints


def _under_each_clock(
    explorer: Explorer, suspect: _Suspect, any_anomaly: bool = False
) -> Iterator[bool]:
    schedule = suspect.verdict.schedule
    for seconds in (0, *_CLOCKS):
        skews = tuple(Skew(worker, seconds) for worker in WORKERS if seconds)
        shown = explorer.visit(Schedule(schedule.setup, (*skews, *schedule.moves))).signatures
        yield bool(shown) if any_anomaly else suspect.signature in shown
