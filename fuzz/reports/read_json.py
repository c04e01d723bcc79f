"""Reads the `--json` report of an earlier run. A baseline is one, too."""

import json
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from thawline.fuzz.coverage.graph import Goal, Kind, Source
from thawline.fuzz.errors import UsageError
from thawline.fuzz.events import Verdict
from thawline.fuzz.files import read_json
from thawline.fuzz.reports.json_report import FORMAT
from thawline.models.anomalies import Anomaly, Signature
from thawline.models.faults import Fault


class _Part(BaseModel):
    model_config = ConfigDict(strict=True, frozen=True)


class SavedFinding(_Part):
    """An entry of `findings` or `mended`."""

    anomaly: Anomaly
    subject: str
    cause: str
    case: str = ""
    known: bool = False

    @property
    def signature(self) -> Signature:
        return Signature(self.anomaly, self.subject, self.cause)


class SavedReplay(_Part):
    case: str
    result: Literal["reproduced", "fixed", "passed", "diverged", "skipped"]
    match: str
    known: bool = False


class SavedGoal(_Part):
    """An entry of `tested` or `untested`."""

    kind: Kind
    name: str
    place: str = ""
    why: str = ""
    gap: bool = True

    @property
    def goal(self) -> Goal:
        return Goal(self.kind, self.name, self.place)


class SavedRaces(_Part):
    known: int = Field(0, ge=0, le=10**6)
    tried: int = Field(0, ge=0, le=10**6)


class SavedCoverage(_Part):
    races: SavedRaces = SavedRaces(known=0, tried=0)
    untested: tuple[SavedGoal, ...] = ()
    tested: tuple[SavedGoal, ...] = ()
    plan: str = ""
    decides: bool = False
    """The report is inconclusive only for what it left untested."""
    nodes: tuple[str, ...] = ()
    questions: int = Field(0, ge=0, le=10**6)
    effects: tuple[str, ...] = ()
    faults: tuple[Fault, ...] = ()


class SavedReport(_Part):
    findings: tuple[SavedFinding, ...]
    verdict: Verdict | None = None
    """A baseline has none."""
    reason: str = ""
    seed: int | None = None
    runs: int = 0
    runs_by_source: dict[Source, int] = Field(default_factory=dict)
    distinct_schedules: int = 0
    seconds: float = 0.0
    first_failure_seconds: float | None = None
    replays: tuple[SavedReplay, ...] = ()
    mended: tuple[SavedFinding, ...] = ()
    """What `gate` calls gone."""
    coverage: SavedCoverage | None = None
    saver: str | None = None
    """Only a report of `gate` has it."""
    progress: tuple[tuple[float, int, int], ...] = ()
    shard: str | None = Field(None, pattern=r"^[1-9][0-9]{0,3}/[1-9][0-9]{0,3}$")


def read_report(path: Path) -> SavedReport:
    document = read_json(path)
    written = document.get("format") if isinstance(document, dict) else None
    if type(written) is not int or written < 1 or "findings" not in document:
        raise UsageError(
            f'{path} is not a --json report: it needs "format": {FORMAT} and "findings"'
        )
    if written > FORMAT:
        raise UsageError(
            f"{path} is of format {written}, and this thawline reads up to {FORMAT}: upgrade it"
        )
    try:
        return SavedReport.model_validate_json(json.dumps(document))
    except ValidationError as invalid:
        error = invalid.errors()[0]
        place = ".".join(map(str, error["loc"]))
        raise UsageError(f"{path} is not a valid report: {place}: {error['msg']}") from None


def find_case(named: str, report: Path, folders: Sequence[Path] = ()) -> Path | None:
    """A report names its cases from the folder of its run, and may have been moved since."""
    parts = PureWindowsPath(named).parts  # Either kind of slash.
    places = [report.parent / named, Path(named)]
    places += [report.parent.joinpath(*parts[-2:]), report.parent.joinpath(*parts[-1:])]
    places += [folder.joinpath(*parts[-1:]) for folder in folders]
    return next((place for place in places if _is_file(place)), None)


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:
        return False
