"""thawline beside its baselines, in one run. Run it on a quiet machine.

It installs frontrun into an environment of its own, unless --frontrun names one.
"""

import argparse
import gc
import json
import statistics
import subprocess
import sys
import tempfile
import time
import venv
from collections.abc import Callable
from importlib.metadata import version
from math import inf
from pathlib import Path

import scaling
import search_rate
import small_app
import trio

from thawline.fuzz.driver.testbed import in_testbed
from thawline.fuzz.postgres.server import scratch_database

_SECONDS = 20
_REPEATS = 5
_TURNS = 3
_SMALL_APP = [
    *(scaling.SMALL.app, "--input", json.dumps(small_app.INPUT)),
    *("--answer", '"yes"', "--effect", *scaling.SMALL.effects),
]


def fuzz(*arguments: object) -> dict:
    """The JSON report of one command, with its seconds from start to exit as `wall`."""
    with tempfile.TemporaryDirectory() as folder:
        command = [Path(sys.executable).with_name("thawline"), "fuzz", *map(str, arguments)]
        began = time.monotonic()
        subprocess.run([*command, "--json", "r.json"], cwd=folder, stdout=subprocess.DEVNULL)
        return {"wall": time.monotonic() - began} | json.loads(Path(folder, "r.json").read_text())


def install_frontrun(folder: Path) -> Path:
    venv.create(folder, with_pip=True)
    pinned = [f"{name}=={version(name)}" for name in ("langgraph", "langgraph-checkpoint-postgres")]
    install = [folder / "bin/python", "-m", "pip", "install", "--quiet"]
    subprocess.run([*install, "frontrun[sql,process]", "psycopg[binary]", *pinned], check=True)
    return folder


def frontrun(environment: Path, dsn: str) -> dict:
    """Only its mode `process` finishes a schedule of this app."""
    script = Path(__file__).with_name("under_frontrun.py")
    command = [environment / "bin/frontrun", environment / "bin/python", script]
    began = time.monotonic()
    output = subprocess.check_output([*command, dsn, "process", "0", "60"], text=True)
    return {"wall": time.monotonic() - began} | json.loads(output.splitlines()[-1])


def median_of(measure: Callable[[int], float | None], count: int) -> float:
    return statistics.median(measure(seed) or inf for seed in range(1, count + 1))


def middle_rates(dsn: str | None) -> dict[str, float]:
    """Of several seeds, those of the one with the median ratio."""
    each = [search_rate.rates(dsn, seed) for seed in range(1, _TURNS + 1)]
    each.sort(key=lambda rates: rates["search"] / rates["stress"])
    ratios = ", ".join(f"{rates['search'] / rates['stress']:.2f}" for rates in each)
    print(f"The search to the stress loop, {'with' if dsn else 'without'} --dsn: {ratios}")
    return each[len(each) // 2]


def bare_import() -> float:
    began = time.monotonic()
    subprocess.run([sys.executable, "-c", "import langgraph.graph"], check=True)
    return time.monotonic() - began


async def cold_start() -> float:
    began = time.monotonic()
    async with scratch_database(None):
        return time.monotonic() - began


def row(figure: str, ours: float, baseline: float, least: float = 0, most: float = inf) -> bool:
    ratio = ours / baseline
    holds = least <= ratio <= most
    target = f"at least {least:g}" if least else f"at most {most:g}" if most < inf else ""
    cells = [figure, f"{ours:.3g}", f"{baseline:.3g}", f"{ratio:.2f}", target]
    print(f"| {' | '.join(cells)} | {'yes' if holds else '**no**'} |", flush=True)
    return holds


def compare(dsn: str, environment: Path, seeds: int) -> bool:
    def rate(jobs: int) -> float:
        report = fuzz(*_SMALL_APP, "--dsn", dsn, "--seed", 1, "--time", _SECONDS, "--jobs", jobs)
        return report["distinct_schedules"] / report["seconds"]

    def to_duplicate(seed: int) -> dict:
        limits = ("--contract", "at-most-once", "--max-findings", 1)
        return fuzz(*_SMALL_APP, "--dsn", dsn, "--seed", seed, *limits)

    def to_exit(seed: int) -> float:
        return fuzz("approval", "--max-findings", 1, "--seed", seed)["wall"]

    def exhaust(guard: str) -> dict:
        return fuzz(*_SMALL_APP, "--dsn", dsn, "--exhaustive", "--guard", guard)

    own, given = middle_rates(None), middle_rates(dsn)
    # In turns, so that a slow spell of the machine falls on both alike.
    turns = [(rate(1), rate(2)) for _ in range(_TURNS)]
    one_job, two_jobs = map(statistics.median, zip(*turns, strict=True))
    ours = [to_duplicate(seed) for seed in range(1, seeds + 1)]
    theirs = [frontrun(environment, dsn) for _ in range(_REPEATS)]
    their_rate = statistics.median(one["schedules"] / one["seconds"] for one in theirs)
    their_first = statistics.median(one["first"] or inf for one in theirs)
    print("A second: floor {floor:.0f}, stress loop {stress:.0f}".format(**own), end=", ")
    print(f"frontrun {their_rate:.1f}\n")
    print("| Figure | thawline | Baseline | Ratio | Target | Holds |\n|---|---|---|---|---|---|")
    start = median_of(lambda _: bare_import() + trio.run(cold_start), _REPEATS)
    held = [
        row(
            "Distinct schedules a second, to the stress loop's trials",
            own["search"],
            own["stress"],
        ),
        row(
            "Seconds to the first duplicate, to frontrun's",
            statistics.median(one["first_failure_seconds"] or inf for one in ours),
            their_first,
            most=0.1,
        ),
        row(
            "Seconds from start to exit, to an import and a cold start",
            median_of(to_exit, _REPEATS),
            start,
            most=2,
        ),
        row("Distinct schedules a second of two jobs, to one", two_jobs, one_job, least=1.5),
    ]
    for what, (small, large) in in_testbed(dsn, scaling.costs).items():
        held.append(row(f"Milliseconds a run, by {what}", large * 1000, small * 1000, most=12))
    ratio = given["search"] / given["stress"]
    print(f"| The first row with `--dsn` | {given['search']:.3g} | {given['stress']:.3g}", end=" ")
    print(f"| {ratio:.2f} | | |")
    walls = [statistics.median(one["wall"] for one in tool) for tool in (ours, theirs)]
    print("\nFrom start to exit at the first duplicate: {:.1f} s, frontrun {:.1f} s".format(*walls))
    locked, bare = exhaust("advisory-lock"), exhaust("none")
    print(f"Behind advisory-lock, in {locked['seconds']:.1f} s: {locked['reason']}")
    print(f"Bare: {bare['verdict']} after {bare['first_failure_seconds']:.2f} s")
    return all(held) and locked["exhausted"] and bare["verdict"] == "fail"


async def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frontrun", type=Path, metavar="VENV")
    parser.add_argument("--seeds", type=int, default=20)
    given = parser.parse_args()
    gc.freeze()  # As the command does.
    with tempfile.TemporaryDirectory() as folder:
        environment = given.frontrun or install_frontrun(Path(folder))
        async with scratch_database(None) as server:
            return not await trio.to_thread.run_sync(compare, server.dsn, environment, given.seeds)


if __name__ == "__main__":
    sys.exit(trio.run(main))
