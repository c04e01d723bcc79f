"""Findings of generated programs, with signatures that hold from one program to the next."""

import re
from dataclasses import replace

from thawline.models.anomalies import Finding

_PATH = re.compile(r"(?:\w+/)*\b(?:(node|task|subgraph)\d+|(main))\b")
_WRONG_UNDISTURBED = re.compile(r"a wrong (result|read)(: .*)?")
_CONSEQUENCES = ("unapproved-effect", "lost-effect", "stuck-thread")
_CALL_KINDS = ("invoke", "resume", "continue")


def without_names(findings: list[Finding]) -> list[Finding]:
    """Names are numbers in reading order, so they change as a program shrinks."""
    if any(map(_derails, findings)):
        findings = [finding for finding in findings if finding.anomaly not in _CONSEQUENCES]
    nameless = [
        replace(finding, subject=_subject(finding.subject), cause=_kinds(finding.cause))
        for finding in findings
    ]
    return list({finding.signature: finding for finding in reversed(nameless)}.values())[::-1]


def _derails(finding: Finding) -> bool:
    """After this, the run is no longer the model's, and what else goes wrong follows from it."""
    return finding.anomaly == "misrouted-answer" or bool(
        _WRONG_UNDISTURBED.fullmatch(finding.cause)
    )


def _subject(subject: str) -> str:
    """Which call meets a bug depends only on what stands before it in the program."""
    return "call" if subject in _CALL_KINDS else _kinds(subject)


def _kinds(text: str) -> str:
    return _PATH.sub(lambda path: path[1] or path[2], text)
