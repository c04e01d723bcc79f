"""The Hypothesis state machine: what callers and the world may do to a thread, and what must hold.

After each move, the run so far is made on real workers, finished and judged.
"""

from collections.abc import Callable
from typing import Any

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from thawline.fuzz.search.sources.example import Example, pick
from thawline.models.anomalies import ANOMALIES, Anomaly

_OF_THE_LEDGER: tuple[Anomaly, ...] = ("duplicate-effect", "lost-effect", "unapproved-effect")
_OF_THE_LINEAGE: tuple[Anomaly, ...] = ("forked-lineage", "lost-write", "broken-lineage")


class Diverged(Exception):
    """A run departed from the model."""


# Hypothesis tells failures apart by class, and so never shrinks one anomaly into another.
_FAILURES = {anomaly: type(anomaly, (Diverged,), {}) for anomaly in ANOMALIES}


def _open_if(move: str) -> Callable[[Callable[..., None]], Any]:
    """The precondition: such a move applies (see `needs` in `models/view.py`), and is promising."""
    is_open = precondition(lambda machine: move in machine.example.options)
    return lambda method: is_open(rule(data=st.data())(method))


class ThreadMachine(RuleBasedStateMachine):
    """Callers and faults round one thread. A rule of a fault is open only if that is allowed."""

    def __init__(self, example: Example) -> None:
        super().__init__()
        self.example = example

    @initialize(data=st.data())
    def begin(self, data: st.DataObject) -> None:
        """One caller has made some calls, one after another. The last is still running."""
        self.example.begin(data)

    @_open_if("invoke")
    def invoke(self, data: st.DataObject) -> None:
        """A caller sends an input: the next one, or one that left nothing behind."""
        self._make("invoke", data)

    @_open_if("resume")
    def resume(self, data: st.DataObject) -> None:
        """A caller answers questions that were shown, and that no finished call has answered."""
        self._make("resume", data)

    @_open_if("continue")
    def proceed(self, data: st.DataObject) -> None:
        """A caller sends `invoke(None)` to a thread that is not finished."""
        self._make("continue", data)

    @_open_if("freeze")
    def freeze(self, data: st.DataObject) -> None:
        """The running call is held at a gate, so that another can overtake it."""
        self._make("freeze", data)

    @_open_if("thaw")
    def thaw(self, data: st.DataObject) -> None:
        """A held call goes on."""
        self._make("thaw", data)

    @_open_if("delay")
    def delay(self, data: st.DataObject) -> None:
        """One operation of the running call waits while the rest of that call goes on."""
        self._make("delay", data)

    @_open_if("other-thread")
    def other_thread(self, data: st.DataObject) -> None:
        """`other-thread`: the next call on a second thread runs."""
        self._make("other-thread", data)

    @_open_if("resend")
    def resend(self, data: st.DataObject) -> None:
        """`retry`: an earlier resume, or an input that nothing has followed, comes again."""
        self._make("resend", data)

    @_open_if("crash")
    def crash(self, data: st.DataObject) -> None:
        """`crash`: the worker of the running call is killed at a gate."""
        self._make("crash", data)

    @_open_if("fail-before")
    def fail_before_saving(self, data: st.DataObject) -> None:
        """`saver-error`: a saver call raises, and does nothing."""
        self._make("fail-before", data)

    @_open_if("fail-after")
    def fail_after_saving(self, data: st.DataObject) -> None:
        """`saver-error`: a write takes effect, and then raises."""
        self._make("fail-after", data)

    @_open_if("expire")
    def expire(self, data: st.DataObject) -> None:
        """`lease-expiry`: an hour passes while a call is in flight."""
        self._make("expire", data)

    @_open_if("skew")
    def skew(self, data: st.DataObject) -> None:
        """`clock-skew`: a worker's clock is set off, while the thread has work to come."""
        self._make("skew", data)

    @_open_if("partition")
    def partition(self, data: st.DataObject) -> None:
        """`partition`: a worker is cut from the database, and its call is held."""
        self._make("partition", data)

    @_open_if("heal")
    def heal(self, data: st.DataObject) -> None:
        """`partition`: a worker that was cut off reaches the database again."""
        self._make("heal", data)

    @_open_if("drop")
    def drop(self, data: st.DataObject) -> None:
        """`partition`: a worker's connections are dropped while they are idle."""
        self._make("drop", data)

    @_open_if("fail")
    def fail(self, data: st.DataObject) -> None:
        """`effect-error`: an effect or a model call raises."""
        self._make("fail", data)

    @_open_if("lose-reply")
    def lose_reply(self, data: st.DataObject) -> None:
        """`effect-error`: a request takes effect, and its reply is lost."""
        self._make("lose-reply", data)

    @_open_if("stall")
    def stall(self, data: st.DataObject) -> None:
        """`slow`: an effect, a model call or a request does not answer, while timers run."""
        self._make("stall", data)

    @_open_if("cancel")
    def cancel(self, data: st.DataObject) -> None:
        """`cancel`: the task of an async call is cancelled."""
        self._make("cancel", data)

    @_open_if("disconnect")
    def disconnect(self, data: st.DataObject) -> None:
        """`cancel`: an AnyIO scope round an async call is cancelled, as when its client goes."""
        self._make("disconnect", data)

    @_open_if("drain")
    def drain(self, data: st.DataObject) -> None:
        """`drain`: the graphs of a worker are asked to stop after their present step."""
        self._make("drain", data)

    @_open_if("rewind")
    def rewind(self, data: st.DataObject) -> None:
        """`edit`: a run begins from an earlier checkpoint that has work left."""
        self._make("rewind", data)

    @_open_if("update")
    def update(self, data: st.DataObject) -> None:
        """`edit`: `update_state`, at the tip or at such a checkpoint."""
        self._make("update", data)

    @_open_if("delete")
    def delete(self, data: st.DataObject) -> None:
        """`edit`: a thread that has had a call is deleted."""
        self._make("delete", data)

    @_open_if("preempt")
    def preempt(self, data: st.DataObject) -> None:
        """`preempt`: a thread stops before an assignment, while the rest of its call goes on."""
        self._make("preempt", data)

    @_open_if("suspend")
    def suspend(self, data: st.DataObject) -> None:
        """`preempt`: a call is held before an assignment."""
        self._make("suspend", data)

    @precondition(lambda machine: not machine.example.options)
    @rule()
    def rest(self) -> None:
        """Nothing is left to try here, and Hypothesis wants some rule to be open."""

    @invariant()
    def ledger(self) -> None:
        """Each effect ran as often as the accepted calls lead to, in some serial order."""
        self._require(self.example.anomaly not in _OF_THE_LEDGER)

    @invariant()
    def lineage(self) -> None:
        """The checkpoints are one unbroken line, and the tip descends from all that was saved."""
        self._require(self.example.anomaly not in _OF_THE_LINEAGE)

    @invariant()
    def results(self) -> None:
        """Answers reach their questions, callers get what that order gives, and the thread ends."""
        self._require(self.example.anomaly in (None, *_OF_THE_LEDGER, *_OF_THE_LINEAGE))

    def _make(self, move: str, data: st.DataObject) -> None:
        self.example.make(pick(data, self.example.options[move]))

    def _require(self, holds: bool) -> None:
        if not holds and self.example.anomaly:
            raise _FAILURES[self.example.anomaly]
