"""Fixes that you can ship. docs/guards.md says which to choose."""

from thawline.guards._advisory_lock import AdvisoryLock
from thawline.guards._claim import Claim
from thawline.guards._fence import Fence
from thawline.guards._once import Once
from thawline.guards._questions import Resume
from thawline.guards._refusals import (
    AlreadyAnswered,
    AmbiguousEffect,
    NotAccepted,
    OutcomeUnknown,
    Refused,
    ResultUnavailable,
    UnfinishedWork,
)

__all__ = [
    "AdvisoryLock",
    "AlreadyAnswered",
    "AmbiguousEffect",
    "Claim",
    "Fence",
    "NotAccepted",
    "Once",
    "OutcomeUnknown",
    "Refused",
    "ResultUnavailable",
    "Resume",
    "UnfinishedWork",
]
