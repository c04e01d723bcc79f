"""Fuzzes every guard against every fault, and rewrites the tables in docs/guards.md.

Stop it at any time: the next run goes on from there. It exits with 1 if a claim is not borne out.
"""

import argparse
import sys
from fnmatch import fnmatch
from pathlib import Path

from guard_cells import CLAIMS, GRID, Cell
from guard_search import Result, Searcher
from guard_tables import rewritten

from thawline.fuzz.driver.testbed import Testbed, in_testbed

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs" / "guards.md"
_SCHEDULES_QUICK_MAX = 1000


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only",
        default="*",
        metavar="GLOB",
        help="fuzz only the cells whose GUARD/FAULTS/CONTRACT matches, such as 'fence/*'",
    )
    parser.add_argument(
        "--state",
        type=Path,
        default=ROOT / ".thawline" / "matrix",
        metavar="DIR",
        help="where progress is kept; delete it after a change to the guards or the engine",
    )
    options = parser.parse_args()
    searcher = Searcher(options.state, ROOT / "corpus" / "guards")
    # Claims go first, since their cases also serve the grid.
    cells = [*CLAIMS, *(cell for row in GRID.values() for cell in row)]
    chosen = [cell for cell in cells if fnmatch(cell.name, options.only)]

    def search_all(testbed: Testbed) -> None:
        for cell in chosen:
            searcher.try_known_cases(testbed, cell)
        for cell in sorted(chosen, key=lambda cell: cell.schedules > _SCHEDULES_QUICK_MAX):
            searcher.search(testbed, cell)
            result = searcher.result(cell)
            found = result.case.name if result.case else f"{result.schedules} schedules"
            print(f"{cell.name}: {found}", flush=True)

    try:
        if chosen:
            in_testbed(None, search_all)
    except KeyboardInterrupt:
        return 130
    finally:
        PAGE.write_text(rewritten(PAGE.read_text(), searcher.result))
    wrong = [cell for cell in CLAIMS if cell in chosen and not _holds(cell, searcher.result(cell))]
    for cell in wrong:
        print(f"not as claimed: {cell.name}", file=sys.stderr)
    return 1 if wrong else 0


def _holds(claim: Cell, result: Result) -> bool:
    return (result.case is None) == (claim.breaks_with is None)


if __name__ == "__main__":
    sys.exit(main())
