"""A `create_agent` agent that asks to refund two orders at once. A reviewer decides on each."""

from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.tools import ToolRuntime
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, ToolCall
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import StructuredTool
from langgraph.pregel import Pregel
from langgraph.types import Checkpointer, RetryPolicy

from thawline.fuzz.worker.gates.effects import aperform, perform
from thawline.models.apps.specs import FLAKY_ORDER, ORDERS


class ScriptedModel(BaseChatModel):
    """Asks for the refunds, and says that it is done once they have results."""

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, *args: Any, **kwargs: Any) -> "ScriptedModel":
        return self

    def _generate(self, messages: list[BaseMessage], *args: Any, **kwargs: Any) -> ChatResult:
        calls = [ToolCall(name="refund", args={"order": each}, id=each) for each in ORDERS]
        is_asked = messages[-1].type == "human"
        reply = AIMessage("", tool_calls=calls) if is_asked else AIMessage("Done.")
        return ChatResult(generations=[ChatGeneration(message=reply)])

    async def _agenerate(
        self, messages: list[BaseMessage], *args: Any, **kwargs: Any
    ) -> ChatResult:
        # The default would hand `_generate` to a thread.
        return self._generate(messages)


def refund(order: str, runtime: ToolRuntime) -> str:
    """Refund an order."""
    look_up(order, runtime)
    perform("refund", {"order": order})
    return f"refunded {order}"


async def async_refund(order: str, runtime: ToolRuntime) -> str:
    look_up(order, runtime)
    await aperform("refund", {"order": order})
    return f"refunded {order}"


def look_up(order: str, runtime: ToolRuntime) -> None:
    assert runtime.execution_info is not None
    if order == FLAKY_ORDER and runtime.execution_info.node_attempt == 1:
        raise ConnectionError("the order service timed out")


def build(checkpointer: Checkpointer, use_async: bool) -> Pregel[Any, Any, Any, Any]:
    tool = StructuredTool.from_function(refund, async_refund if use_async else None)
    review = HumanInTheLoopMiddleware(
        {"refund": {"allowed_decisions": ["approve", "reject"], "description": "Refund?"}}
    )
    agent = create_agent(ScriptedModel(), [tool], middleware=[review], checkpointer=checkpointer)
    agent.nodes["tools"].retry_policy = [RetryPolicy(initial_interval=0.01, jitter=False)]
    agent.stream_channels = ["messages"]  # Or a read would show the middleware's private keys.
    return agent
