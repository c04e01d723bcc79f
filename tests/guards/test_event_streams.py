import pytest
from langgraph.types import Command, interrupt

from thawline.guards import AdvisoryLock, Claim, Fence, NotAccepted, Once, OutcomeUnknown, Resume

# LangGraph deprecates version 3, which is the only one that its sync method has.
pytestmark = pytest.mark.filterwarnings("ignore:.*stream_events.*")


def approval(stage, chain, guard):
    paid = []

    def build(worker):
        def pay(state):
            answer = interrupt("pay?")
            paid.append(worker.guard.key("pay") if guard is Once and worker.guarded else None)
            return answer

        worker.guarded = True
        return chain(pay=pay).compile(worker.saver)

    worker = stage.worker(guard, build)
    return worker, worker.ask({"log": []}), paid


@pytest.mark.parametrize("guard", [AdvisoryLock, Claim, Fence, Once])
def test_version_2_gives_the_graphs_own_events(async_stage, chain, guard):
    worker, question, paid = approval(async_stage, chain, guard)
    arguments = (
        worker.guard,
        "stream_events",
        worker.graph,
        Resume((question, "yes")),
        worker.config,
    )
    events = worker.collect(*arguments, version="v2", exclude_names=["pay"])

    assert (events[0]["event"], events[-1]["data"]) == (
        "on_chain_start",
        {"output": {"log": ["yes"]}},
    )
    assert {event["name"] for event in events} == {"LangGraph"}
    if guard is not Claim:
        with pytest.raises(NotAccepted):
            worker.collect(*arguments)
    assert len(paid) == 1


def test_version_3(stage, chain):
    worker, question, paid = approval(stage, chain, Once)
    arguments = worker.graph, Resume((question, "yes")), worker.config

    async def aoutput():
        return await (await worker.guard.astream_events(*arguments, version="v3")).output()

    def output():
        if stage.is_async:
            return stage.run(aoutput())
        return worker.guard.stream_events(*arguments, version="v3").output

    assert output() == {"log": ["yes"]}
    with pytest.raises(NotAccepted):
        output()
    assert len(paid) == 1


@pytest.mark.parametrize("guard", [Fence, Once])
@pytest.mark.parametrize("durability", ["async", "exit"])
def test_a_run_that_bypasses_the_guard_is_refused_before_any_node(stage, chain, guard, durability):
    worker, _, paid = approval(stage, chain, guard)
    worker.guarded = False
    for given in (Command(resume="yes"), {"log": []}):
        with pytest.raises(NotAccepted, match="use the guard's"):
            worker.call(worker.graph, "invoke", given, worker.config, durability=durability)

    assert paid == []


def test_a_refusal_inside_a_node_is_not_the_calls_own(sync_stage, chain):
    def build(worker):
        def node(state):
            with_other_thread = {"configurable": {"thread_id": "other"}}
            assert worker.graph.get_state(with_other_thread).values == {}
            worker.graph.invoke({"log": []}, with_other_thread)

        return chain(node=node).compile(worker.saver)

    with pytest.raises(OutcomeUnknown, match="inside the graph"):
        sync_stage.worker(Fence, build).invoke({"log": []})
