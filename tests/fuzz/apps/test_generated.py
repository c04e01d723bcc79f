import pytest
from hypothesis import HealthCheck, assume, given, seed, settings
from hypothesis import strategies as st

from support.serial_caller import DURABILITIES, disagreements, draw_script
from thawline.fuzz.apps.known_issues import Situation, in_reach
from thawline.models.apps.catalog import generated_app
from thawline.models.graph.program import Moment, Program, Work
from thawline.models.graph.program_json import to_json
from thawline.models.reference import Input
from thawline.strategies.programs import programs

UNSEEN_BY_THIS_CALLER = {
    "bare_answer_used_again",
    "delta_keeps_unsaved_run",
    "next_is_empty_at_second_question",
    "subgraph_keeps_answered_question",
}


@pytest.mark.parametrize("use_async", [False, True], ids=["sync", "async"])
@pytest.mark.parametrize("durability", DURABILITIES)
def test_the_model_agrees_with_langgraph(durability, use_async):
    @seed(f"{durability} {use_async}")
    @settings(
        max_examples=25, database=None, deadline=None, suppress_health_check=list(HealthCheck)
    )
    @given(programs(), st.integers(0, 99))
    def check(program, script_seed):
        app = generated_app(to_json(program))
        script = draw_script(app, script_seed)
        abandons_a_turn = any(
            isinstance(step, Input) and not app.reference.outcome(script[:index]).finished
            for index, step in enumerate(script[1:], start=1)
        )
        reach = in_reach(Situation(program, durability, abandons_a_turn))
        assume({issue.name for issue in reach} <= UNSEEN_BY_THIS_CALLER)
        assert disagreements(app, script, use_async, durability, to_json(program)) == {}

    check()


def test_the_model_does_not_follow_langgraph_in_repeating_a_task_on_retry():
    program = Program(Work(tasks=((Work(effect=True),),), fails=Moment.AFTER))
    app = generated_app(to_json(program))
    departures = disagreements(app, draw_script(app, 0), False, "sync", program)
    expected, observed = departures["effects"]
    assert (len(expected), len(observed)) == (1, 2)
