"""The commands of `thawline`, and how their errors become exit codes."""

import io
import os
import sys
import traceback

import click
from hypothesis.configuration import set_hypothesis_home_dir

from thawline.fuzz.cli.baseline import baseline
from thawline.fuzz.cli.corpus import corpus
from thawline.fuzz.cli.demo import demo
from thawline.fuzz.cli.fuzz import fuzz
from thawline.fuzz.cli.gate import gate
from thawline.fuzz.cli.merge import merge
from thawline.fuzz.cli.replay import replay, show
from thawline.fuzz.errors import UsageError
from thawline.fuzz.events import EXIT_CODES
from thawline.fuzz.reports.failure import printable

_USAGE = 2


@click.group(
    commands=[demo, fuzz, gate, replay, show],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="thawline")
def thawline() -> None:
    """A concurrency fuzzer for LangGraph.

    Exit codes: 0 pass, 1 a finding, 2 wrong usage, 3 inconclusive.
    """


thawline.add_command(baseline)
thawline.add_command(corpus)
thawline.add_command(merge)


def run(arguments: list[str]) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    # Hypothesis would leave a cache in the user's folder. It does without one that it cannot write.
    set_hypothesis_home_dir(os.devnull)
    try:
        return int(thawline(arguments, prog_name="thawline", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return _USAGE
    except (UsageError, click.ClickException) as error:
        message = error.format_message() if isinstance(error, click.ClickException) else str(error)
        print(f"thawline: {printable(message)}", file=sys.stderr)
        return _USAGE
    except (click.Abort, KeyboardInterrupt):
        return EXIT_CODES["inconclusive"]
    except Exception:
        traceback.print_exc()
        print("thawline itself failed, which says nothing of the target.", file=sys.stderr)
        return EXIT_CODES["inconclusive"]
