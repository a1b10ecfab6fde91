import pytest

from metarl.envs.base import Task
from metarl.envs.points import Navigation
from metarl.errors import RunError, UnstableSimulation
from metarl.sampling.mapper import InProcessMapper
from metarl.sampling.workers import WorkerMapper

TASKS = [Task("calm", 1), Task("wild", 2), Task("wild", 3)]


def in_a_worker(family):
    return WorkerMapper(family, 1)


@pytest.mark.parametrize(
    "make_mapper", [InProcessMapper, pytest.param(in_a_worker, marks=pytest.mark.slow)]
)
def test_only_the_tasks_that_blow_up_get_other_seeds_and_always_the_same_ones(make_mapper):
    usual = [(7, 1, slot) for slot in range(3)]

    def draw(family, task, seed):
        if task.name == "wild" and seed in usual:
            raise UnstableSimulation("unstable")
        return seed

    with make_mapper(Navigation()) as mapper:
        seeds = mapper.map(draw, TASKS, (7, 1))
        assert mapper.map(draw, TASKS, (7, 1)) == seeds
    assert seeds[0] == usual[0]
    assert len({*seeds, *usual}) == 5


@pytest.mark.parametrize(("error", "attempts"), [(UnstableSimulation, 3), (RunError, 1)])
def test_a_lasting_blow_up_or_any_other_fault_stops_the_run(error, attempts, capsys):
    seeds = set()

    def fail(family, task, seed):
        seeds.add(seed)
        raise error("the cause")

    with pytest.raises(error, match="the cause"):
        InProcessMapper(Navigation()).map(fail, TASKS, (7, 1))
    assert len(seeds) == attempts
    assert capsys.readouterr().err.count("warning: the cause") == attempts - 1
