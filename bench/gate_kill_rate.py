"""How often `thawline gate` fails wrong patches, and passes harmless ones.

    python bench/gate_kill_rate.py [--seeds N] [--only NAME]... [--more FOLDER] [-- GATE OPTIONS]

FOLDER holds further patches, each a file with a factory `make`.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import gate_patches

PATCHES = Path(gate_patches.__file__)


def gate(saver: str, seed: int, options: list[str]) -> dict:
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        command = [Path(sys.executable).with_name("thawline"), "gate", "--saver", saver]
        command += ["--seed", str(seed), "--corpus", folder, "--json", report, *options]
        subprocess.run(command, stdout=subprocess.DEVNULL, timeout=600)
        return json.loads(report.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", action="append", metavar="NAME")
    parser.add_argument("--more", type=Path, metavar="FOLDER")
    parser.add_argument("options", nargs="*")
    arguments = parser.parse_args()
    groups = {"wrong": gate_patches.WRONG, "wrong upgrade": gate_patches.UPGRADES}
    groups["harmless"] = gate_patches.HARMLESS
    patches = [(n, kind, f"{PATCHES}:{n}") for kind, names in groups.items() for n in names]
    if arguments.more:
        patches += [(f.stem, "given", f"{f}:make") for f in sorted(arguments.more.glob("*.py"))]
    print("| Patch | Kind | Failed | Median runs | Median seconds | First finding |")
    print("|---|---|---|---|---|---|")
    for name, kind, saver in patches:
        if arguments.only and name not in arguments.only:
            continue
        options = ["--previous-saver", "postgres"] * (kind == "wrong upgrade") + arguments.options
        reports = [gate(saver, seed, options) for seed in range(1, arguments.seeds + 1)]
        causes = [f["cause"] for report in reports for f in report["findings"] if not f["known"]]
        failed = sum(report["verdict"] == "fail" for report in reports)
        runs, seconds = (statistics.median(r[key] for r in reports) for key in ("runs", "seconds"))
        cells = (name, kind, f"{failed}/{len(reports)}", f"{runs:.0f}", f"{seconds:.1f}")
        print(f"| {' | '.join(cells)} | {next(iter(causes), reports[0]['reason'])} |", flush=True)


if __name__ == "__main__":
    main()
