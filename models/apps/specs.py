"""What the author of each built-in app meant it to do, told to the graph model."""

from thawline.models.graph.spec import (
    GOTO,
    START,
    Channel,
    Context,
    Function,
    Graph,
    Send,
    State,
    chain,
)
from thawline.models.values import ANY, Json

_MESSAGES = {"messages": Channel.REDUCER}
_FORM = dict.fromkeys(("title", "name", "age", "city", "complete"), Channel.LAST_VALUE)

ORDERS = ("A", "B")
FLAKY_ORDER = "B"
"""The first attempt to refund it fails, before the effect."""


def approval() -> Graph:
    record = {"record_id": 42}

    async def agent(context: Context, state: State) -> State:
        call = {"name": "delete_record", "args": record}
        return {"messages": [{"role": "ai", "content": "", "tool_calls": [call]}]}

    async def tools(context: Context, state: State) -> State:
        if await context.ask("Delete record 42?") != "yes":
            return {"messages": [{"role": "tool", "content": "kept"}]}
        await context.perform("delete_record", record)
        return {"messages": [{"role": "tool", "content": "deleted"}]}

    return chain(_MESSAGES, agent, tools)


def agent() -> Graph:
    calls = [{"name": "refund", "args": {"order": order}} for order in ORDERS]
    request = {
        "action_requests": [{**call, "description": "Refund?"} for call in calls],
        "review_configs": [
            {"action_name": "refund", "allowed_decisions": ["approve", "reject"]} for _ in calls
        ],
    }
    review = "HumanInTheLoopMiddleware.after_model"

    async def model(context: Context, state: State) -> State:
        if state["messages"][-1]["role"] == "human":
            return {"messages": [{"role": "ai", "content": "", "tool_calls": calls}]}
        return {"messages": [{"role": "ai", "content": "Done."}]}

    async def after_model(context: Context, state: State) -> State:
        if "tool_calls" not in state["messages"][-1]:
            return {}
        decisions = (await context.ask(request))["decisions"]
        pairs = zip(ORDERS, decisions, strict=True)
        approved = [order for order, decision in pairs if decision["type"] == "approve"]
        rejections = [{"role": "tool", "content": ANY}] * (len(ORDERS) - len(approved))
        sends = [Send("tools", order) for order in approved]
        return {"messages": rejections, GOTO: sends or ["model"]}

    async def tools(context: Context, order: Json) -> State:
        if order == FLAKY_ORDER:
            await context.fail_first_attempt()
        await context.perform("refund", {"order": order})
        return {"messages": [{"role": "tool", "content": f"refunded {order}"}]}

    return Graph(
        channels=_MESSAGES,
        nodes=(
            Function("model", model),
            Function(review, after_model),
            Function("tools", tools, retries=True),
        ),
        edges=((START, "model"), ("model", review), ("tools", "model")),
    )


def chat() -> Graph:
    async def draft(context: Context, state: State) -> State:
        return {"messages": [{"role": "ai", "content": ANY}]}

    async def revise(context: Context, state: State) -> State:
        return {"messages": [{"role": "ai", "content": ANY}]}

    return chain(_MESSAGES, draft, revise)


def parallel_approvals() -> Graph:
    def approver(name: str) -> Function:
        async def approve(context: Context, state: State) -> State:
            answer = await context.ask(f"Approve {name}?")
            return {"decisions": [f"{name}:{answer}"]}

        return Function(name, approve)

    return Graph(
        channels={"decisions": Channel.REDUCER},
        nodes=(approver("a"), approver("b")),
        edges=((START, "a"), (START, "b")),
    )


def form() -> Graph:
    async def form(context: Context, state: State) -> State:
        return {field: await context.ask(field) for field in ("name", "age", "city")}

    return chain(_FORM, form)


def form_conditional() -> Graph:
    async def form(context: Context, state: State) -> State:
        # No account exists when the task begins, so it owes both questions.
        await context.perform("create_account", {"name": await context.ask("name")})
        return {"complete": await context.ask("age") is not None}

    return chain(_FORM, form)


def form_while_true() -> Graph:
    async def form(context: Context, state: State) -> State:
        while (age := await context.ask("age")) < 0:
            await context.perform("report_rejection", {"answer": age})
        return {"age": age}

    return chain(_FORM, form)


def form_effect_between() -> Graph:
    async def form(context: Context, state: State) -> State:
        name = await context.ask("name")
        await context.perform("send_welcome", {"name": name})
        return {"name": name, "age": await context.ask("age")}

    return chain(_FORM, form)
