"""How soon `thawline fuzz` fails and shrinks, over many seeds. Run it on a quiet machine.

Each seed gets a process of its own, with default settings. The clock starts when the search does.
"""

import argparse
import statistics
import sys
from concurrent.futures import ProcessPoolExecutor
from math import inf
from multiprocessing import get_context

from thawline.fuzz.config.limits import Limits
from thawline.fuzz.config.plan import Plan
from thawline.fuzz.config.target import Target
from thawline.fuzz.driver.testbed import Testbed, in_testbed
from thawline.fuzz.events import Found, SearchEvent
from thawline.fuzz.search.campaign import fuzz

WANTED = {"approval": {"duplicate-effect"}, "chat": {"forked-lineage", "lost-write"}}
FAILURE_SECONDS_MAX = 3.0
SHRUNK_SECONDS_MAX = 8.0
SHARE_MIN = 0.95


def measure(app: str, seed: int) -> tuple[float, float, int]:
    """Seconds to the first failure and until each wanted anomaly is shrunk, and the most moves."""
    shrunk: dict[str, Found] = {}

    def search(testbed: Testbed) -> float | None:
        def watch(event: SearchEvent) -> None:
            if isinstance(event, Found) and event.case.shrunk and event.case.finding:
                shrunk.setdefault(event.case.finding.anomaly, event)
                if WANTED[app] <= shrunk.keys():
                    testbed.interrupt()

        return fuzz(testbed, Plan(Target(app)), Limits(seed), watch).first_failure_seconds

    first_failure = in_testbed(None, search) or inf
    if not WANTED[app] <= shrunk.keys():
        return first_failure, inf, 0
    wanted = [shrunk[anomaly] for anomaly in WANTED[app]]
    return first_failure, max(f.seconds for f in wanted), max(len(f.case.moves) for f in wanted)


def report(app: str, seeds: int) -> bool:
    rows = []
    for seed in range(1, seeds + 1):
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            failed, shrunk, moves = process.submit(measure, app, seed).result()
        print(f"{app:9} {seed:4} {failed:8.2f} {shrunk:8.2f} {moves:6}", flush=True)
        rows.append((failed, shrunk))
    in_time = sum(one <= FAILURE_SECONDS_MAX and two <= SHRUNK_SECONDS_MAX for one, two in rows)
    for name, column in zip(("fails", "is shrunk"), zip(*rows, strict=True), strict=True):
        print(f"{app} {name}: median {statistics.median(column):.2f} s, worst {max(column):.2f} s")
    print(
        f"{app}: {in_time} of {seeds} seeds fail within {FAILURE_SECONDS_MAX:g} s"
        f" and are shrunk within {SHRUNK_SECONDS_MAX:g} s\n"
    )
    return in_time >= SHARE_MIN * seeds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--app", choices=WANTED, action="append")
    arguments = parser.parse_args()
    print("app       seed  failure   shrunk  moves")
    met = [report(app, arguments.seeds) for app in arguments.app or WANTED]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
