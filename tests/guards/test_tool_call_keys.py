"""Under `create_agent`, a tool call has one key whatever happens to the calls beside it."""

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, ToolRetryMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode

from thawline.guards import AmbiguousEffect

ASK = {"messages": ["Refund them."]}
APPROVE, REJECT = {"type": "approve"}, {"type": "reject"}


class Model(BaseChatModel):
    """Its nth reply refunds the orders in `replies[n]`, under ids that it never uses again."""

    replies: list
    calls: int = 0
    _llm_type = "scripted"

    def bind_tools(self, tools, **_):
        return self

    def _generate(self, messages, *_, **__):
        self.calls += 1
        orders = [*self.replies, ""][sum(message.type == "ai" for message in messages)]
        calls = [
            {"name": "refund", "args": {"order": order}, "id": f"{self.calls}-{position}"}
            for position, order in enumerate(orders)
        ]
        return ChatResult(generations=[ChatGeneration(message=AIMessage("", tool_calls=calls))])


def refund_tool(bank, worker, after=lambda: None):
    @tool
    def refund(order: str) -> str:
        """Refund an order."""
        return (bank.pay(worker, order), after())[0]

    return refund


def reviewed(stage, bank, model):
    def build(worker):
        review = HumanInTheLoopMiddleware({"refund": True})
        tools = [refund_tool(bank, worker)]
        return create_agent(model, tools, middleware=[review], checkpointer=worker.saver)

    return stage.worker(bank.guard_class, build)


def decide(worker, result, *decisions):
    return worker.answer(result["__interrupt__"][0], {"decisions": list(decisions)})


def asked_again(worker):
    return worker.invoke(None, worker.before("HumanInTheLoopMiddleware.after_model"))


def receipts(result):
    return [message.content for message in result["messages"] if message.type == "tool"]


def test_a_rejection_does_not_renumber_the_other_calls(stage, bank):
    worker = reviewed(stage, bank, Model(replies=["AB"]))
    decide(worker, worker.invoke(ASK), REJECT, APPROVE)
    result = decide(worker, asked_again(worker), APPROVE, APPROVE)

    assert bank.paid == ["B", "A"]
    assert receipts(result) == ["paid A", "paid B"]


def test_a_message_that_was_rejected_whole_does_not_renumber_the_next(sync_stage, bank):
    worker = reviewed(sync_stage, bank, Model(replies=["A", "C"]))
    decide(worker, decide(worker, worker.invoke(ASK), REJECT), APPROVE)
    result = decide(worker, decide(worker, asked_again(worker), APPROVE), APPROVE)

    assert bank.paid == ["C", "A"]
    assert receipts(result) == ["paid A", "paid C"]


def test_equal_calls_are_separate_actions(sync_stage, bank):
    worker = reviewed(sync_stage, bank, Model(replies=["AA", "A"]))
    decide(worker, decide(worker, worker.invoke(ASK), APPROVE, APPROVE), APPROVE)

    assert bank.paid == ["A"] * 3


def test_a_model_that_is_asked_again_must_ask_for_the_same(sync_stage, bank):
    model = Model(replies=["A"])
    worker = reviewed(sync_stage, bank, model)
    decide(worker, worker.invoke(ASK), APPROVE)
    assert receipts(decide(worker, worker.invoke(None, worker.before("model")), APPROVE)) == [
        "paid A"
    ]
    model.replies = ["CA"]
    with pytest.raises(AmbiguousEffect, match="another list"):
        decide(worker, worker.invoke(None, worker.before("model")), APPROVE, APPROVE)

    assert bank.paid == ["A"]


def test_a_call_that_a_reviewer_edits_does_not_get_the_old_receipt(sync_stage, bank):
    worker = reviewed(sync_stage, bank, Model(replies=["A"]))
    decide(worker, worker.invoke(ASK), APPROVE)
    edit = {"type": "edit", "edited_action": {"name": "refund", "args": {"order": "Z"}}}

    with pytest.raises(AmbiguousEffect, match="other arguments"):
        decide(worker, asked_again(worker), edit)


def test_a_tool_that_middleware_retries_keeps_its_key(stage, bank):
    failures = [ConnectionError(), ConnectionError()]

    def fail():
        if failures:
            raise failures.pop()

    def build(worker):
        retry = ToolRetryMiddleware(initial_delay=0, jitter=False)
        tools, model = [refund_tool(bank, worker, fail)], Model(replies=["AB"])
        return create_agent(model, tools, middleware=[retry], checkpointer=worker.saver)

    assert receipts(stage.worker(bank.guard_class, build).invoke(ASK)) == ["paid A", "paid B"]
    assert (sorted(bank.paid), failures) == (["A", "B"], [])


def test_calls_that_share_an_id_do_not_share_a_key(sync_stage, bank):
    def build(worker):
        builder = StateGraph(MessagesState).add_node("tools", ToolNode([refund_tool(bank, worker)]))
        return builder.add_edge(START, "tools").compile(worker.saver)

    def refunding(orders):
        calls = [{"name": "refund", "args": {"order": order}, "id": "0"} for order in orders]
        return {"messages": [AIMessage("", tool_calls=calls)]}

    worker = sync_stage.worker(bank.guard_class, build)
    assert receipts(worker.invoke(refunding("AB"))) == ["paid A", "paid B"]
    with pytest.raises(AmbiguousEffect, match="told apart"):
        worker.invoke(refunding("CC"))
