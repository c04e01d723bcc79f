"""Gives a run's findings their signatures."""

from dataclasses import replace

from thawline.fuzz.gate.run import Record, Run
from thawline.models.anomalies import Signature
from thawline.models.store.known import KNOWN
from thawline.models.store.linearize import Breach, check
from thawline.models.store.scenario import PREVIOUS, Traits

_WHEN = "; when "
_AND = " and "


def judge(run: Run, traits: Traits) -> list[Breach]:
    """A cause ends with the disturbances before it, to tell a race from a serial bug."""
    breaches = check(run.calls(), traits) + [Breach(*stall) for stall in run.stalls]
    return [_with_circumstances(breach, run) for breach in breaches]


def _with_circumstances(breach: Breach, run: Run) -> Breach:
    finding, ended = breach.finding, run.records[breach.call].ended
    earlier = [record for record in run.records if ended is None or record.began < ended]
    told = sorted({words for record in earlier if (words := _disturbance(record))})
    if not told or finding.signature in KNOWN:
        return breach
    return Breach(replace(finding, cause=finding.cause + _WHEN + _AND.join(told)), breach.call)


def _disturbance(record: Record) -> str:
    if record.worker == PREVIOUS:
        return "the previous saver wrote first"
    if record.fault:
        return f"{record.op.do} {'is killed' if record.fault == 'crash' else 'is disconnected'}"
    return f"{record.op.do} is held" if record.was_held else ""


def clause(signature: Signature) -> Signature:
    """What is wrong, whatever led to it. Shrinking keeps this, and sheds needless circumstances."""
    return signature._replace(cause=signature.cause.partition(_WHEN)[0])


def circumstances(signature: Signature) -> frozenset[str]:
    return frozenset(filter(None, signature.cause.partition(_WHEN)[2].split(_AND)))
