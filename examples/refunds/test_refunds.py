from pathlib import Path

import thawline

HERE = Path(__file__).parent
SERVICE = {
    "inputs": [{"order": "A-17", "cents": 1200}],
    "answers": ["yes", "no"],
    "env": {"DATABASE_URL": "{dsn}", "REDIS_URL": "{redis}"},
    "handlers": f"{HERE}/handlers.py:right",
}


def test_racing_approvals_pay_once():
    thawline.check(f"{HERE}/graph.py:graph", runs=30, seed=1, **SERVICE).assert_passed()


def test_a_second_approval_while_the_first_is_paying():
    schedule = (
        thawline.Schedule().invoke("A").resume("A", "yes").freeze("effect POST").resume("B", "yes")
    )
    thawline.check(f"{HERE}/graph.py:graph", schedule=schedule, **SERVICE).assert_passed()
