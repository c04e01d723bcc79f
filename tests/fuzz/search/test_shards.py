from thawline.fuzz.config.plan import Plan
from thawline.fuzz.config.shard import Shard
from thawline.fuzz.config.target import Target
from thawline.fuzz.search.sources.sweep import Sweep
from thawline.models.moves import Invoke, Schedule, Setup


def test_each_schedule_belongs_to_one_job_of_one_shard():
    jobs = [job for shard in Shard().split(2) for job in shard.split(3)]
    for number in range(50):
        schedule = Schedule(Setup(), (Invoke(number, "A"),))
        assert sum(job.owns(schedule) for job in jobs) == 1


def test_shards_of_a_sweep_run_mostly_different_schedules(workers):
    orders = []
    for shard in Shard().split(2):
        evaluator = workers.evaluator(Plan(Target("approval"), "at-most-once"))
        sweep = Sweep(evaluator, [Setup()], 1, shard)
        while evaluator.runs < 30 and sweep.step():
            pass
        orders.append(evaluator.fingerprints)
    assert len(orders[0] ^ orders[1]) > len(orders[0] & orders[1])
