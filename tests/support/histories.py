"""Histories built by hand, for two small graphs: `pay` asks and then charges, `form` asks twice."""

from thawline.models.anomalies import Finding
from thawline.models.checks.facts import Facts
from thawline.models.checks.legal import LegalOutcomes
from thawline.models.graph.interpreter import GraphModel
from thawline.models.graph.spec import Channel, chain
from thawline.models.history import (
    Answered,
    Asked,
    CallEnded,
    CallStarted,
    Checkpoint,
    EffectRan,
    History,
    Saved,
    Saving,
    TaskStarted,
)
from thawline.models.reference import Effect, Question, Task


async def pay(context, state):
    if await context.ask("Pay?") != "yes":
        return {"paid": False}
    await context.perform("charge", {"amount": 5})
    return {"paid": True}


async def form(context, state):
    return {"name": await context.ask("name"), "age": await context.ask("age")}


_CHANNELS = dict.fromkeys(("order", "paid", "name", "age"), Channel.LAST_VALUE)
PAY_MODEL = GraphModel(chain(_CHANNELS, pay))
FORM_MODEL = GraphModel(chain(_CHANNELS, form))

PAY, FORM = Task(0, "pay"), Task(0, "form")
MAY_PAY = Question(PAY, 0, "Pay?")
NAME, AGE = Question(FORM, 0, "name"), Question(FORM, 1, "age")
ORDER = {"order": 1}
PAID, UNPAID = ORDER | {"paid": True}, ORDER | {"paid": False}


def invoke(call, turn=0):
    return CallStarted(call, "A", "invoke", turn, ORDER)


def resume(call, question, answer, **details):
    return CallStarted(call, "A", "resume", answers=((question, answer),), **details)


def start(call, kind="continue", **details):
    return CallStarted(call, "B", kind, **details)


def ok(call, value=ORDER, *pending):
    return CallEnded(call, "ok", value, pending)


def killed(call):
    return CallEnded(call, "unknown", error="SIGKILL")


def refused(call):
    return CallEnded(call, "refused", error="NotAccepted")


def asks(question):
    """A first call that stops at `question`."""
    return [invoke(1), TaskStarted(1, question.task), Asked(1, question), ok(1, ORDER, question)]


def receives(call, question, value):
    return [TaskStarted(call, question.task), Answered(call, question, value)]


def charges(call, amount=5, key=None):
    return [TaskStarted(call, PAY), EffectRan(call, Effect(PAY, "charge", {"amount": amount}), key)]


def approves(call, key=None):
    return [resume(call, MAY_PAY, "yes"), *charges(call, key=key), ok(call, PAID)]


def checkpoint(name, parent=None, namespace="", channels=()):
    return Checkpoint(namespace, name, parent, 0, frozenset(channels))


def saves(call, name, parent=None, **details):
    written = checkpoint(name, parent, **details)
    return [Saving(call, written), Saved(call, written)]


def history(*parts, **details):
    """Unless `stored` is given, the database holds what was acknowledged."""
    events = tuple(e for part in parts for e in (part if isinstance(part, list) else [part]))
    stored = tuple(event.checkpoint for event in events if isinstance(event, Saved))
    return History(events, **{"stored": stored} | details)


def said(check, made, reference=PAY_MODEL):
    """`anomaly: cause` for each finding of one checker, and `unknown: reason` for each doubt."""
    facts = Facts(made)
    return [
        f"{one.anomaly}: {one.cause}" if isinstance(one, Finding) else f"unknown: {one.reason}"
        for one in check(facts, LegalOutcomes(facts, reference))
    ]
