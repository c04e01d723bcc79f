from thawline.fuzz.config.limits import Limits
from thawline.fuzz.config.plan import Plan
from thawline.fuzz.config.shard import Shard
from thawline.fuzz.config.target import Target
from thawline.fuzz.search.campaign import fuzz
from thawline.models.moves import Invoke, Schedule, Setup


def test_each_schedule_belongs_to_one_job_of_one_shard():
    jobs = [job for shard in Shard().split(2) for job in shard.split(3)]
    for number in range(50):
        schedule = Schedule(Setup(), (Invoke(number, "A"),))
        assert sum(job.owns(schedule) for job in jobs) == 1


def test_shards_run_mostly_different_schedules(testbed):
    plan = Plan(Target("approval", "claim"), "at-most-once")
    limits = [Limits(1, None, 30, shard=shard) for shard in Shard().split(2)]
    orders = [fuzz(testbed, plan, one, lambda event: None).fingerprints for one in limits]
    assert len(orders[0] ^ orders[1]) > len(orders[0] & orders[1])
