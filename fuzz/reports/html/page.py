"""The page: the verdict, what was covered, then the cases."""

import base64
import hashlib
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

from thawline.fuzz.cases.case import Case
from thawline.fuzz.cases.versions import versions
from thawline.fuzz.reports.html.finding import case_section
from thawline.fuzz.reports.html.plot import plot
from thawline.fuzz.reports.html.tags import Content, definitions, tag
from thawline.fuzz.reports.summary import Summary


def as_html(summary: Summary) -> str:
    effort = summary.effort if summary.end.runs else ""
    content = _overview(summary), _cases(summary)
    return _page(summary.end.verdict, summary.headline, effort, content)


def case_page(case: Case, path: Path) -> str:
    section = case_section(case, path, "recorded", is_open=True)
    return _page(case.verdict, path.name, "As it was recorded; nothing was run.", section)


def _page(verdict: str, headline: str, subtitle: str, content: Content) -> str:
    style, script = (
        files(__package__).joinpath(f"page.{kind}").read_text("utf-8") for kind in ("css", "js")
    )
    policy = f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}"
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", f"thawline: {verdict.upper()}"),
    )
    header = tag(
        "header",
        tag(f"span.verdict.{verdict}", verdict.upper()),
        tag("div", tag("h1", headline), tag("p", subtitle)),
    )
    made_by = ", ".join(f"{name} {versions()[name]}" for name in ("thawline", "langgraph"))
    body = tag("body", header, content, tag("footer", made_by))
    SubElement(head, "style").text = style
    SubElement(body, "script").text = script
    page = tag("html", head, body, lang="en")
    return f"<!doctype html>\n{tostring(page, encoding='unicode', method='html')}\n"


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _overview(summary: Summary) -> Iterator[Content]:
    progress, rows = summary.end.progress, [*summary.setting, *summary.coverage]
    if rows:
        facts = tag("section.card", definitions(rows))
        plots = [plot(progress, "distinct schedules", "findings")] if progress else []
        if races := summary.end.race_progress:
            plots.append(plot(races, "races known", "races tried", one_scale=True))
        yield tag("div.overview", facts, tag("section.card", plots) if plots else None)
    if summary.notices:
        yield tag("ul.notes", (tag("li", notice) for notice in summary.notices))


def _cases(summary: Summary) -> Iterator[Content]:
    is_first = True

    def heading(title: str, count: int) -> Element | None:
        return tag("h2", f"{title} ", tag("small", str(count))) if count else None

    for badge, known in (("new", False), ("known", True)):
        findings = summary.findings(known)
        yield heading(f"{badge.capitalize()} findings", len(findings))
        for found in findings:
            yield case_section(found.case, found.path, badge, is_open=is_first and not known)
            is_first = False
    yield heading("Gone", len(summary.end.gone))
    for signature in summary.end.gone:
        yield tag("p.row", tag("span.badge.fixed", "gone"), ": ".join(signature))
    yield heading("Other cases", len(summary.other_replays))
    for one in summary.other_replays:
        if one.now and summary.started is None:
            yield case_section(one.now, one.path, one.result, len(summary.end.replays) == 1)
        else:
            result = tag(f"span.badge.{one.result}", one.result)
            yield tag("p.row", result, str(one.path), tag("small", one.match))
