"""A chat in which a model drafts a reply and then revises it."""

from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.pregel import Pregel
from langgraph.types import Checkpointer

from thawline.fuzz.worker.gates.effects import worker_name


class ScriptedModel(BaseChatModel):
    """Signs each reply, so that a report can tell whose answer the thread kept."""

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def _generate(self, messages: list[BaseMessage], *args: Any, **kwargs: Any) -> ChatResult:
        reply = AIMessage(f"{worker_name()}'s answer to message {len(messages)}")
        return ChatResult(generations=[ChatGeneration(message=reply)])

    async def _agenerate(
        self, messages: list[BaseMessage], *args: Any, **kwargs: Any
    ) -> ChatResult:
        # The default would hand `_generate` to a thread.
        return self._generate(messages)


model = ScriptedModel()


def reply(state: MessagesState) -> MessagesState:
    return {"messages": [model.invoke(state["messages"])]}


async def async_reply(state: MessagesState) -> MessagesState:
    return {"messages": [await model.ainvoke(state["messages"])]}


def build(checkpointer: Checkpointer, use_async: bool) -> Pregel[Any, Any, Any, Any]:
    graph = StateGraph(MessagesState)
    graph.add_node("draft", async_reply if use_async else reply)
    graph.add_node("revise", async_reply if use_async else reply)
    graph.add_edge(START, "draft")
    graph.add_edge("draft", "revise")
    return graph.compile(checkpointer)
