import pytest

from thawline import Schedule

pytest.importorskip("langchain")

ASKED = {"inputs": [{"messages": [{"role": "user", "content": "Tidy up."}]}], "answers": []}
APPROVE = {"decisions": [{"type": "approve"}]}


def race(gate, answer=APPROVE):
    return Schedule().invoke().resume("A", answer).freeze(gate).resume("B", answer)


def duplicated(report):
    return [f.story.partition("\n")[0] for f in report.findings if f.anomaly == "duplicate-effect"]


def test_decisions_are_drawn_from_the_interrupt_and_tools_are_effects(check):
    check("agents.py:one_closing", faults="none", **ASKED).assert_passed()
    report = check("agents.py:one_closing", schedule=race("effect close_mailbox"), **ASKED)
    assert duplicated(report) == ["duplicate-effect: close_mailbox"]


def test_a_read_only_tool_may_repeat(check):
    takeover = Schedule().invoke().freeze("node tools").proceed("B")
    options = ASKED | {"schedule": takeover, "contract": "at-most-once"}
    assert duplicated(check("agents.py:one_closing", **options)) == ["duplicate-effect: look_up"]
    check("agents.py:one_closing", read_only=["look_up"], **options).assert_passed()


def test_an_approval_sent_twice_approves_the_next_call_too(check):
    twice = Schedule().invoke().resume("A", APPROVE, by_id=False).resend("A", 2)
    report = check("agents.py:two_closings", schedule=twice, **ASKED)
    assert {"misrouted-answer", "unapproved-effect"} == {f.anomaly for f in report.findings}


def test_a_tool_that_asks_first_is_not_counted_for_asking(check):
    options = ASKED | {"answers": ["yes", "no"]}
    check("agents.py:asking_tool", faults="none", **options).assert_passed()
    assert duplicated(check("agents.py:asking_tool", schedule=race("effect", "yes"), **options))


def test_the_claim_stops_a_tool_from_repeating(check):
    options = ASKED | {"guard": "claim", "contract": "at-most-once"}
    check("agents.py:one_closing", schedule=race("effect close_mailbox"), **options).assert_passed()


@pytest.mark.parametrize(
    ("replies", "closed"),
    [([], "example"), ([{"tool_calls": [{"name": "close_mailbox", "args": {"name": "x"}}]}], "x")],
)
def test_a_providers_model_gets_a_stand_in(check, replies, closed):
    pytest.importorskip("langchain_anthropic")
    report = check(
        "agents.py:with_provider",
        env={"ANTHROPIC_API_KEY": "dummy"},
        replies=replies,
        schedule=race("effect close_mailbox"),
        **ASKED,
    )
    assert f'close_mailbox(name="{closed}")' in report.findings[0].story


def test_deepagents_works_unmodified(check):
    pytest.importorskip("deepagents")
    check("agents.py:deep", guard="advisory-lock", **ASKED).assert_passed()
    report = check("agents.py:deep", schedule=race("effect close_mailbox"), **ASKED)
    assert duplicated(report) == ["duplicate-effect: close_mailbox"]
