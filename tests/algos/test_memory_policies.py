"""Every policy with memory, a user's own included: acting, recalling and replaying agree."""

import numpy as np
import pytest
import torch
from torch import nn

from metarl import RL2, RecurrentPolicy, set_seed
from metarl.algos import VariBAD
from metarl.algos.memory.agent import MemoryAgent
from metarl.algos.memory.trials import Trials
from metarl.envs.base import Task
from metarl.envs.points import Navigation
from metarl.envs.tabular import RandomMDPs
from metarl.policies import BeliefPolicy, MemoryPolicy, TransformerPolicy
from metarl.policies.gru import run_gru
from metarl.sampling.mapper import InProcessMapper
from metarl.sampling.trials import trial_function
from tests.algos.toys import Sides


class Tally(MemoryPolicy):
    def __init__(self, spec, **settings):
        super().__init__(spec, **settings)
        self.layer = nn.Linear(self.input_size, 3)
        self.add_head(feature_size=3, state_size=3)

    def remember(self, inputs, state):
        sums = state[:, None] + self.layer(inputs).tanh().cumsum(1)
        return sums, sums[:, -1]


class Doubled(RecurrentPolicy):
    def remember(self, inputs, state):
        return super().remember(2 * inputs, state)


class Short(Navigation):
    def has_ended(self, positions, goals):
        return np.abs(positions - goals).max(-1) < 0.3


KINDS = [RecurrentPolicy, TransformerPolicy, BeliefPolicy, Tally, Doubled]


def build(kind, family, **settings):
    set_seed(0)
    sizes = {"memory_size": 6, "transformer_width": 6, "context_steps": 5}
    settings |= {k: v for k, v in sizes.items() if k in kind.settings_class.kinds()}
    policy = kind(family.spec, hidden_sizes=(4,), normalize_observations=True, **settings)
    for parameter in policy.parameters():  # some start at zero, and would hide a fault
        parameter.data += 0.3 * torch.randn_like(parameter)
    algo = (VariBAD if kind is BeliefPolicy else RL2)(policy, epochs=1, minibatches=1)
    algo.networks.double()
    return algo


@pytest.mark.parametrize(("span", "changes"), [(18, False), (4, True)])
@pytest.mark.parametrize("discrete", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_the_update_replays_the_features_that_acted(kind, discrete, span, changes):
    family, acted = Sides(discrete), []
    algo = build(kind, family, reward_changes=changes)
    trial = trial_function(MemoryAgent(algo.policy, sequential=False), (4, 4, 4))
    algo.train_once([trial(family, Task("side", 1), (1,)).batches])  # which sets the scales
    draw = algo.policy.network.actor()
    algo.policy.network.actor = lambda _: lambda x, rng: acted.append(x) or draw(x, rng)
    batches = trial(family, Task("side", 1), (0,)).batches
    assert len({int(n) for batch in batches for n in batch.lengths}) > 2
    by_batch = torch.tensor(np.stack(acted, 1)).split([int(b.lengths.max()) for b in batches], 1)
    by_trial = [
        features[k, : batch.lengths[k]]
        for k in range(4)
        for features, batch in zip(by_batch, batches, strict=True)
    ]
    steps = algo.steps(Trials([batches], algo.device), span)
    torch.testing.assert_close(algo.replay(steps)[steps.mask], torch.cat(by_trial))
    assert (~steps.state.any(1)).sum() == 4  # only a trial starts blank
    assert algo.loss(steps)[1]["KL"] == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("scoring", [None, "sample"])
@pytest.mark.parametrize("family", [Short(7), RandomMDPs(3)], ids=["uneven", "discrete"])
@pytest.mark.parametrize("kind", KINDS[:4])
def test_a_trial_is_the_same_beside_others_as_alone(kind, family, scoring):
    agent = MemoryAgent(build(kind, family).policy, sequential=bool(scoring))
    trials = trial_function(agent, [2, 2, 2], scoring=scoring)
    tasks = family.sample_tasks(3, np.random.default_rng(1))
    assert trials.groups(family, 3) == [[0, 1, 2]]
    for slot, beside in enumerate(InProcessMapper(family).map(trials, tasks, (3,))):
        alone = trials(family, tasks[slot], (3, slot))
        torch.testing.assert_close(beside.agent.memory, alone.agent.memory)
        for ours, theirs in zip(beside.batches, alone.batches, strict=True):
            torch.testing.assert_close(ours.actions, theirs.actions)
            torch.testing.assert_close(ours.rewards, theirs.rewards)


def test_the_gru_and_its_gradients_are_torch_s():
    torch.manual_seed(0)
    gru = nn.GRU(4, 4, batch_first=True).double()
    inputs, first, weights = (torch.randn(s).double() for s in [(3, 7, 4), (3, 4), (3, 7, 4)])
    leaves = [inputs.requires_grad_(), first.requires_grad_(), *gru.parameters()]
    both = run_gru(gru, inputs, first), gru(inputs, first[None])[0]
    torch.testing.assert_close(*both)
    torch.testing.assert_close(*(torch.autograd.grad(x, leaves, weights) for x in both))


@pytest.mark.parametrize("span", [1, 3, 8])
def test_cached_steps_are_the_whole_sequence_s_and_reach_as_far_as_the_windows(span):
    policy = build(TransformerPolicy, Sides()).policy
    inputs = torch.randn(2, 16, policy.input_size).double().requires_grad_()
    state, parts = policy.blank().state.expand(2, -1), []
    whole, last = policy.remember(inputs, state)
    for chunk in inputs.split(span, 1):
        part, state = policy.remember(chunk, state)
        parts.append(part)
    torch.testing.assert_close((torch.cat(parts, 1), state), (whole, last))
    (slopes,) = torch.autograd.grad(whole[0, 12].square().sum(), inputs)
    assert slopes.any(2).nonzero().tolist() == [[0, t] for t in range(12 - 2 * 5, 13)]
