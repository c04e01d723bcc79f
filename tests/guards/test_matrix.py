"""The guards under the fuzzer's own faults, and the tables that docs/guards.md makes of that."""

import re

import pytest

from support.runs import ASK, CORPUS
from thawline.fuzz.cases.store import read_case
from thawline.fuzz.postgres.server import find_pgbouncer
from thawline.models.moves import Disturb, Expire, Reply, Resend, Resume

CASES = sorted((CORPUS / "guards").glob("*.json"))


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_a_case_of_the_matrix_still_fails(workers, path):
    case = read_case(path)
    if case.needs.pgbouncer and not find_pgbouncer():
        pytest.skip("PgBouncer is not installed")
    played, findings = workers.evaluator(case.plan).run(case.schedule)
    assert played.moves == case.moves
    assert case.finding.signature in [finding.signature for finding in findings]


def test_each_link_of_the_matrix_has_its_case():
    page = (CORPUS.parent / "docs" / "guards.md").read_text()
    linked = set(re.findall(r"\(\.\./corpus/guards/(.+?)\)", page))
    assert linked and linked <= {path.name for path in CASES}


def test_once_knows_of_an_answer_that_a_cancelled_call_still_delivered(workers):
    name = Resume(2, "A", (Reply("form", "name", "Ada"),))
    cancel = Disturb("cancel", "put_writes of form (step 1)")
    _, findings = workers.play("form", ASK, name, cancel, guard="once", use_async=True)
    assert findings == []


@pytest.mark.parametrize("guard", ["fence", "once"])
def test_a_call_that_was_taken_over_runs_no_node_on_a_later_checkpoint(workers, guard):
    name = Resume(2, "A", (Reply("form", "name", "Ada"),))
    moves = (ASK, name, Disturb("freeze", "get_tuple"), Expire(), Resend(3, "B", 2))
    _, findings = workers.play("form", *moves, guard=guard)
    assert findings == []
