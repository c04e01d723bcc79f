"""Replays each case many times, on fresh worker processes and with every core kept busy.

It tests the LangGraph of the interpreter that runs it. Each replay must match exactly and give
the recorded verdict and finding.
"""

import argparse
import os
import subprocess
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from thawline.fuzz.cases.case import Case
from thawline.fuzz.cases.recording import versions
from thawline.fuzz.cases.store import find_cases, read_case
from thawline.fuzz.driver.lab import Lab, in_lab
from thawline.fuzz.search.replay import replay

_SPIN = "import os\nparent = os.getppid()\nwhile os.getppid() == parent: pass"
_ROUNDS_PER_LAB = 10  # Then a new Postgres, and a new parent for the workers.
_GOOD = ("as recorded", "skipped")


@contextmanager
def busy_cores(count: int) -> Iterator[None]:
    with ExitStack() as stack:
        for _ in range(count):
            stack.callback(
                stack.enter_context(subprocess.Popen([sys.executable, "-c", _SPIN])).kill
            )
        yield


def replay_once(lab: Lab, path: Path, case: Case) -> str:
    """Each call of `replay` starts its own workers."""
    replays = replay(lab, [(path, case)], lambda plan, _: plan, lambda event: None).replays
    if not replays:
        raise KeyboardInterrupt
    (one,) = replays
    if one.result == "skipped":
        return "skipped"
    now = one.now and one.now.finding and one.now.finding.signature
    same = one.as_recorded and now == (case.finding and case.finding.signature)
    return "as recorded" if same and one.match == "exactly" else f"{one.result} {one.match}: {now}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "paths", nargs="*", type=Path, default=[Path(__file__).parents[1] / "corpus"]
    )
    parser.add_argument("--times", type=int, default=100)
    parser.add_argument("--busy", type=int, default=os.cpu_count(), help="processes that only spin")
    arguments = parser.parse_args()
    cases = {path: read_case(path) for path in find_cases(arguments.paths)}
    tallies: defaultdict[Path, Counter[str]] = defaultdict(Counter)

    def some_rounds(lab: Lab, count: int) -> None:
        for path, case in list(cases.items()) * count:
            tallies[path][replay_once(lab, path, case)] += 1

    with busy_cores(arguments.busy):
        for done in range(0, arguments.times, _ROUNDS_PER_LAB):
            count = min(_ROUNDS_PER_LAB, arguments.times - done)
            in_lab(None, partial(some_rounds, count=count))
            print(f"{done + count} of {arguments.times} rounds", file=sys.stderr)

    print(f"langgraph {versions()['langgraph']}, {arguments.busy} busy processes")
    for path, tally in tallies.items():
        print(f"{path.stem:60} {', '.join(f'{count} {what}' for what, count in tally.items())}")
    seen = {what for tally in tallies.values() for what in tally}
    return 0 if "as recorded" in seen and seen <= set(_GOOD) else 1


if __name__ == "__main__":
    sys.exit(main())
