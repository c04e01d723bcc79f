"""Fixes that you can ship. docs/guards.md says which to choose."""

from thawline.guards._advisory_lock import AdvisoryLock
from thawline.guards._claim import Claim
from thawline.guards._fence import Fence
from thawline.guards._once import Once
from thawline.guards._questions import Resume
from thawline.guards._refusals import NotAccepted, OutcomeUnknown, Refused

__all__ = [
    "AdvisoryLock",
    "Claim",
    "Fence",
    "NotAccepted",
    "Once",
    "OutcomeUnknown",
    "Refused",
    "Resume",
]
