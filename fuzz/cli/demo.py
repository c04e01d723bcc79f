"""`thawline demo`: one bug found, shrunk, replayed and stopped."""

from dataclasses import replace

import click

from thawline.fuzz.cases.store import DEFAULT_CORPUS, read_case
from thawline.fuzz.cli import options
from thawline.fuzz.cli.running import run_command
from thawline.fuzz.driver.lab import Lab
from thawline.fuzz.files import check_writable
from thawline.fuzz.reports.failure import report
from thawline.fuzz.reports.terminal import Terminal
from thawline.fuzz.search.budget import Budget
from thawline.fuzz.search.campaign import fuzz
from thawline.fuzz.search.events import Emit, Finished
from thawline.fuzz.search.plan import Plan
from thawline.fuzz.search.replay import replay
from thawline.fuzz.targets.target import Target

_BARE = Plan(Target("approval"), contract="at-most-once")
_CLAIMED = replace(_BARE, target=Target("approval", guard="claim"))
_BUDGET = Budget(seed=1, seconds=60, findings=1)
_RUNS_UNDER_CLAIM = 100


@click.command()
@options.dsn
def demo(dsn: str | None) -> int:
    """Find a double deletion, shrink it, replay it, and stop it with a claim."""
    check_writable(DEFAULT_CORPUS / "case.json")
    terminal = Terminal()
    return run_command(lambda lab, emit: _demonstrate(lab, emit, terminal), terminal, dsn, None)


def _demonstrate(lab: Lab, emit: Emit, terminal: Terminal) -> Finished:
    terminal.say("1. An agent asks before it deletes a record. Can it delete twice?", "bold")
    search = fuzz(lab, _BARE, _BUDGET, emit)
    terminal.close()
    if not search.findings:
        return replace(search, verdict="inconclusive", reason="the demo found no double deletion")
    path = search.findings[0].path
    cases = [(path, read_case(path))]
    terminal.say()
    terminal.say(
        f"Found in {search.first_failure_seconds:.1f} s, shrunk by {search.seconds:.1f} s."
    )

    terminal.say()
    terminal.say("2. The case replays, on new workers.", "bold")
    again = replay(lab, cases, lambda plan, _: plan, Terminal(stories=False))
    if again.verdict != "fail":
        return replace(again, verdict="inconclusive", reason="the demo's case did not replay")

    terminal.say()
    terminal.say(
        "3. The same moves with --guard claim, a compare-and-set before the deletion.", "bold"
    )
    stopped = replay(lab, cases, lambda *_: _CLAIMED, Terminal(stories=False))
    if stopped.verdict != "pass" or stopped.replays[0].now is None:
        return stopped
    terminal.say()
    terminal.console.print(report(stopped.replays[0].now, None, terminal.width))

    terminal.say("4. Can any other schedule get past the claim?", "bold")
    return fuzz(lab, _CLAIMED, replace(_BUDGET, runs=_RUNS_UNDER_CLAIM), emit)
