import json
from pathlib import Path

import pytest
from langgraph.checkpoint import base

from thawline import assert_saver_passes
from thawline.fuzz.cases.store import write_case
from thawline.fuzz.cli.main import run
from thawline.fuzz.errors import UsageError
from thawline.fuzz.gate import report, session
from thawline.fuzz.gate.case import read_gate_case
from thawline.fuzz.gate.events import Brief
from thawline.fuzz.gate.replay import replay_gate_cases
from thawline.fuzz.gate.session import run_gate
from thawline.fuzz.search.events import Finished
from thawline.models.store import known

ROOT = Path(__file__).parents[2]
PATCHES = f"{ROOT}/bench/gate_patches.py"
FACTORIES = f"{Path(__file__).parent}/factories.py"
SHARED = ROOT.parent / "shared" / "savers"
STOCK_CASE = ROOT / "corpus" / "gate" / "put-loses-values-to-delete.json"


@pytest.fixture
def gate(lab, tmp_path, monkeypatch):
    monkeypatch.setattr(session, "RUNS_MIN", dict.fromkeys(session.RUNS_MIN, 1))

    def decide(saver, levels, runs, **more):
        more.setdefault("corpus", tmp_path / "corpus")
        brief = Brief(saver, 1, None, runs, levels=tuple(levels.split(",")), **more)
        return run_gate(lab, brief, lambda reported: write_case(reported.path, reported.case))

    return decide


def new(decision):
    return [one for one in decision.findings if not one.known]


def replay(lab, path, saver=None):
    cases, ignore = [(path, read_gate_case(path))], lambda *_: None
    return replay_gate_cases(lab, cases, saver, ignore, ignore, False, False, Finished("pass"))


def test_the_stock_saver_passes_with_its_known_findings(gate):
    decision = gate("postgres", "store,concurrency,crashes,graphs,ownership", 6)
    verdicts = [result.verdict for result in decision.levels.values()]
    assert (decision.verdict, verdicts) == ("pass", [*["pass"] * 4, "untested", "absent"])
    assert {one.finding.signature for one in decision.findings} == set(known.KNOWN[:3])
    assert all(finding["known"] for finding in report.as_json(decision)["findings"])


@pytest.mark.parametrize(
    ("patch", "level", "runs", "cause"),
    [
        ("DeleteForgetsBlobs", "store", 4, "stays in the database"),
        ("CachesById", "store", 5, "write is missing"),
        ("CutsLongNamespaces", "store", 4, "BrokenPromise"),
        ("LockLeftByList", "store", 4, "waits for ever"),
        ("ReadInTwoStatements", "concurrency", 30, "when get_tuple is held"),
        ("DeleteWithoutTransaction", "crashes", 12, "when delete_thread is killed"),
    ],
)
def test_a_wrong_patch_fails_with_a_small_case(gate, patch, level, runs, cause):
    decision = gate(f"{PATCHES}:{patch}", level, runs)
    (found,) = new(decision)
    assert (decision.verdict, decision.levels[level].verdict) == ("fail", "fail")
    assert cause in found.finding.cause
    assert found.case.shrunk and len(found.case.moves) <= 4
    assert read_gate_case(found.path) == found.case


def test_paging_by_key_is_harmless(gate):
    assert gate(f"{PATCHES}:PagedByKey", "store,concurrency", 6).verdict == "pass"


def test_a_baseline_mutes_its_findings_and_names_the_mended(gate, lab):
    saver = f"{PATCHES}:InclusiveBefore"
    baseline = {
        one.finding.signature: one.path for one in new(gate(saver, "store", 2, findings_max=9))
    }
    same = gate(saver, "store", 2, baseline=baseline)
    assert (same.verdict, same.mended) == ("pass", ())
    other = gate(f"{PATCHES}:LastWriteWins", "store", 1, baseline=baseline)
    assert (other.verdict, set(other.mended)) == ("fail", set(baseline))
    path = next(iter(baseline.values()))
    assert [replay(lab, path, saver).verdict for saver in (None, "postgres")] == ["fail", "pass"]


def test_the_corpus_is_replayed_first(gate, tmp_path):
    case = json.loads(STOCK_CASE.read_text())
    put = {"do": "ask", "op": {"do": "put", "id": 10}}
    case |= {"gate": "store", "moves": [put, {"do": "ask", "op": {"do": "list", "before": 10}}]}
    (tmp_path / "case.json").write_text(json.dumps(case))
    decision = gate(f"{PATCHES}:InclusiveBefore", "store", 1, corpus=tmp_path)
    assert (decision.verdict, decision.levels["store"].runs) == ("fail", 0)


def test_graphs_find_a_saver_that_drops_questions(gate):
    (found,) = new(gate(f"{PATCHES}:DropsAnswers", "graphs", 6))
    assert found.level == "graphs" and found.case.program


def test_an_upgrade_must_keep_what_the_previous_saver_wrote(gate):
    options = {"previous_saver": "postgres", "required": ("upgrade",)}
    assert gate("postgres-async", "upgrade", 1, **options).verdict == "pass"
    (found,) = new(gate(f"{PATCHES}:UnmarkedCompression", "upgrade", 1, **options))
    assert "the previous saver wrote first" in found.finding.cause


@pytest.mark.parametrize(
    ("saver", "verdict"),
    [
        ("postgres", "fail"),
        (f"{FACTORIES}:checks_then_writes", "fail"),
        (f"{FACTORIES}:checks_under_a_lock", "pass"),
        (f"{FACTORIES}:fenced", "pass"),
    ],
    ids=lambda name: name.rpartition(":")[2],
)
def test_ownership_when_it_is_required(gate, saver, verdict):
    assert gate(saver, "ownership", 4, required=("ownership",)).verdict == verdict


@pytest.mark.parametrize("form", ["context_manager", "gives_async_context_manager", "registered"])
def test_forms_of_factory(gate, form):
    if form == "registered":
        pytest.importorskip("langgraph.checkpoint.conformance")
    assert gate(f"{FACTORIES}:{form}", "store", 2).verdict == "pass"


@pytest.mark.parametrize(("name", "words"), [("raises", "no such server"), ("hollow", "neither")])
def test_an_unusable_saver_never_passes(gate, name, words):
    with pytest.raises(UsageError, match=words):
        gate(f"{FACTORIES}:{name}", "store", 1)


def test_a_required_level_that_cannot_be_tested_is_inconclusive(gate):
    decision = gate("memory", "crashes,graphs", 2, required=("crashes",))
    assert decision.verdict == "inconclusive" and "two processes" in decision.reason
    assert decision.levels["graphs"].verdict == "pass"


def test_a_level_that_is_short_of_its_minimum_is_no_pass(lab, tmp_path):
    decision = run_gate(lab, Brief("postgres", 1, None, 5, levels=("store",), corpus=tmp_path), id)
    assert (decision.verdict, decision.levels["store"].verdict) == ("inconclusive", "partial")
    assert "had 5 of the 20 runs" in decision.reason


def test_without_a_limit_a_slow_machine_still_gives_each_level_its_minimum(
    lab, tmp_path, monkeypatch
):
    monkeypatch.setattr(session._Session, "_slot", lambda *_: 0)
    levels = ("store", "crashes", "graphs")
    brief = Brief("postgres", 1, is_default=True, levels=levels, corpus=tmp_path)
    decision = run_gate(lab, brief, id)
    assert decision.verdict == "pass"
    assert [decision.levels[level].runs for level in levels] == [20, 30, 20]


def test_sqlite_is_held_between_statements(gate):
    pytest.importorskip("langgraph.checkpoint.sqlite")
    (found,) = new(gate("sqlite", "concurrency", 8, required=("concurrency",)))
    # It reads a checkpoint and its writes in two snapshots, which docs/checkpointers.md explains.
    assert "when get_tuple is held" in found.finding.cause


@pytest.mark.skipif(not SHARED.is_dir(), reason="the patches are not here")
@pytest.mark.skipif(not hasattr(base, "writes_sort_key"), reason="this LangGraph asks for no order")
@pytest.mark.parametrize(
    ("name", "level"), [("slim_write_rows", "store"), ("clustered_writes", "concurrency")]
)
def test_given_patches(gate, name, level):
    assert gate(f"{SHARED / name}.py:make", level, 4).verdict == "fail"


def test_show_tells_the_statements_that_interleaved(capsys):
    assert run(["show", str(STOCK_CASE)]) == 0
    story = capsys.readouterr().out
    marks = ["DELETE checkpoints", "INSERT checkpoint_blobs", "delete_thread: COMMIT"]
    assert sorted(marks, key=story.index) == marks


@pytest.mark.parametrize(
    "change",
    [
        {"moves": [{"do": "ask", "op": {"do": "drop"}}]},
        {"moves": [{"do": "ask", "op": {"do": "put", "id": 1, "values": [["a", "code#1"]]}}]},
        {"moves": [{"do": "kill", "worker": "Z"}]},
        {"gate": "upgrade"},
        {"format": 2},
        {"saver": "postgress"},
    ],
)
def test_a_broken_case_gets_one_line(tmp_path, capsys, change):
    path = tmp_path / "case.json"
    path.write_text(json.dumps(json.loads(STOCK_CASE.read_text()) | change))
    assert run(["replay", str(path)]) == 2
    assert capsys.readouterr().err.count("\n") == 1


@pytest.mark.parametrize(
    "options",
    [
        [],
        ["--saver", "postgress"],
        ["--saver", "memory", "--require", "speed"],
        ["--saver", "memory", "--require", "graphs", "--levels", "store"],
        ["--saver", "memory", "--baseline", "missing.json"],
    ],
)
def test_wrong_usage_gets_one_line(capsys, options):
    assert run(["gate", *options]) == 2
    assert capsys.readouterr().err.count("\n") == 1


def test_the_pytest_line(tmp_path):
    options = ("--levels", "store", "--runs", "20", "--corpus", str(tmp_path))
    assert_saver_passes("memory", *options)
    with pytest.raises(AssertionError, match="unknown saver"):
        assert_saver_passes("memory!")
    with pytest.raises(TypeError, match="top level"):
        assert_saver_passes(lambda: None)
