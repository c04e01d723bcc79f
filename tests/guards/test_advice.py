"""That the advised guard stops a case is tested with the corpus. These are the odd cases."""

from dataclasses import replace

import pytest

from support.runs import corpus_case
from thawline.fuzz.cases.case import Needs
from thawline.fuzz.reports.advice import guard_for


@pytest.mark.parametrize(
    ("guard", "pgbouncer", "advised"),
    [
        ("local-lock", False, "advisory-lock"),
        ("none", True, "once"),
        ("advisory-lock", False, "once"),
        ("fence", False, "once"),
        ("once", False, None),
    ],
)
def test_the_advice_is_never_a_weaker_guard(guard, pgbouncer, advised):
    case = corpus_case("chat-forked-lineage")
    case = replace(case, target=replace(case.target, guard=guard), needs=Needs(pgbouncer=pgbouncer))

    assert guard_for(case) == advised
