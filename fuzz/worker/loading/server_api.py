"""The handlers for `--server`: calls over the routes of LangGraph's server API."""

from typing import Any

from thawline.fuzz.config.handlers import Handlers
from thawline.fuzz.errors import UsageError


def handlers_for(app: Any, graph_id: str | None) -> Handlers:
    """Without a `graph_id`, the server must have one graph."""

    async def assistant(client: Any) -> str:
        if graph_id:
            return graph_id
        response = (await client.post("/assistants/search", json={})).raise_for_status()
        names = sorted({one["graph_id"] for one in response.json()})
        if len(names) != 1:
            raise UsageError(
                f"name one of the server's graphs, as langgraph.json:GRAPH: {', '.join(names)}"
            )
        return str(names[0])

    async def run(client: Any, thread_id: str, config: Any, context: Any, **order: Any) -> None:
        configurable = {k: v for k, v in config["configurable"].items() if k != "thread_id"}
        body = {"assistant_id": await assistant(client), **order}
        body |= (
            {"config": config | {"configurable": configurable}}
            if configurable or len(config) > 1
            else {}
        )
        body |= {} if context is None else {"context": context}
        await client.post(f"/threads/{thread_id}/runs/wait", json=body)

    async def invoke(client: Any, thread_id: str, config: Any, context: Any, input: Any) -> None:
        made = await client.post(
            "/threads", json={"thread_id": thread_id, "if_exists": "do_nothing"}
        )
        if made.is_success:
            await run(client, thread_id, config, context, input=input)

    async def resume(
        client: Any, thread_id: str, config: Any, context: Any, answer: Any, question: Any
    ) -> None:
        await run(client, thread_id, config, context, command={"resume": {question.id: answer}})

    return Handlers(app=app, invoke=invoke, resume=resume)
