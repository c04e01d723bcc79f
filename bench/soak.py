"""Watches the memory, open files and database size of one long search.

Usage: python bench/soak.py MINUTES [ARGUMENT...]

The arguments go to `thawline fuzz`, and default to `approval --faults all`. Needs Linux and psutil.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

_SECONDS_BETWEEN_SAMPLES = 2
_ROWS = 6
_MB = 2**20


class Sample(NamedTuple):
    driver_mb: float
    all_mb: float
    """Proportional set size, so that pages which forked workers share count once."""
    open_files: int
    processes: int
    database_mb: float
    """The server's whole folder, with its write-ahead log."""


def sample(driver: psutil.Process) -> Sample:
    memory: dict[int, int] = {}
    files = database = 0
    for process in (driver, *driver.children(recursive=True)):
        with suppress(psutil.Error):
            memory[process.pid] = process.memory_full_info().pss
            files += process.num_fds()
            if "-D" in (command := process.cmdline()):
                database = folder_size(Path(command[command.index("-D") + 1]))
    own = memory.get(driver.pid, 0)
    return Sample(own / _MB, sum(memory.values()) / _MB, files, len(memory), database / _MB)


def folder_size(folder: Path) -> int:
    size = 0
    with suppress(OSError):
        for path in folder.rglob("*"):
            with suppress(OSError):
                size += path.stat().st_size
    return size


def main(minutes: float, arguments: list[str]) -> None:
    samples: list[Sample] = []
    with tempfile.TemporaryDirectory() as scratch:
        report = Path(scratch, "report.json")
        command = [sys.executable, "-c", "from thawline.fuzz.cli.main import main; main()", "fuzz"]
        command += [*arguments, f"--time={minutes * 60}", "--seed=1"]
        command += [f"--corpus={scratch}/corpus", f"--json={report}"]
        with psutil.Popen(command, stdout=subprocess.DEVNULL) as driver:
            while driver.poll() is None:
                with suppress(psutil.Error):
                    samples.append(sample(driver))
                    print(*(round(value) for value in samples[-1]), file=sys.stderr, flush=True)
                time.sleep(_SECONDS_BETWEEN_SAMPLES)
        end = json.loads(report.read_text())
    print(f"{end['seconds']} s, {end['runs']} runs, {len(end['findings'])} findings")
    print("Median (and peak) of each part of the run:\n")
    print(
        "| Until minute | Driver, MB | All processes, MB | Open files | Processes | Database, MB |"
    )
    print("|---|---|---|---|---|---|")
    for row in range(_ROWS):
        part = samples[len(samples) * row // _ROWS : len(samples) * (row + 1) // _ROWS]
        columns = zip(*part, strict=True)
        cells = [f"{statistics.median(column):.0f} ({max(column):.0f})" for column in columns]
        print(f"| {minutes * (row + 1) / _ROWS:g} | {' | '.join(cells)} |")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(float(sys.argv[1]), sys.argv[2:] or ["approval", "--faults", "all"])
