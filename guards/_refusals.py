"""The ways in which a guard says no."""


class Refused(Exception):
    """A guard stopped the call. Read the thread before trying again."""


class NotAccepted(Refused):
    """Nothing ran. The call's input, answers or edit were not applied, and never will be."""


class UnfinishedWork(NotAccepted):
    """The thread holds approved work that this call may not finish. The message says who may."""


class AlreadyAnswered(Refused):
    """An earlier answer stands. This call finished that answer's work, and its own was dropped."""


class OutcomeUnknown(Refused):
    """The call began and was stopped. Some of its work may stand, or be finished by another."""


class AmbiguousEffect(OutcomeUnknown):
    """The guard cannot tell a new action from a repeat, so the effect needs a business key."""


class ResultUnavailable(OutcomeUnknown):
    """The effect was claimed, or the request served, before, and there is no result to give."""


def ambiguous(name: str, reason: str) -> AmbiguousEffect:
    return AmbiguousEffect(
        f"cannot tell whether effect {name!r} is new or a repeat: {reason}. "
        "Give it a business key, such as key=order.id"
    )
