"""Turns what the workers report into the history's events."""

from collections import Counter, deque

from thawline.fuzz.driver.task_names import TaskNames
from thawline.fuzz.protocol.control import Report
from thawline.fuzz.protocol.graph import (
    Acted,
    Heard,
    NeedsReply,
    Performed,
    PutSeen,
    Raised,
    RealTimeLimit,
    Returned,
    RootLoaded,
    RunBegan,
    Shown,
    Streamed,
    TaskEntered,
    TaskLeft,
    ToParent,
    WritesPut,
)
from thawline.fuzz.protocol.saver import Replied, Sent
from thawline.models.history import (
    ActedBeforeAsking,
    Answered,
    Asked,
    CallEnded,
    CallStarted,
    EffectRan,
    Event,
    HandedUp,
    Loaded,
    Outlasted,
    Passed,
    ReadBack,
    Saved,
    Saving,
    StoreUsed,
    Strayed,
    TaskEnded,
    TaskStarted,
    WentOn,
    WritesSaved,
)
from thawline.models.reference import Effect, Question, Task
from thawline.models.tools import ToolLeft, ToolsOffered
from thawline.models.values import canonical

_NO_TURN = -1

Seen = tuple[Question, Shown]
"""A question by its logical name, and as a caller holds it."""


class Recorder:
    """Builds the history of one run."""

    def __init__(self) -> None:
        self.events: list[Event] = []
        self.names = TaskNames()
        self.effects_run: tuple[set[str], set[str]] = set(), set()
        """For each thread."""
        self.threads: Counter[int] = Counter()
        self.turns: Counter[int] = Counter()
        """Both by call."""
        self.harmless_tools: set[str] = set()
        self.tool_reports: list[ToolsOffered | ToolLeft] = []
        self.saver_reports: deque[Sent | Replied] = deque()
        self.declared: set[tuple[str, str]] = set()
        self.arguments_as_given: dict[int, str] = {}
        """Of each effect, by the index of its event."""
        self._raised: list[tuple[int, Question, Shown]] = []
        self._loading: set[int] = set()
        self._last_loads: dict[int, RootLoaded] = {}
        self.needs_reply = ""
        self.real_time_limits: set[str] = set()
        self._unserved: dict[int, int] = {}
        """The turn of each invoke for which no run of the graph has begun."""

    def record(self, event: Event) -> None:
        if isinstance(event, CallStarted):
            self.threads[event.call], self.turns[event.call] = event.thread, event.turn
            edits = event.pinned is not None or event.kind == "update"
            self.names.call_started(event.call, event.turn, edits, _handler_task(event))
            if event.kind == "invoke":
                self._unserved[event.call] = event.turn
        self.events.append(event)

    def hear(self, report: Report) -> None:
        names = self.names
        match report:
            case RunBegan():
                names.run_began(report.call, report.with_input, self._turn_of(report))
                self._loading.add(report.call)
            case RootLoaded():
                self._last_loads[report.call] = report
                names.loaded(report.call, report.checkpoint, report.step)
                if report.call in self._loading:
                    self._loading.remove(report.call)
                    self.events.append(Loaded(report.call, report.checkpoint))
            case TaskEntered():
                if report.call in self._loading and report.call in self._last_loads:
                    self.hear(self._last_loads[report.call])  # A guard gave the run what it had.
                task = names.entered(report)
                if report.segment != "__start__":
                    self.events.append(TaskStarted(report.call, task, report.is_detached))
            case TaskLeft(call, namespace, error, goto):
                self.events.append(TaskEnded(call, names.name(call, namespace), error, goto))
            case ToParent(call, namespace, parts, tool):
                self.events.append(HandedUp(call, names.name(call, namespace), parts, tool))
            case WritesPut(call, namespace, saved_at, keys, routes):
                self.events.append(
                    WritesSaved(call, names.name(call, namespace), saved_at, keys, routes)
                )
            case Raised():
                task = names.name(report.call, report.namespace)
                question = Question(task, report.position, report.shown.payload)
                self._raised.append((report.call, question, report.shown))
                self.events.append(Asked(report.call, question))
            case Heard():
                task = names.name(report.call, report.namespace)
                question = Question(task, report.position, report.payload)
                self.events.append(Answered(report.call, question, report.value))
            case Performed(only_read=True) if not self._was_asked_about(report.name):
                self.harmless_tools.add(report.name)
            case Performed():
                task = names.name(report.call, report.namespace)
                effect = Effect(task, report.name, report.arguments)
                self.effects_run[self.threads[report.call]].add(effect.name)
                self.declared.add((effect.name, report.declared_as))
                self.arguments_as_given[len(self.events)] = report.as_given
                self.events.append(EffectRan(report.call, effect, report.key, report.is_retry))
            case Acted():
                task, act = names.name(report.call, report.namespace), (report.tool, report.how)
                self.events.append(ActedBeforeAsking(report.call, task, report.position, *act))
            case ToolsOffered() | ToolLeft():
                self.tool_reports.append(report)
            case PutSeen():
                checkpoint = report.checkpoint
                if not (report.is_done or checkpoint.namespace):
                    names.saving(report.call, checkpoint.id)
                saving = Saving(report.call, checkpoint, report.changed, report.source)
                self.events.append(Saved(report.call, checkpoint) if report.is_done else saving)
            case Returned(call, status, value, shown, error, message):
                pending = tuple(question for question, _ in self.identify(shown, call))
                if status != "ok":
                    self._unserved.pop(call, None)
                self.events.append(CallEnded(call, status, value, pending, error, message))
            case Passed() | WentOn() | Strayed() | ReadBack() | StoreUsed() | Outlasted():
                self.events.append(report)
            case NeedsReply():
                self.needs_reply = self.needs_reply or report.advice
            case RealTimeLimit():
                self.real_time_limits.add(report.address)
            case Streamed():
                pass
            case Sent() | Replied():
                self.saver_reports.append(report)

    def events_of(self, thread: int) -> list[Event]:
        """Those of its calls."""
        return [one for one in self.events if self.threads[getattr(one, "call", 0)] == thread]

    def _was_asked_about(self, tool: str) -> bool:
        """A tool that needs approval is an effect, whatever it was seen to do."""
        return any(tool in canonical(question.payload) for _, question, _ in self._raised)

    def _turn_of(self, began: RunBegan) -> int | None:
        """A consumer takes the oldest job, whichever call it works for."""
        if not began.with_input:
            return None
        return self._unserved.pop(
            min(self._unserved, default=0) if began.in_background else began.call, None
        )

    def identify(self, shown: tuple[Shown, ...], call: int | None = None) -> list[Seen]:
        """Name the questions that a call returned, or that a read lists."""
        if len(shown) < 2:
            return [(self._question(one, call), one) for one in shown]
        seen = {one.id + canonical(one.payload): (self._question(one, call), one) for one in shown}
        return sorted(seen.values(), key=lambda pair: (pair[0].task, pair[0].position))

    def _question(self, shown: Shown, call: int | None) -> Question:
        # The questions of one node may share an id, so the payload and recency decide too.
        candidates = [
            (raised.payload == shown.payload, asker == call, index, question)
            for index, (asker, question, raised) in enumerate(self._raised)
            if raised.id == shown.id
        ]
        if not candidates:
            return Question(Task(_NO_TURN, "unknown"), 0, shown.payload)
        return max(candidates, key=lambda candidate: candidate[:3])[3]


def _handler_task(started: CallStarted) -> str:
    """What a handler does outside the graph is one task for each thing that a caller asks."""
    if not started.answers:
        return f"the {started.kind} handler"
    question = started.answers[0][0]
    return f"the resume handler for {question.task.path}[{question.position}]"
