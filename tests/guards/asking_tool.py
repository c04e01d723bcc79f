"""An app whose tool asks before it acts, and a guard that loses that tool's effect."""

from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import interrupt

from thawline.fuzz.worker.guard_adapters.base import Guarding


@tool
def close_account() -> str:
    """Close the account if a person agrees."""
    return "closed" if interrupt("Close it?") == "yes" else "kept"


def model(state):
    return {
        "messages": [AIMessage("", tool_calls=[{"name": "close_account", "args": {}, "id": "1"}])]
    }


graph = StateGraph(MessagesState).add_sequence([model, ("tools", ToolNode([close_account]))])
graph.add_edge(START, "model")


class Skips(Guarding):
    """It lets a tool ask, and does not enter it again on the resume."""

    def call(self, graph, request):
        self.is_resume = request.kind == "resume"
        return super().call(graph, request)

    def effect(self, name, arguments, perform):
        return None if self.is_resume else perform(None)
