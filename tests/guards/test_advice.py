"""That the advised guard stops a case is tested with the corpus. These are the odd cases."""

import pytest

from thawline.fuzz.config.guards import candidates


@pytest.mark.parametrize(
    ("guard", "pgbouncer", "tried"),
    [
        ("local-lock", False, ["advisory-lock", "once"]),
        ("none", True, ["once"]),
        ("advisory-lock", False, ["once"]),
        ("fence", False, ["once"]),
        ("once", False, []),
    ],
)
def test_a_weaker_guard_is_never_tried(guard, pgbouncer, tried):
    assert candidates(guard, ["overlap"], pgbouncer, "forked-lineage") == tried
