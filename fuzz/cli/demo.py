"""`thawline demo`: one bug found, shrunk, replayed and stopped."""

from dataclasses import replace
from functools import partial

import click

from thawline.fuzz.api.replay import Overrides, replay
from thawline.fuzz.api.running import run_in_testbed
from thawline.fuzz.cases.store import read_case
from thawline.fuzz.cli import options
from thawline.fuzz.config.limits import DEFAULT_CORPUS, Limits
from thawline.fuzz.config.plan import Plan
from thawline.fuzz.config.target import Target
from thawline.fuzz.driver.testbed import Testbed
from thawline.fuzz.events import Emit, Finished
from thawline.fuzz.files import check_writable
from thawline.fuzz.reports.failure import report
from thawline.fuzz.reports.terminal import Terminal
from thawline.fuzz.search.campaign import fuzz

_BARE = Plan(Target("approval"), contract="at-most-once")
_CLAIMED = replace(_BARE, target=Target("approval", guard="claim"))
_BUDGET = Limits(seed=1, seconds=60, findings=1)
_RUNS_UNDER_CLAIM = 100


@click.command()
@options.dsn
def demo(dsn: str | None) -> int:
    """Find a double deletion, shrink it, replay it, and stop it with a claim."""
    check_writable(DEFAULT_CORPUS / "case.json")
    return options.exit_code(
        lambda terminal: run_in_testbed(partial(_demonstrate, terminal), dsn, terminal, {})
    )


def _demonstrate(terminal: Terminal, testbed: Testbed, emit: Emit) -> Finished:
    terminal.say("1. An agent asks before it deletes a record. Can it delete twice?", "bold")
    search = fuzz(testbed, _BARE, _BUDGET, emit)
    terminal.close()
    if not search.findings:
        return replace(search, verdict="inconclusive", reason="the demo found no double deletion")
    path = search.findings[0].path
    cases = ((path, read_case(path)),)
    terminal.say()
    terminal.say(
        f"Found in {search.first_failure_seconds:.1f} s, shrunk by {search.seconds:.1f} s."
    )

    terminal.say()
    terminal.say("2. The case replays, on new workers.", "bold")
    again = replay(testbed, cases, Overrides(), Terminal(stories=False))
    if again.verdict != "fail":
        return replace(again, verdict="inconclusive", reason="the demo's case did not replay")

    terminal.say()
    terminal.say(
        "3. The same moves with --guard claim, a compare-and-set before the deletion.", "bold"
    )
    stopped = replay(testbed, cases, Overrides({"guard": "claim"}), Terminal(stories=False))
    if stopped.verdict != "pass" or stopped.replays[0].now is None:
        return stopped
    terminal.say()
    terminal.console.print(report(stopped.replays[0].now, None, terminal.width))

    terminal.say("4. Can any other schedule get past the claim?", "bold")
    return fuzz(testbed, _CLAIMED, replace(_BUDGET, runs=_RUNS_UNDER_CLAIM), emit)
