"""The `--junit` report: a test for each finding and replay, and one for the verdict."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from thawline.fuzz.reports.failure import printable, report
from thawline.fuzz.reports.summary import Summary


def as_junit(summary: Summary) -> str:
    end = summary.end
    suite = Element("testsuite", name="thawline", time=f"{end.seconds:.3f}")

    def add(group: str, name: str, outcome: str = "", message: str = "", text: str = "") -> Element:
        test = SubElement(suite, "testcase", classname=printable(group), name=printable(name))
        test.set("time", "0")
        if outcome:
            SubElement(test, outcome, message=printable(message)).text = text
        return test

    outcome = {"pass": "", "fail": "failure", "inconclusive": "error"}[end.verdict]
    is_told_by_findings = bool(summary.findings(known=False))
    whole = add("thawline", "run", "" if is_told_by_findings else outcome, summary.headline)
    whole.set("time", f"{end.seconds:.3f}")
    rows = [f"{label}: {value}" for label, value in (*summary.setting, *summary.coverage)]
    lines = summary.effort, *rows, *summary.notices
    SubElement(whole, "system-out").text = "\n".join(map(printable, lines))
    for found in (*summary.findings(known=False), *summary.findings(known=True)):
        assert found.case.finding is not None
        group, name = f"thawline.{found.case.name}", ": ".join(found.signature)
        if not end.is_search:  # Replayed cases may share a signature.
            name += f" ({found.path})"
        if not found.known:
            story = report(found.case, found.path).plain
            add(group, name, "failure", found.case.finding.observed, story)
        else:
            add(group, name, "skipped" * end.is_search, "known")
    for one in summary.other_replays:
        unjudged = one.result in ("skipped", "diverged")
        add("thawline.replay", str(one.path), "skipped" * unjudged, f"{one.result}: {one.match}")

    counts = {"tests": "", "failures": "/failure", "errors": "/error", "skipped": "/skipped"}
    for name, child in counts.items():
        suite.set(name, str(len(suite.findall(f"testcase{child}"))))
    root = Element("testsuites", {k: v for k, v in suite.items() if k != "skipped"})
    root.append(suite)
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'
