"""The gate as one line of a test."""

import subprocess
import sys
from collections.abc import Callable


def assert_saver_passes(saver: str | Callable[..., object], *options: str) -> None:
    """Run `thawline gate` with these options, and fail with its report unless it passes.

    `saver` is a name, a `FUNC`, or a factory at the top level of a module.
    """
    __tracebackhide__ = True
    if not isinstance(saver, str):
        file = getattr(sys.modules.get(saver.__module__), "__file__", None)
        if file is None or "<" in saver.__qualname__:
            raise TypeError("workers import the factory, so it must be at the top level of a file")
        saver = f"{file}:{saver.__qualname__}"
    program = "from thawline.fuzz.cli.main import main; main()"
    command = [sys.executable, "-P", "-c", program, "gate", "--saver", saver, *options]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode:
        raise AssertionError(f"thawline gate exited with {done.returncode}\n{done.stdout}")
