"""Counts races. Jobs exchange them as marks: a race's digest, and in the last bit its order."""

from collections.abc import Collection

from thawline.models.races import Race
from thawline.models.values import digest


def mark_of(race: Race, is_reversed: bool) -> int:
    return digest(race) >> 12 << 1 | is_reversed


def known_and_tried(marks: Collection[int]) -> tuple[int, int]:
    """How many races were seen, and how many of them in both orders."""
    known = len({mark >> 1 for mark in marks})
    return known, len(marks) - known


def marks_for(known: int, tried: int) -> set[int]:
    """Some that give these counts, which are all that a saved report keeps."""
    return {number << 1 for number in range(known)} | {number << 1 | 1 for number in range(tried)}


def set_apart(marks: Collection[int], graph: str) -> set[int]:
    """Two graphs of a project may have gates of the same labels."""
    return {digest((graph, mark >> 1)) >> 12 << 1 | mark & 1 for mark in marks}
