"""Each part of `Once` closes a hole. `bench/guard_holes.py` finds these cases afresh."""

import runpy
from dataclasses import replace
from pathlib import Path

import pytest
from packaging.specifiers import SpecifierSet

from thawline.fuzz.cases.store import read_case
from thawline.fuzz.cases.versions import versions
from thawline.fuzz.config.limits import Limits
from thawline.fuzz.config.paths import located
from thawline.fuzz.search.campaign import Campaign

HERE = Path(__file__).parent
CASES = {path.stem: read_case(path) for path in sorted((HERE / "cases").glob("*.json"))}


def explorer_for(workers, name, **changes):
    case = CASES[name]
    for package, specifier in case.needs.versions.items():
        if not SpecifierSet(specifier).contains(versions()[package], prereleases=True):
            pytest.skip(f"it needs {package}{specifier}")
    target = replace(located(case.target, HERE / "cases" / name), **changes)
    return workers.evaluator(replace(case.plan, target=target))


def test_every_variant_has_a_case():
    variants = runpy.run_path(str(HERE / "weakened.py"))

    assert {name for name in variants if name.startswith("No")} == set(CASES)


@pytest.mark.parametrize("name", CASES)
def test_the_case_fails_without_the_part(workers, name):
    played, findings = explorer_for(workers, name).run(CASES[name].schedule)

    assert played.moves == CASES[name].moves
    assert CASES[name].finding.anomaly in [finding.anomaly for finding in findings]


@pytest.mark.parametrize("name", sorted(CASES, key=lambda name: CASES[name].target.app))
def test_the_case_passes_with_the_part(workers, name):
    played, findings = explorer_for(workers, name, guard="once").run(CASES[name].schedule)

    assert played.needed == set(CASES[name].faults)
    assert findings == []


def test_the_search_gets_past_refusals_to_a_hole(workers):
    """Each refused call once counted as a new outcome, and the search did little else."""
    limits = Limits(seed=1, seconds=None, runs=60, findings=1, durabilities=("async",))
    end = Campaign(explorer_for(workers, "NoTokenCheck"), limits, lambda event: None).run()

    assert [found.case.finding.anomaly for found in end.findings] == ["forked-lineage"]
