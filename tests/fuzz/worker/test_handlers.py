from thawline import Schedule
from thawline.fuzz.cli.commands import run

APP = "faulty.py:approval"
ACT = {"effects": ["faulty.py:act"]}


def race(worker):
    return Schedule().invoke().resume("A", "yes").freeze("effect").resume(worker, "yes")


def test_a_fix_keyed_on_a_constant_passes_because_its_table_is_reset(check):
    report = check(APP, handlers="fixes.py:by_order", runs=40, **ACT)
    assert (report.verdict, report.runs) == ("pass", 40)


def test_a_fix_inside_one_process_fails_across_two(check):
    check(APP, handlers="fixes.py:by_process", schedule=race("A"), **ACT).assert_passed()
    assert check(APP, handlers="fixes.py:by_process", schedule=race("B"), **ACT).verdict == "fail"


def test_refusing_every_resume_is_inconclusive(check):
    report = check(APP, handlers="fixes.py:refusing", **ACT)
    assert report.verdict == "inconclusive" and "every resume is refused" in report.reason


def test_async_generators_are_gated_at_each_chunk(check):
    check(APP, handlers="fixes.py:streaming", faults="none", **ACT).assert_passed()
    paused = Schedule().invoke().resume("A", "yes").freeze("chunk").resume("B", "yes")
    report = check(APP, handlers="fixes.py:streaming", schedule=paused, **ACT)
    assert report.findings[0].anomaly == "duplicate-effect"


def test_a_case_from_the_bare_graph_replays_against_the_handlers(check):
    case = str(check(APP, schedule=race("B"), **ACT).findings[0].case)
    assert run(["replay", case, "--handlers", "fixes.py:by_process"]) == 1
    assert run(["replay", case, "--handlers", "fixes.py:by_order"]) == 0


def test_a_case_that_was_found_with_async_calls_replays_with_them(check, capsys):
    case = check(APP, schedule=race("B"), use_async=True, **ACT).findings[0].case
    assert run(["replay", str(case)]) == 1
    assert "; ainvoke" in capsys.readouterr().out
