import json
from pathlib import Path

import pytest
from junitparser import JUnitXml
from langgraph.checkpoint import base

from support.commands import load
from support.runs import ROOT
from thawline import assert_saver_passes
from thawline.fuzz.api import lending, search
from thawline.fuzz.api.replay import Overrides, replay_files
from thawline.fuzz.cases.case import level_of
from thawline.fuzz.cases.store import read_case
from thawline.fuzz.cli.commands import run
from thawline.fuzz.config.limits import Limits
from thawline.fuzz.config.plan import SaverPlan
from thawline.fuzz.coverage.saver import RUNS_MIN
from thawline.fuzz.errors import UsageError
from thawline.fuzz.reports.formats import FORMATS
from thawline.fuzz.savercheck import levels as scheduling
from thawline.fuzz.savercheck.levels import check_saver
from thawline.models.store import known

PATCHES = f"{ROOT}/bench/gate_patches.py"
FACTORIES = f"{Path(__file__).parent}/factories.py"
SHARED = ROOT.parent / "shared" / "savers"
STOCK_CASE = ROOT / "corpus" / "gate" / "put-loses-values-to-delete.json"


@pytest.fixture
def gate(testbed, monkeypatch):
    monkeypatch.setattr(lending, "open_testbed", lambda: testbed)
    for level in RUNS_MIN:
        monkeypatch.setitem(RUNS_MIN, level, 1)

    def decide(saver, levels, runs, previous_saver=None, required=(), **options):
        plan = SaverPlan(saver, previous_saver, "none", tuple(levels.split(",")), required)
        return search.gate(plan, id, seed=1, runs=runs, **options)

    return decide


def new(end):
    return [one for one in end.findings if not one.known]


def verdict(end, level):
    return end.levels.judged(level)[0]


def test_the_stock_saver_passes_with_its_known_findings(gate):
    end = gate("postgres", "store,concurrency,crashes,graphs,ownership", 6, json="gate.json")
    verdicts = [level["verdict"] for level in load("gate.json")["levels"].values()]
    assert (end.verdict, verdicts) == ("pass", [*["pass"] * 4, "untested", "absent"])
    assert {one.signature for one in end.findings} == set(known.KNOWN[:3])
    assert all(finding["known"] for finding in load("gate.json")["findings"])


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
    end = gate(f"{PATCHES}:{patch}", level, runs)
    (found,) = new(end)
    assert (end.verdict, verdict(end, level)) == ("fail", "fail")
    assert cause in found.signature.cause
    assert found.case.shrunk and len(found.case.moves) <= 4
    assert read_case(found.path) == found.case


def test_paging_by_key_is_harmless(gate):
    assert gate(f"{PATCHES}:PagedByKey", "store,concurrency", 6).verdict == "pass"


def test_a_baseline_mutes_its_findings_and_names_the_mended(gate):
    saver = f"{PATCHES}:InclusiveBefore"
    known = new(gate(saver, "store", 2, max_findings=9, json="old.json", corpus="old"))
    same = gate(saver, "store", 2, baseline="old.json")
    assert (same.verdict, same.gone) == ("pass", [])
    other = gate(f"{PATCHES}:LastWriteWins", "store", 1, baseline="old.json", corpus="other")
    assert (other.verdict, other.gone) == ("fail", sorted(one.signature for one in known))
    replays = (
        replay_files([known[0].path], Overrides({"saver": s}), id) for s in (None, "postgres")
    )
    assert [end.verdict for end in replays] == ["fail", "pass"]


def test_every_report_format_tells_of_a_saver(gate):
    reports = {name: f"report.{name}" for name in FORMATS}
    (found,) = new(gate(f"{PATCHES}:InclusiveBefore", "store", 2, **reports))
    for path in reports.values():
        assert found.signature.cause.replace("`", "") in Path(path).read_text().replace(
            "`", ""
        ).replace("\\", "")
    assert JUnitXml.fromfile(reports["junit"]).failures == 1
    assert "Level store" in Path(reports["html"]).read_text()


@pytest.mark.parametrize(("saver", "code"), [("postgres", 0), (f"{PATCHES}:DropsAnswers", 1)])
def test_jobs_share_out_the_levels(saver, code):
    flags = "--levels crashes,graphs --jobs 2 --runs 30 --seed 1 --json r.json"
    assert run(["gate", "--saver", saver, *flags.split()]) == code
    levels = load("r.json")["levels"]
    # Either job may be first, and a crash that shrinks away leaves a finding of `store`.
    assert ["pass", "fail"][code] in {level["verdict"] for level in levels.values()}
    assert code or [levels[name]["runs"] for name in ("crashes", "graphs")] == [30, 30]


def test_the_corpus_is_replayed_first(gate, tmp_path):
    case = json.loads(STOCK_CASE.read_text())
    put = {"do": "ask", "op": {"do": "put", "id": 10}}
    case |= {"gate": "store", "moves": [put, {"do": "ask", "op": {"do": "list", "before": 10}}]}
    (tmp_path / "case.json").write_text(json.dumps(case))
    end = gate(f"{PATCHES}:InclusiveBefore", "store", 1, corpus=tmp_path)
    assert (end.verdict, end.levels.results["store"].runs) == ("fail", 0)


def test_graphs_find_a_saver_that_drops_questions(gate):
    (found,) = new(gate(f"{PATCHES}:DropsAnswers", "graphs", 6))
    assert level_of(found.case) == "graphs" and found.case.program


def test_an_upgrade_must_keep_what_the_previous_saver_wrote(gate):
    options = {"previous_saver": "postgres", "required": ("upgrade",)}
    assert gate("postgres-async", "upgrade", 1, **options).verdict == "pass"
    (found,) = new(gate(f"{PATCHES}:UnmarkedCompression", "upgrade", 1, **options))
    assert "the previous saver wrote first" in found.signature.cause


@pytest.mark.parametrize(
    ("saver", "expected"),
    [
        ("postgres", "fail"),
        (f"{FACTORIES}:checks_then_writes", "fail"),
        (f"{FACTORIES}:checks_under_a_lock", "pass"),
        (f"{FACTORIES}:fenced", "pass"),
    ],
    ids=lambda name: name.rpartition(":")[2],
)
def test_ownership_when_it_is_required(gate, saver, expected):
    assert gate(saver, "ownership", 4, required=("ownership",)).verdict == expected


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
    end = gate("memory", "crashes,graphs", 2, required=("crashes",))
    assert end.verdict == "inconclusive" and "two processes" in end.reason
    assert verdict(end, "graphs") == "pass"


def test_a_level_that_is_short_of_its_minimum_is_no_pass(testbed, tmp_path):
    end = check_saver(testbed, SaverPlan("postgres", levels=("store",)), Limits(1, None, 5), id)
    assert (end.verdict, verdict(end, "store")) == ("inconclusive", "partial")
    assert "had 5 of the 20 runs" in end.reason


def test_without_a_limit_a_slow_machine_still_gives_each_level_its_minimum(
    testbed, tmp_path, monkeypatch
):
    monkeypatch.setattr(scheduling._Levels, "_slot", lambda *_: 0)
    levels = ("store", "crashes", "graphs")
    end = check_saver(testbed, SaverPlan("postgres", levels=levels), Limits(1, is_default=True), id)
    assert end.verdict == "pass"
    assert [end.levels.results[level].runs for level in levels] == [20, 30, 20]


@pytest.mark.parametrize("saver", ["sqlite", "sqlite-async"])
def test_sqlite_is_held_between_statements(gate, saver):
    pytest.importorskip("langgraph.checkpoint.sqlite")
    end = gate(saver, "concurrency", 30, required=("concurrency",))
    (found,) = new(end)
    assert saver == "sqlite" or known.LIST_HOLDS_LOCK in {one.signature for one in end.findings}
    # It reads a checkpoint and its writes in two snapshots, which docs/checkpointers.md explains.
    assert "when get_tuple is held" in found.signature.cause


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


def test_a_saver_that_changes_a_type_fails(gate):
    (found,) = new(gate(f"{FACTORIES}:gives_tuples", "store", 4))
    assert "updated_channels" in found.signature.cause
