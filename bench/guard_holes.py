"""Times the search for the hole that each weakened `Once` has, and keeps its case for the tests.

Run it from the repository's root, since the cases hold relative paths.
"""

import argparse
import math
import sys
from dataclasses import replace
from pathlib import Path

from guard_cells import SEVEN

from thawline.fuzz.cases.case import Needs
from thawline.fuzz.cases.store import write_case
from thawline.fuzz.config.limits import Limits
from thawline.fuzz.config.plan import Plan
from thawline.fuzz.config.target import Target
from thawline.fuzz.driver.testbed import Testbed, in_testbed
from thawline.fuzz.events import Advanced, SearchEvent
from thawline.fuzz.search.campaign import fuzz
from thawline.models.anomalies import Signature
from thawline.models.faults import Fault

TESTS = Path("tests/guards")
SECONDS = 60


def _small(app: str, *answers: int) -> Target:
    return Target(f"{TESTS}/small_apps.py:{app}", inputs=({"owner": "Ada"},), answers=answers)


HOLES: dict[str, tuple[Target, tuple[Fault, ...]]] = {
    "NoKey": (Target("approval"), ("crash",)),
    "NoTokenCheck": (Target("approval"), ("overlap", "lease-expiry")),
    "NoRowLock": (Target("approval"), ("overlap", "lease-expiry")),
    "NoTipPointer": (Target("approval"), ("clock-skew",)),
    "NoStaleCheck": (Target("form"), ("retry",)),
    "NoDeliveryMark": (Target("form"), ("crash",)),
    "NoStopAfterFailure": (Target("chat"), ("saver-error",)),
    "NoStoredAnswer": (_small("payment", 5, 9), ("saver-error",)),
    "NoFinishFirst": (_small("payment", 5, 9), ("saver-error",)),
    "NoWaitForCheckpoint": (_small("payout"), ("saver-error",)),
    "NoWaitForTasks": (_small("payout_by_tasks"), ("saver-error",)),
    "NoWalkByLinks": (_small("diary", 5), ("clock-skew",)),
}
# Later versions stop saving after a failure by themselves, and give each question its own id.
NEEDS = dict.fromkeys(["NoStopAfterFailure", "NoDeliveryMark"], Needs({"langgraph": "<1.3"}))
# Those versions have this fault of their own.
EMPTY_NEXT = Signature("state-mismatch", "form", "a question is pending and `next` is empty")


def finds_hole(testbed: Testbed, name: str, seed: int, all_seven: bool) -> bool:
    target, faults = HOLES[name]
    target = replace(target, guard=f"{TESTS}/weakened.py:{name}")
    plan = Plan(target, faults=SEVEN if all_seven else faults)
    runs_searching = 0

    def watch(event: SearchEvent) -> None:
        nonlocal runs_searching
        if isinstance(event, Advanced):
            runs_searching += not event.shrinking
            if event.shrinking:
                testbed.deadline = math.inf  # Only the search is timed.

    end = fuzz(
        testbed, plan, Limits(seed, SECONDS, findings=1, muted=frozenset([EMPTY_NEXT])), watch
    )
    if not end.findings:
        print(f"{name}: nothing in {end.runs} runs. {end.reason}", flush=True)
        return False
    case = end.findings[0].case
    assert case.finding is not None
    if not all_seven:
        write_case(TESTS / "cases" / f"{name}.json", replace(case, needs=NEEDS.get(name, Needs())))
    print(
        f"{name}: {case.finding.anomaly} after {end.first_failure_seconds:.1f} s"
        f" and {runs_searching} runs",
        flush=True,
    )
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(HOLES)}")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--all-seven",
        action="store_true",
        help="search under all the faults that Once withstands, not only those that the hole needs",
    )
    options = parser.parse_args()
    if unknown := set(options.names) - set(HOLES):
        parser.error(f"no such variant: {', '.join(sorted(unknown))}")
    names = options.names or HOLES
    found = in_testbed(
        None,
        lambda testbed: [
            finds_hole(testbed, name, options.seed, options.all_seven) for name in names
        ],
    )
    return 0 if all(found) else 1


if __name__ == "__main__":
    sys.exit(main())
