"""The ways in which a guard says no."""


class Refused(Exception):
    """A guard stopped the call. Read the thread before trying again."""


class NotAccepted(Refused):
    """The call's input, answers or edit were not applied, and never will be."""


class OutcomeUnknown(Refused):
    """The call began and was stopped. Some of its work may stand, or be finished by another."""
