"""The ways in which a command ends without a verdict on the target."""


class UsageError(Exception):
    """Wrong usage, or an unusable target, saver or file. The message names the cause."""


class InternalError(Exception):
    """thawline itself failed. That is never a finding, and never a pass."""


class ZygoteLost(InternalError):
    """The process from which workers are forked has gone."""


class SandboxLost(InternalError):
    """The process that resets the private files has gone."""


class Inconclusive(Exception):
    """The target cannot be judged, as when two undisturbed runs of it differ."""
