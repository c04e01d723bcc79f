"""Builds the page as a tree, so that no text can become markup."""

from collections.abc import Iterable
from typing import TypeAlias
from xml.etree.ElementTree import Element

from thawline.fuzz.reports.failure import printable

Content: TypeAlias = Element | str | Iterable["Content"] | None


def tag(selector: str, *content: Content, **attributes: object) -> Element:
    """`selector` is a name with classes, as in CSS. `data_at=1` gives `data-at="1"`."""
    name, *classes = selector.split(".")
    element = Element(name)
    if any(classes):
        element.set("class", " ".join(filter(None, classes)))
    for key, value in attributes.items():
        if value is not None:
            element.set(key.replace("_", "-"), printable(str(value)))
    _fill(element, content)
    return element


def _fill(element: Element, content: Content) -> None:
    if isinstance(content, Element):
        element.append(content)
    elif isinstance(content, str):
        if len(element):
            element[-1].tail = (element[-1].tail or "") + printable(content)
        else:
            element.text = (element.text or "") + printable(content)
    elif content is not None:
        for part in content:
            _fill(element, part)


def definitions(rows: Iterable[tuple[str, Content]]) -> Element:
    return tag("dl", ((tag("dt", label), tag("dd", value)) for label, value in rows))
