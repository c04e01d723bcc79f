"""The options of a search, which the commands and `thawline.check` share."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from thawline.fuzz.config import javascript, parsing
from thawline.fuzz.config.limits import DEFAULT_CORPUS, Bounds, Limits
from thawline.fuzz.config.plan import Plan
from thawline.fuzz.config.shard import Shard
from thawline.fuzz.config.target import GENERATED, Target, check_names, is_users
from thawline.fuzz.errors import UsageError
from thawline.fuzz.files import check_writable
from thawline.models.moves import Durability

_JOBS_MAX = 256


@dataclass(frozen=True)
class SearchOptions:
    """Each is a flag of `thawline fuzz`, as it is typed. `thawline gate` has some of them."""

    faults: str | None = None
    contract: str | None = None
    pgbouncer: bool = False
    skip: Sequence[str] = ()
    hang_time: float | None = None
    durability: str | None = None
    seconds: float | None = None
    runs: int | None = None
    seed: int | None = None
    max_findings: int | None = None
    exhaustive: bool = False
    bounds: str | None = None
    corpus: str | Path = DEFAULT_CORPUS
    baseline: str | Path | None = None
    dsn: str | None = None
    jobs: int = 1
    shard: str | None = None
    cluster: str | None = None

    def plan(self, target: Target) -> Plan:
        check_names(target)
        is_split = self.jobs > 1 or self.shard is not None or self.cluster is not None
        if self.exhaustive and (is_split or target.app == GENERATED):
            raise UsageError("--exhaustive runs as one job, on one graph, not a drawn program")
        offered = javascript.faults_for(target.app)
        has_other_thread = is_users(target.app) and "other-thread" in offered
        faults = (
            "overlap" + ",other-thread" * has_other_thread if self.faults is None else self.faults
        )
        return Plan(
            target,
            "exactly-once" if self.contract is None else parsing.parse_contract(self.contract),
            parsing.parse_faults(faults, offered),
            self.pgbouncer,
            tuple(self.skip),
            None if self.hang_time is None else parsing.parse_hang_time(self.hang_time),
        )

    def limits(self, default_seconds: float, durabilities: tuple[Durability, ...]) -> Limits:
        if not 1 <= self.jobs <= _JOBS_MAX:
            raise UsageError(f"--jobs must be from 1 to {_JOBS_MAX}, not {self.jobs}")
        if self.cluster is not None and self.jobs > 1:
            raise UsageError("--cluster runs one job on each Dask worker; leave out --jobs")
        bounds = Bounds() if self.bounds is None else parsing.parse_bounds(self.bounds)
        if self.bounds is not None and not self.exhaustive:
            raise UsageError("--bounds goes with --exhaustive")
        if self.durability is not None:
            durabilities = parsing.parse_durabilities(self.durability)
        seconds = None if self.seconds is None else parsing.parse_seconds(self.seconds)
        is_default = seconds is None and self.runs is None
        check_writable(Path(self.corpus, "case.json"))
        return Limits(
            seed=secrets.randbelow(10**6) if self.seed is None else self.seed,
            seconds=default_seconds if is_default else seconds,
            is_default=is_default,
            runs=self.runs,
            findings=self.max_findings,
            durabilities=durabilities,
            corpus=Path(self.corpus),
            cases_last=self.seed is not None and self.runs is not None,
            bounds=bounds if self.exhaustive else None,
            shard=Shard() if self.shard is None else parsing.parse_shard(self.shard),
        )
