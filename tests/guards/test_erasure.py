import pytest
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.types import interrupt

from thawline.guards import Claim, Fence, NotAccepted, Once, OutcomeUnknown, ResultUnavailable

THREAD = "the thread of kim"


needs_prune = pytest.mark.skipif("prune" not in vars(PostgresSaver), reason="it cannot prune")


def erase(worker, how):
    if how == "delete_thread":
        worker.call(worker.saver, "delete_thread", THREAD)
    else:
        worker.call(worker.saver, "prune", [THREAD], strategy=how)


def on_thread(worker):
    worker.config = {"configurable": {"thread_id": THREAD}}
    return worker


@pytest.mark.parametrize("how", ["delete_thread", pytest.param("delete", marks=needs_prune)])
def test_results_go_but_their_effects_stay_done(stage, chain, how):
    def build(worker):
        def node(state):
            worker.guard.run("look up", lambda: "iban of kim")
            worker.guard.run("pay", lambda: "receipt of kim", key="order of kim")

        return chain(node=node).compile(worker.saver)

    worker = on_thread(stage.worker(Claim, build))
    worker.invoke({"log": []}, request_id="1")
    worker.guard.run("pay", lambda: "receipt of bob", key="2")
    assert "iban of kim" in stage.dump()
    erase(worker, how)

    assert "kim" not in stage.dump()
    assert worker.guard.run("pay", list, key="2") == "receipt of bob"
    with pytest.raises(ResultUnavailable, match="erased"):
        worker.guard.run("pay", list, key="order of kim")
    with pytest.raises(ResultUnavailable, match="erased"):
        worker.invoke({"log": []}, request_id="1")


@pytest.mark.parametrize("how", ["delete_thread", pytest.param("delete", marks=needs_prune)])
def test_answers_go(stage, chain, how):
    def build(worker):
        builder = chain(ask=lambda _: interrupt("iban?"), pay=lambda _: worker.guard.key("pay") / 0)
        return builder.compile(worker.saver)

    worker = on_thread(stage.worker(Once, build))
    with pytest.raises(TypeError):
        worker.answer(worker.ask({"log": []}), "iban of kim")
    assert "iban of kim" in stage.dump()
    erase(worker, how)

    assert "kim" not in stage.dump()


def test_a_result_that_comes_after_the_deletion_is_not_kept(sync_stage, chain):
    def build(worker):
        def look_up():
            erase(worker, "delete_thread")
            return "iban of kim"

        return chain(node=lambda _: worker.guard.run("look up", look_up)).compile(worker.saver)

    on_thread(sync_stage.worker(Claim, build)).invoke({"log": []})

    assert "kim" not in sync_stage.dump()


@needs_prune
def test_pruning_to_the_tip_keeps_only_what_an_unfinished_turn_needs(sync_stage, chain):
    def build(worker):
        def node(state):
            return worker.guard.run("pay", lambda: f"receipt {state['log'][-1]}"), interrupt("ok?")

        return chain(node=node).compile(worker.saver)

    worker = on_thread(sync_stage.worker(Claim, build))
    worker.answer(worker.ask({"log": ["one"]}), "yes")
    question = worker.ask({"log": ["two"]})
    erase(worker, "keep_latest")
    assert "receipt one" not in sync_stage.dump()
    assert worker.answer(question, "yes")["log"][-1] == ("receipt two", "yes")
    erase(worker, "keep_latest")

    assert "receipt" not in sync_stage.dump()


@needs_prune
def test_a_busy_thread_is_not_pruned(sync_stage, chain):
    pause = sync_stage.pause()
    worker = on_thread(
        sync_stage.worker(Fence, lambda w: chain(a=lambda _: pause()).compile(w.saver))
    )
    other = {"configurable": {"thread_id": "other"}}
    worker.invoke({"log": []}, other)
    running = sync_stage.freeze(pause, worker.invoke, {"log": [1]})
    with pytest.raises(NotAccepted, match="busy"):
        erase(worker, "delete")
    with pytest.raises(OutcomeUnknown, match="other threads were pruned"):
        worker.saver.prune([THREAD, "other"], strategy="delete")
    pause.release()

    assert running.result() == worker.state().values == {"log": [1, None]}
    assert worker.graph.get_state(other).values == {}
