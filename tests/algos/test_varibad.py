"""VariBAD: its ELBO, what trains what, and its replay buffer."""

import pytest
import torch
from torch.distributions import Normal, kl_divergence

from metarl import RecurrentPolicy, UsageError, make_family, set_seed
from metarl.algos import VariBAD
from metarl.algos.memory.agent import MemoryAgent
from metarl.algos.memory.replay import Recorded, TrialReplay
from metarl.envs.base import Task
from metarl.policies import BeliefPolicy
from metarl.runs.shelf import FolderShelf
from metarl.sampling.trials import trial_function
from tests.algos.toys import Sides


def build(family, **settings):
    set_seed(0)
    policy = BeliefPolicy(family.spec, memory_size=16, latent_size=2, hidden_sizes=(4,))
    return VariBAD(policy, **settings)


def batches_of(algo, family, values, episodes=(2, 2)):
    trial = trial_function(MemoryAgent(algo.policy, sequential=False), episodes)
    return [trial(family, Task("", v), (i,)).batches for i, v in enumerate(values)]


@torch.no_grad()
@pytest.mark.parametrize("discrete", [False, True])
def test_the_terms_are_the_paper_s_sums_over_beliefs_and_steps(discrete):
    family = Sides(discrete)
    algo = build(family)
    policy = algo.policy
    for layer in (
        policy.posterior,
        algo.reward_decoder.weights[0],
        algo.transition_decoder.weights[0],
    ):
        layer.weight *= 4  # so that the belief matters
    trials = Recorded.of(batches_of(algo, family, [1]))
    assert len(trials.lengths.unique()) == 2
    expected = torch.zeros(3)
    rows = torch.arange(len(trials.rewards)).split(trials.lengths.tolist())
    for beliefs, own in zip(algo.beliefs(trials), rows, strict=True):
        before, actions, rewards, after = (x[own] for x in trials[:4])
        way, prior = torch.cat([before, policy.encoded(actions)], 1), Normal(0, 1)
        for belief in beliefs[: len(own)]:
            posterior = Normal(belief[:2], belief[2:].exp())
            tasks = posterior.sample((1, 4000))
            pairs = (
                (algo.reward_decoder(torch.cat([way, after], 1)[None], tasks), rewards[:, None]),
                (algo.transition_decoder(way[None], tasks), after - before),
            )
            losses = [
                (Normal(0, 1).log_prob(torch.zeros(())) - Normal(p[0], 1).log_prob(x[:, None]))
                .mean((1, 2))
                .sum()
                for p, x in pairs
            ]
            expected += torch.stack([kl_divergence(posterior, prior).sum(), *losses]) / len(own)
            prior = posterior
    draws = torch.tensor([list(algo.elbo_terms(trials).values()) for _ in range(200)])
    errors = (draws.mean(0) - expected / len(trials.rewards)).abs()
    assert (errors < 4 * draws.std(0) / 200**0.5 + 1e-5).all()


def test_ppo_trains_only_the_head_and_the_elbo_only_the_encoder(tmp_path):
    family = Sides()
    algo = build(family, belief_updates=1, epochs=1)
    tasks = batches_of(algo, family, [1, -1])
    algo.buffer.add(Recorded.of(tasks), FolderShelf(tmp_path))

    def moved(train):
        before = {name: x.clone() for name, x in algo.policy.named_parameters()}
        train()
        return {
            n.split(".")[0] for n, x in algo.policy.named_parameters() if (x != before[n]).any()
        }

    assert moved(lambda: algo.train_belief(Recorded.of(tasks))) == {"embedding", "gru", "posterior"}
    assert moved(lambda: algo.train_once(tasks)) == {"network"}


def test_the_belief_comes_to_tell_the_tasks_apart(tmp_path):
    family = Sides(discrete=True)
    algo = build(family, belief_updates=80, belief_learning_rate=0.02, decode_transitions=False)
    seen = Recorded.of(batches_of(algo, family, [1, -1], (200, 200)))
    fresh = Recorded.of(batches_of(algo, family, [-1, 1], (8, 8)))
    algo.buffer.add(seen, FolderShelf(tmp_path))
    algo.train_belief(seen)
    beliefs = algo.beliefs(fresh)
    last = beliefs[torch.arange(16), fresh.lengths - 1]
    pull = torch.tensor([0.0, 0, 0, 1, 0, 0]).expand(16, 1, -1)
    assert (
        algo.reward_decoder(pull, last[:, None, :2]).flatten().sign().tolist() == [-1] * 8 + [1] * 8
    )


def test_a_step_s_next_observation_is_of_its_own_episode():
    family = make_family("navigation", max_episode_length=3)
    trials = Recorded.of(batches_of(build(family), family, [(5, 5), (-5, 5)]))
    moves = trials.next_observations - trials.observations
    torch.testing.assert_close(moves, 0.1 * trials.actions.clamp(-1, 1))
    assert trials.ends.tolist() == [False, False, True] * 8 and trials.lengths.tolist() == [6] * 4


def test_the_buffer_keeps_the_latest_iterations_and_comes_back_from_its_files(tmp_path):
    shelf, buffer, lengths = FolderShelf(tmp_path), TrialReplay(capacity=9), torch.tensor([1, 3])
    for iteration in range(4):
        state, buffer = buffer.state_dict(), TrialReplay(capacity=9)
        buffer.load_state_dict(state)
        buffer.add(Recorded(*[torch.full((4,), iteration)] * 5, lengths), shelf)
    torch.manual_seed(0)
    drawn = {tuple(buffer.sample(1).rewards.tolist()) for _ in range(40)}
    assert drawn == {(2,), (2, 2, 2), (3,), (3, 3, 3)}
    assert len(list(tmp_path.rglob("*.pt"))) == 3  # the last checkpoint's too


def test_a_policy_without_a_belief_is_refused():
    with pytest.raises(UsageError, match="needs --policy belief"):
        VariBAD(RecurrentPolicy(Sides().spec))
