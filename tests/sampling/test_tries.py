"""Tries, on a task whose one action is paid for being near a target."""

import numpy as np
import pytest

from metarl import MAML, RL2, GaussianMLPPolicy, RecurrentPolicy, set_seed
from metarl.envs.base import BatchedEnv, Outcomes, Step, Task, TaskFamily
from metarl.errors import UnstableSimulation
from metarl.sampling.trials import trial_function
from metarl.sampling.tries import Tries
from metarl.spec import EnvSpec


class Aim(TaskFamily):
    """It keeps each batch's first actions. Success is the opposite of a high reward."""

    name, spec, deterministic = "aim", EnvSpec(1, 1, 4), True

    def __init__(self, blows_up_below=-np.inf):
        self.batches, self.blows_up_below = [], blows_up_below

    def sample_tasks(self, count, rng):
        return [Task("aim", 0.5)] * count

    def start(self, task, episodes, rng, *, render=False):
        self.batches.append(_AimBatch(task.value, episodes, self.blows_up_below))
        return self.batches[-1]


class _AimBatch(BatchedEnv):
    def __init__(self, target, episodes, blows_up_below):
        self.target, self.episodes, self.limit, self.actions = target, episodes, blows_up_below, []

    def reset(self):
        return np.zeros((self.episodes, 1))

    def step(self, actions):
        if self.actions and actions.min() < self.limit:
            raise UnstableSimulation("it blew up")
        self.actions.append(actions[:, 0])
        return Step(self.reset(), *np.zeros((2, self.episodes), dtype=bool))

    def outcomes(self):
        misses = np.abs(np.stack(self.actions, 1) - self.target)
        return Outcomes(-misses, misses > 0.4)


def trial(family, tries, episodes, algo=MAML, network=GaussianMLPPolicy, **settings):
    set_seed(0)
    agent = Tries(algo(network(family.spec, hidden_sizes=(4,)), **settings).agent(), tries)
    sizes = {"episodes": [*episodes, 1], "cut_at": 2}
    return trial_function(agent, scoring="mode", **sizes)(family, Task("aim", 0.5), (0,))


@pytest.mark.parametrize("parts", [(MAML, GaussianMLPPolicy), (RL2, RecurrentPolicy)])
def test_the_best_paid_try_is_the_episode_that_scores(parts):
    family = Aim()
    before, after = trial(family, 10, [10], *parts).batches
    returns = family.batches[1].outcomes().rewards.sum(1)
    assert len(set(returns)) == 10 and returns.argmax() > 0
    assert returns[0] == pytest.approx(before.rewards.sum().item(), abs=1e-5)
    assert returns.max() == pytest.approx(after.rewards.sum().item(), abs=1e-5)


@pytest.mark.parametrize(
    ("tries", "expected"), [(6, [(4, 2), (6, 4)]), (10, [(10, 4)]), (99, [(10, 4)])]
)
def test_they_share_the_episodes_with_the_agents_own_step_and_are_not_cut(tries, expected):
    family = Aim()
    trial(family, tries, [10], inner_lr=0.5)
    first, *adapting, _ = family.batches
    assert [(batch.episodes, len(batch.actions)) for batch in adapting] == expected
    has_stepped = adapting[-1].actions[0][0] != pytest.approx(first.actions[0][0], abs=1e-6)
    assert has_stepped == (tries < 10)


def test_a_second_step_starts_from_the_best_and_tries_new_ones():
    family = Aim()
    trial(family, 4, [4, 4])
    _, first, scored, second, _ = (batch.actions[0].round(5).tolist() for batch in family.batches)
    assert set(first) & set(second) == set(scored) == {second[0]}


def test_a_blow_up_costs_its_own_try_alone(capsys):
    calm, wild = (trial(Aim(limit), 10, [10]).batches[-1] for limit in (-np.inf, -0.1))
    assert "it blew up" in capsys.readouterr().err
    assert wild.rewards.tolist() == pytest.approx(calm.rewards.tolist(), abs=1e-5)
