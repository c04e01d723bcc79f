"""What each disturbance in `models/faults.py` does inside the worker, while the call is held."""

from collections.abc import Callable

from thawline.fuzz.worker import stalls
from thawline.fuzz.worker.calls import Hold, InjectedError, LiveCall, LostReply, in_flight
from thawline.fuzz.worker.determinism.baton import BATON
from thawline.fuzz.worker.gates import draining
from thawline.fuzz.worker.gates.connections import Link


def _nothing(call: LiveCall, hold: Hold, link: Link) -> None:
    """The driver does it all: it leaves the call where it is, or kills the worker."""


def _delay(call: LiveCall, hold: Hold, link: Link) -> None:
    hold.delayed = True


def _fail_before(call: LiveCall, hold: Hold, link: Link) -> None:
    hold.error_before = InjectedError(f"thawline made `{hold.gate.label}` fail")


def _fail_after(call: LiveCall, hold: Hold, link: Link) -> None:
    hold.error_after = InjectedError(f"thawline made `{hold.gate.label}` fail after it took effect")


def _lose_reply(call: LiveCall, hold: Hold, link: Link) -> None:
    hold.error_after = LostReply(f"thawline lost the reply to `{hold.gate.label}`")


def _partition(call: LiveCall, hold: Hold, link: Link) -> None:
    link.cut()


def _drop(call: LiveCall, hold: Hold, link: Link) -> None:
    link.cut()
    link.connected = True


def _cancel(call: LiveCall, hold: Hold, link: Link) -> None:
    _deliver(call, call.cancel)


def _disconnect(call: LiveCall, hold: Hold, link: Link) -> None:
    _deliver(call, call.cancel_scope)


def _deliver(call: LiveCall, cancel: Callable[[], object] | None) -> None:
    assert cancel is not None
    call.disturbed = True
    cancel()
    BATON.run(lambda: False)


def _stall(call: LiveCall, hold: Hold, link: Link) -> None:
    stalls.begin(call, hold)


def _drain(call: LiveCall, hold: Hold, link: Link) -> None:
    for one in in_flight.values():
        draining.drain(one)


ACTIONS: dict[str, Callable[[LiveCall, Hold, Link], None]] = {
    "freeze": _nothing,
    "delay": _delay,
    "crash": _nothing,
    "fail-before": _fail_before,
    "fail-after": _fail_after,
    "partition": _partition,
    "fail": _fail_before,
    "lose-reply": _lose_reply,
    "cancel": _cancel,
    "disconnect": _disconnect,
    "drop": _drop,
    "stall": _stall,
    "drain": _drain,
    "preempt": _delay,
    "suspend": _nothing,
}
