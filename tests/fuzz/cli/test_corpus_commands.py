from dataclasses import replace
from pathlib import Path

from thawline.fuzz.cases.store import read_case, write_case
from thawline.fuzz.config.target import Target
from thawline.models.moves import Expire


def shelve(**cases):
    for name, case in cases.items():
        write_case(Path(f"cases/{name}.json"), case)


def padded(case):
    return replace(case, moves=(Expire(), *case.moves))


def test_list_names_each_case_and_each_file_that_is_none(command, race_cases):
    shelve(a=race_cases["lost-write"])
    Path("cases/b.json").write_text("{}")
    code, printed = command("corpus list cases")
    assert (code, "cases/b.json is not a case" in printed) == (0, True)
    assert "cases/a.json  lost-write: put: racing calls  (approval; guard: none; 4 moves" in printed


def test_dedupe_keeps_the_smallest_and_whatever_differs(command, race_cases):
    case = race_cases["lost-write"]
    shelve(
        large=padded(case),
        small=case,
        noted=replace(padded(case), note="From production."),
        guarded=replace(case, target=Target("approval", guard="claim")),
        other=race_cases["forked-lineage"],
    )
    assert command("corpus dedupe cases")[0] == 0
    assert {path.stem for path in Path("cases").iterdir()} == {"small", "noted", "guarded", "other"}


def test_shrink_rewrites_what_gets_smaller_and_keeps_what_is_fixed(shared_command, race_cases):
    case = race_cases["duplicate-effect"]
    fixed = replace(case, target=Target("approval", guard="claim"), contract="at-most-once")
    shelve(large=replace(padded(case), note="Mine.", shrunk=False), fixed=fixed)
    code, printed = shared_command("corpus shrink cases")
    now = read_case(Path("cases/large.json"))
    assert (len(now.moves), now.shrunk, now.note) == (4, True, "Mine.")
    assert (code, "left as it is: cases/fixed.json" in printed) == (3, True)
    assert read_case(Path("cases/fixed.json")) == fixed


def test_a_folder_that_is_not_there_is_wrong_usage(command):
    assert command("corpus list nowhere") == (2, "thawline: there is no folder nowhere\n")
