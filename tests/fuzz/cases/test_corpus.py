from dataclasses import replace

import pytest
from packaging.specifiers import SpecifierSet

from support.runs import CORPUS, corpus_case, effect_calls, ending_of, events
from thawline.fuzz.cases.store import write_case
from thawline.fuzz.cases.tree import drawn
from thawline.fuzz.cases.versions import versions
from thawline.fuzz.config.guards import candidates
from thawline.fuzz.config.installed import why_unsupported
from thawline.fuzz.search.guard_trial import with_guard_tried
from thawline.fuzz.search.replay import replay_case
from thawline.models.apps.catalog import APPS
from thawline.models.checks.facts import Facts
from thawline.models.faults import FAULTS
from thawline.models.history import Read, Saved, TaskStarted
from thawline.models.moves import Resume
from thawline.models.reference import Answers, Input, Task

CASES = {path.stem: corpus_case(path.stem) for path in sorted(CORPUS.glob("*.json"))}
# A replay under a guard searches near each freeze, which is slow for eight of them.
CLAIMED = [
    name
    for name, case in CASES.items()
    if case.finding
    and "eight" not in name
    and case.stopped_by != ""
    and not {"edit", "cancel", "effect-error"} & {*case.faults}
    and candidates(case.target.guard, case.faults, case.needs.pgbouncer, case.finding.anomaly)
]


@pytest.fixture(autouse=True)
def where_the_cases_were_recorded(in_scratch_folder, monkeypatch):
    monkeypatch.chdir(CORPUS.parent)


def by_workers(names):
    """Cases that share a target come together, so that its workers start once."""
    return sorted(names, key=lambda name: repr(CASES[name].target))


def skip_if_unmet(case):
    for why in filter(None, map(why_unsupported, case.faults)):
        pytest.skip(why)
    for package, specifier in case.needs.versions.items():
        if not SpecifierSet(specifier).contains(versions()[package], prereleases=True):
            pytest.skip(f"it needs {package}{specifier}")


def run(workers, name):
    case = CASES[name]
    return workers.evaluator(case.plan).run(case.schedule)


@pytest.mark.parametrize("name", by_workers(CASES))
def test_a_case_replays_exactly_as_recorded(workers, request, name):
    case = CASES[name]
    skip_if_unmet(case)
    replayed = replay_case(workers.evaluator(case.plan), CORPUS, case)
    assert case.note
    assert (replayed.as_recorded, replayed.match) == (True, "exactly")
    now = replayed.now
    assert (now.finding, now.faults) == (case.finding, case.faults)
    if request.config.getoption("--update-reports"):
        case = replace(case, story=now.story, ledger=now.ledger)
        case = replace(case, checkpoints=now.checkpoints, lineage=())
        write_case(CORPUS / f"{name}.json", case)
    assert (now.story, now.ledger) == (case.story, case.ledger)
    assert tuple(drawn(now.checkpoints)) == (case.lineage or tuple(drawn(case.checkpoints)))


@pytest.mark.parametrize("name", by_workers(CLAIMED))
def test_the_guard_that_a_report_names_stops_the_case(workers, name):
    case = CASES[name]
    guard = with_guard_tried(workers.evaluator(case.plan), case).stopped_by
    assert guard
    plan = replace(case.plan, target=replace(case.target, guard=guard))
    assert replay_case(workers.evaluator(plan), CORPUS, case).result == "fixed"


def test_every_fault_has_a_failing_case():
    assert {fault for case in CASES.values() if case.finding for fault in case.faults} == set(
        FAULTS
    )


@pytest.mark.parametrize(
    ("name", "deletions"), [("approval-eight-resumes", 8), ("approval-eight-resumes-claimed", 1)]
)
def test_eight_resumes_in_one_process(workers, name, deletions):
    played, findings = run(workers, name)
    resumes = [move for move in played.moves if isinstance(move, Resume)]
    assert [move.worker for move in resumes] == ["A"] * 8
    assert [ending_of(played, move.call).status for move in resumes] == ["ok"] * 8
    assert len(effect_calls(played)) == deletions
    assert bool(findings) == (deletions > 1)


def test_the_form_runs_four_times_as_the_model_predicts(workers):
    app, node = APPS["form"], Task(0, "form")
    script = (Input(0, app.inputs[0]),)
    for value in ("Ada", 36, "London"):
        (question,) = app.reference.outcome(script).pending
        script += (Answers(((question, value),)),)
    predicted = app.reference.outcome(script)
    played, _ = run(workers, "form-three-answers")

    filled = {"title": "Sign up", "name": "Ada", "age": 36, "city": "London"}
    assert (predicted.executions, predicted.values) == ({node: 4}, filled)
    assert [event.task for event in events(played, TaskStarted)] == [node] * 4
    assert events(played, Read)[-1].values == filled


@pytest.mark.parametrize("style", ["together", "one-at-a-time"])
def test_parallel_approvals_each_get_their_own_answer(workers, style):
    played, _ = run(workers, f"parallel-approvals-{style}")
    assert events(played, Read)[-1].values == {"decisions": ["a:yes", "b:no"]}


def test_a_stale_writer_buries_the_answer_that_was_reported(workers):
    played, findings = run(workers, "chat-stale-writer")
    saves, tip = events(played, Saved), events(played, Read)[-1]
    first_of_b = next(index for index, save in enumerate(saves) if save.call == 2)
    tip_at_freeze = saves[first_of_b - 1].checkpoint.id
    facts = Facts(played.history)
    children = [one for one in played.history.stored if one.parent == tip_at_freeze]

    assert [finding.anomaly for finding in findings] == ["forked-lineage", "lost-write"]
    assert [facts.writers["", child.id].started.worker for child in children] == ["B", "A"]
    assert ending_of(played, 2).status == "ok"
    assert ending_of(played, 2).value["messages"][-1]["content"] == "B's answer to message 2"
    assert [one for _, one in facts.buried] == [save.checkpoint for save in saves if save.call == 2]
    assert tip.checkpoint == children[1].id
    assert tip.values["messages"][-1]["content"] == "A's answer to message 2"
