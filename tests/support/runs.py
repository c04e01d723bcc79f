"""Moves and cases that many tests share, and ways to look at a run."""

from pathlib import Path

from thawline.fuzz.cases.store import read_case
from thawline.fuzz.config.parsing import parse_faults
from thawline.models.history import CallEnded, EffectRan
from thawline.models.moves import Disturb, Invoke, Reply, Resume

ROOT = Path(__file__).parents[2]
CORPUS = ROOT / "corpus"
SUPPORT = Path(__file__).parent
APPS = SUPPORT / "apps"
ALL = parse_faults("all")
ASK = Invoke(1, "A")
DELETION = "effect delete_record in tools (step 2)"
LAST_PUT = "put (step 2)"


def answer(call, worker="A", value="yes"):
    return Resume(call, worker, (Reply("tools", "Delete record 42?", value),))


RACE = (ASK, answer(2), Disturb("freeze", DELETION), answer(3, "B"))


def corpus_case(name):
    return read_case(CORPUS / f"{name}.json")


def planted(name):
    """The `--guard` for one of the bugs in planted_bugs.py."""
    return f"{Path(__file__).with_name('planted_bugs.py')}:{name}"


def events(played, kind):
    return [event for event in played.history.events if isinstance(event, kind)]


def ending_of(played, call):
    (ended,) = [event for event in events(played, CallEnded) if event.call == call]
    return ended


def effect_calls(played):
    return [event.call for event in events(played, EffectRan)]
