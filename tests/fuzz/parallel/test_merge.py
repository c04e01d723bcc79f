from dataclasses import replace
from pathlib import Path

from support.commands import anomalies, load, save_report
from thawline.fuzz.cases.store import read_case, write_case


def test_shards_merge_into_one_report_and_one_corpus(command, race_cases):
    large, other = race_cases["lost-write"], race_cases["forked-lineage"]
    small = replace(large, moves=large.moves[:3])
    save_report("1.json", [large, other], "one", shard="1/2", runs=3)
    save_report("2.json", [small], "two", shard="2/2", runs=4)
    write_case(Path("two/older.json"), race_cases["duplicate-effect"])

    assert command("merge 1.json 2.json one two --corpus all --json all.json")[0] == 1
    report = load("all.json")
    assert (report["runs"], anomalies("all.json")) == (7, ["forked-lineage", "lost-write"])
    assert read_case(Path(report["findings"][1]["case"])) == small
    assert len(list(Path("all").glob("*.json"))) == 3


def test_a_missing_shard_is_no_pass(command):
    save_report("1.json", [], shard="1/2")
    save_report("2.json", [], shard="2/2")
    assert command("merge 1.json 2.json")[0] == 0
    code, printed = command("merge 1.json 1.json")
    assert (code, "no report of shard 2/2" in printed) == (3, True)


def test_an_inconclusive_shard_is_no_pass(command):
    save_report("1.json", [])
    save_report("2.json", [], verdict="inconclusive", reason="interrupted")
    assert command("merge 1.json 2.json")[0] == 3


def test_a_report_that_was_moved_with_its_corpus_still_merges(command, race_cases):
    save_report("1.json", [race_cases["lost-write"]])
    Path("download").mkdir()
    for name in ("1.json", "found"):
        Path(name).rename(f"download/{name}")
    assert command("merge download/1.json --corpus all")[0] == 1
    assert len(list(Path("all").glob("*.json"))) == 1
