"""Writes each finding's case as soon as it is found."""

from thawline.fuzz.cases.store import read_case, write_case
from thawline.fuzz.errors import UsageError
from thawline.fuzz.search.events import Found, SearchEvent


def write_found_case(event: SearchEvent) -> None:
    if isinstance(event, Found) and (event.case.shrunk or not _holds_shrunk_case(event)):
        write_case(event.path, event.case)


def _holds_shrunk_case(found: Found) -> bool:
    try:
        return read_case(found.path).shrunk
    except UsageError:
        return False
