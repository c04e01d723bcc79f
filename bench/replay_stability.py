"""Replays each case many times, each round in a fresh command, with every core kept busy.

It tests the LangGraph of the interpreter that runs it. Each replay must match exactly and give
the recorded verdict.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from pathlib import Path

_SPIN = "import os\nparent = os.getppid()\nwhile os.getppid() == parent: pass"


@contextmanager
def busy_cores(count: int) -> Iterator[None]:
    with ExitStack() as stack:
        for _ in range(count):
            stack.callback(
                stack.enter_context(subprocess.Popen([sys.executable, "-c", _SPIN])).kill
            )
        yield


def replay_all(paths: list[Path]) -> dict:
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        command = [Path(sys.executable).with_name("thawline"), "replay", *paths, "--as-recorded"]
        subprocess.run([*command, "--json", report], stdout=subprocess.DEVNULL, timeout=600)
        return json.loads(report.read_text())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "paths", nargs="*", type=Path, default=[Path(__file__).parents[1] / "corpus"]
    )
    parser.add_argument("--times", type=int, default=100)
    parser.add_argument("--busy", type=int, default=os.cpu_count(), help="processes that only spin")
    arguments = parser.parse_args()
    tallies: defaultdict[str, Counter[str]] = defaultdict(Counter)
    good_rounds = 0
    with busy_cores(arguments.busy):
        for done in range(1, arguments.times + 1):
            report = replay_all(arguments.paths)
            ran = [one for one in report.get("replays", ()) if one["result"] != "skipped"]
            for one in ran:
                tallies[one["case"]][f"{one['result']} {one['match']}"] += 1
            good_rounds += report["verdict"] == "pass" and all(o["match"] == "exactly" for o in ran)
            print(f"{good_rounds} of {done} rounds as recorded", file=sys.stderr, flush=True)
    for path, tally in tallies.items():
        print(f"{Path(path).stem:60} {', '.join(f'{n} {what}' for what, n in tally.items())}")
    print(f"langgraph {version('langgraph')}: {len(tallies)} cases, {good_rounds} good rounds")
    return 0 if good_rounds == arguments.times else 1


if __name__ == "__main__":
    sys.exit(main())
