"""A corpus as a whole: which of its cases are the same, and how another joins them."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from thawline.fuzz.cases.case import Case, GraphCase, SaverCase, case_size
from thawline.fuzz.cases.store import read_case, write_case
from thawline.fuzz.errors import UsageError
from thawline.fuzz.files import read_json


class Corpus:
    """The cases in a folder and below it."""

    def __init__(self, folder: Path) -> None:
        if folder.exists() and not folder.is_dir():
            raise UsageError(f"{folder} is not a folder")
        self.folder = folder
        self.cases: dict[Path, Case] = {}
        self.unread: dict[Path, str] = {}
        """Why each other JSON file is no case. Such a file is left alone."""
        for path in sorted(folder.rglob("*.json")):
            try:
                document = read_json(path)
                # A report may be kept beside its cases.
                if not (isinstance(document, dict) and "findings" in document):
                    self.cases[path] = read_case(path)
            except UsageError as error:
                self.unread[path] = str(error)

    def add(self, name: str, case: Case) -> Path:
        """Where the best case of this finding is, afterwards."""
        identity = _identity(case)
        path = next((p for p, old in self.cases.items() if _identity(old) == identity), None)
        if path is None:
            path = self.folder / name
            while path.exists():
                path = path.with_stem(f"{path.stem}+")
        elif case_size(self.cases[path]) <= case_size(case):
            return path
        write_case(path, case)
        self.cases[path] = case
        return path

    def duplicates(self) -> Iterator[tuple[Path, Path]]:
        """Each case that can go, with the one that stands for it."""
        groups: defaultdict[str, list[Path]] = defaultdict(list)
        for path, case in self.cases.items():
            if isinstance(case, GraphCase) and not path.is_symlink():
                groups[_identity(case)].append(path)
        for paths in groups.values():
            best, *others = sorted(paths, key=lambda path: case_size(self.cases[path]))
            yield from ((path, best) for path in others)


def _identity(case: Case) -> str:
    """Someone who wrote a note meant to keep that very case."""
    shows = tuple(case.finding.signature) if case.finding else case.schedule
    if isinstance(case, SaverCase):
        return repr((case.saver, case.previous_saver, case.note, shows))
    return repr((case.target, case.needs, case.note, shows, case.finding is None and case.contract))
