"""Lays out the guard matrix as Markdown."""

from collections.abc import Callable, Sequence

from guard_cells import ALL, APPS, CLAIMS, GRID, Cell
from guard_search import Result

from thawline.fuzz.cases.store import read_case
from thawline.fuzz.config.guards import GUARDS
from thawline.models.faults import Fault

Results = Callable[[Cell], Result]


def rewritten(page: str, results: Results) -> str:
    """`page` with new tables between its markers."""
    for name, table in (("grid", _grid(results)), ("claims", _claims(results))):
        start, end = f"<!-- {name} -->\n", f"<!-- /{name} -->"
        page = page[: page.index(start)] + start + table + page[page.index(end) :]
    return page


def _grid(results: Results) -> str:
    rows = [
        [_faults(faults), *(_outcome(results(cell)) for cell in cells)]
        for faults, cells in GRID.items()
    ]
    return _table(["`--faults`", *(f"`{guard}`" for guard in GUARDS)], rows)


def _claims(results: Results) -> str:
    rows = [
        [
            f"`{cell.guard}`" + (" behind PgBouncer" if cell.pgbouncer else ""),
            _claim(cell),
            _faults(cell.faults),
            "all five" if cell.apps == APPS else ", ".join(f"`{app}`" for app in cell.apps),
            _outcome(results(cell)),
        ]
        for cell in CLAIMS
    ]
    return _table(["Guard", "Claim", "`--faults`", "Apps", "Result"], rows)


def _claim(cell: Cell) -> str:
    if cell.stops:
        return f"has no `{cell.stops}`"
    return f"{'breaks' if cell.breaks_with else 'holds'} `{cell.contract}`"


def _faults(faults: tuple[Fault, ...]) -> str:
    return "`all`" if faults == ALL else f"`{','.join(faults) or 'none'}`"


def _outcome(result: Result) -> str:
    if result.case is None:
        return f"{result.schedules:,}" if result.schedules else "not run"
    finding = read_case(result.case).finding
    assert finding is not None
    return f"[{finding.anomaly}](../corpus/guards/{result.case.name})"


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(row)} |\n" for row in (header, *rows)]
    return "".join([lines[0], "|---" * len(header) + "|\n", *lines[1:]])
