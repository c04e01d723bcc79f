"""Where the `thawline` command begins."""

import gc
import sys
from contextlib import nullcontext

from thawline.fuzz.driver import zygote_process

_USE_WORKERS = ("demo", "fuzz", "gate", "replay")
_INCONCLUSIVE = 3  # As in `EXIT_CODES`, whose import may be what was interrupted.


def main() -> None:
    arguments = sys.argv[1:]
    uses_workers = bool(arguments) and arguments[0] in _USE_WORKERS
    with zygote_process.started_early() if uses_workers else nullcontext():
        try:
            from thawline.fuzz.cli.commands import run
        except KeyboardInterrupt:
            sys.exit(_INCONCLUSIVE)
        gc.freeze()  # Or each full collection, as Hypothesis makes, walks every imported module.
        sys.exit(run(arguments))
