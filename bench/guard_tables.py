"""Lays out the guard matrix as Markdown."""

from collections.abc import Callable, Sequence

from guard_cells import ALL, APPS, CLAIMS, GRID, Cell
from guard_search import Result

from thawline.fuzz.cases.store import read_case
from thawline.fuzz.config.guards import GUARDS
from thawline.models.faults import Fault

Results = Callable[[Cell], Result]


def rewritten(page: str, results: Results) -> str:
    """`page` with new tables between its markers. A cell that was not run keeps its result."""
    for name, table, naming in (("grid", _grid(results), 1), ("claims", _claims(results), 4)):
        start, end = f"<!-- {name} -->\n", f"<!-- /{name} -->"
        before, _, rest = page.partition(start)
        old, _, after = rest.partition(end)
        earlier = {tuple(row[:naming]): row for row in _rows(old)}
        lines = [_filled(row, earlier.get(tuple(row[:naming]), row)) for row in _rows(table)]
        page = before + start + "".join(lines) + end + after
    return page


def _rows(table: str) -> list[list[str]]:
    return [line.split("|")[1:] for line in table.splitlines()]


def _filled(row: list[str], earlier: list[str]) -> str:
    cells = (old if new == " not run " else new for new, old in zip(row, earlier, strict=True))
    return "|".join(["", *cells]) + "\n"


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
