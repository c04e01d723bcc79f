"""Writes each finding's case as soon as it is found."""

from thawline.fuzz.cases.store import read_case, write_case
from thawline.fuzz.errors import UsageError
from thawline.fuzz.events import Found, SearchEvent


def write_found_case(event: SearchEvent) -> None:
    if isinstance(event, Found) and not _is_there_already(event):
        write_case(event.path, event.case)


def _is_there_already(found: Found) -> bool:
    """A file that holds the same case keeps its note, and a shrunk case outranks a rough one."""
    try:
        old = read_case(found.path)
    except UsageError:
        return False
    new = found.case
    is_same = (old.schedule, old.finding, old.shrunk) == (new.schedule, new.finding, new.shrunk)
    return (is_same and old.story == new.story) or (old.shrunk and not new.shrunk)
