"""The real time that one move may take. It reports a hang, and never picks a schedule."""

from dataclasses import dataclass

USUAL_SECONDS = 10.0
_PATIENT_SECONDS = 60.0
_HASTY_SECONDS = 1.5
_MARGIN = 3


@dataclass
class HangTime:
    """Sets the limit from the slowest undisturbed move, unless the user gave one."""

    may_be_slow: bool
    """A user's app may be. A built-in one is not."""
    given: float | None = None
    slowest: float = 0.0
    """Of the moves that had the `patient` limit."""

    @property
    def usual(self) -> float:
        return self.given or max(USUAL_SECONDS, _MARGIN * self.slowest)

    @property
    def patient(self) -> float:
        """For an undisturbed run, and for the second try of one that seemed to hang."""
        return self.given or max(_PATIENT_SECONDS * self.may_be_slow, self.usual)

    @property
    def hasty(self) -> float:
        """Once a hang is certain, meeting it again must not cost the whole wait."""
        return min(self.usual, max(_HASTY_SECONDS, _MARGIN * self.slowest))
