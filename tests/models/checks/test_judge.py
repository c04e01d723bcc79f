import pytest

from support.histories import (
    AGE,
    FORM_MODEL,
    MAY_PAY,
    NAME,
    ORDER,
    PAID,
    PAY_MODEL,
    UNPAID,
    approves,
    asks,
    history,
    ok,
    receives,
    refused,
    resume,
    start,
)
from thawline.models.checks import orders
from thawline.models.history import Read, Stuck
from thawline.models.judge import Judgement, judge

SOUND = history(asks(MAY_PAY), approves(2), Read("tip", PAID, finished=True))


def anomalies(made, reference):
    return [finding.anomaly for finding in judge(made, reference).findings]


def test_a_sound_history_has_no_finding_and_no_doubt():
    assert judge(SOUND, PAY_MODEL) == Judgement((), frozenset())


def test_each_signature_is_reported_once_and_the_gravest_first():
    made = history(asks(MAY_PAY), Stuck("a"), approves(2), approves(3), Stuck("a"))
    assert anomalies(made, PAY_MODEL) == ["duplicate-effect", "stuck-thread"]


def test_the_consequences_of_a_misrouted_answer_are_not_reported():
    made = history(
        asks(NAME), resume(2, NAME, "Ada"), receives(2, AGE, "Ada"), ok(2, {"age": "Ada"})
    )
    assert anomalies(made, FORM_MODEL) == ["misrouted-answer"]


def test_too_many_orders_is_a_doubt(monkeypatch):
    monkeypatch.setattr(orders, "_STATES_MAX", 1)
    doubt = "the calls had too many serial orders"
    raced = history(
        asks(MAY_PAY),
        resume(2, MAY_PAY, "yes"),
        resume(3, MAY_PAY, "no"),
        ok(2, PAID),
        ok(3, UNPAID),
    )
    assert judge(raced, PAY_MODEL) == Judgement((), frozenset({doubt}))


def test_one_patient_caller_leaves_no_orders_to_try(monkeypatch):
    monkeypatch.setattr(orders, "_STATES_MAX", 0)
    assert judge(SOUND, PAY_MODEL) == Judgement((), frozenset())


@pytest.mark.parametrize("is_stuck", [True, False])
def test_a_refusal_beside_a_second_thread_is_in_doubt_only_if_its_thread_is_stuck(is_stuck):
    other = [start(2, "invoke", thread=1), ok(2), Read("b", ORDER, finished=True, thread=1)]
    again = [resume(3, MAY_PAY, "yes"), refused(3)] + [Stuck("calls change nothing")] * is_stuck
    made = history(asks(MAY_PAY), other[:2], again, other[2])
    judgement = judge(made, PAY_MODEL, other_reference=PAY_MODEL)
    assert any("refuses one thread" in reason for reason in judgement.unknowns) == is_stuck
    assert "stuck-thread" not in {finding.anomaly for finding in judgement.findings}
