"""RL²: what its memory holds, and the advantages of a trial."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from metarl import MAML, RL2, GaussianMLPPolicy, RecurrentPolicy, UsageError, set_seed
from metarl.advantages import discount_cumsum
from metarl.algos.memory.agent import MemoryAgent
from metarl.algos.memory.trials import Trials
from metarl.baselines import RandomFeatureBaseline, linear_baseline
from metarl.envs.base import Task
from metarl.episodes import EpisodeBatch
from metarl.sampling.trials import trial_function
from tests.algos.toys import Sides

TASK = Task("side", 1)


def build(family, reward_changes=False, **settings):
    set_seed(0)
    sizes = {"memory_size": 5, "hidden_sizes": (4,), "normalize_observations": True}
    return RL2(RecurrentPolicy(family.spec, reward_changes=reward_changes, **sizes), **settings)


def training_trial(algo, family, episodes=(3, 3), task=TASK):
    agent = MemoryAgent(algo.policy, sequential=False)
    return trial_function(agent, episodes)(family, task, (0,))


def join(batches):
    return Trials([batches], torch.device("cpu"))


def steps_of(algo, trials):
    return algo.steps(trials, int(trials.joined.lengths.max()))


def returns_of(trials):
    joined = trials.joined
    return joined.unpad(discount_cumsum(joined.pad(joined.rewards), trials.discounts(0.9)))


def random_feature_fit(trials, returns):
    return trials.fit(RandomFeatureBaseline(0.9), returns, 0.9)


@pytest.mark.parametrize("unit", [1.0, 1000.0])
def test_a_change_is_heard_one_step_later_in_deviations_of_the_reward(unit):
    family = Sides(pay=unit)
    algo = build(family, reward_changes=True)
    whole = join(training_trial(algo, family, episodes=(1, 1, 1)).batches)
    trials, ends = whole.joined, whole.ends
    algo.policy.reward_normalizer.update(trials.rewards[:, None])
    before, after = algo.policy.inputs(trials, ends, algo.policy.blank().feedback)
    rewards = trials.rewards.numpy()
    # A trial starts as if after an average reward.
    changes = np.diff(rewards, prepend=rewards.mean()) / rewards.std()
    heard = torch.cat([before[0, :, -1], after[:, -1]]).numpy()
    assert heard == pytest.approx([0, *np.arcsinh(100 * changes) / 2], abs=1e-3)


def test_memory_carries_across_episodes_and_not_across_trials():
    family = Sides()
    algo = build(family)
    agent = algo.agent()

    def trial(task):
        return trial_function(agent, [2, 2], scoring="sample")(family, task, (0,))

    first, other, again = trial(TASK), trial(Task("side", -1)), trial(TASK)
    assert torch.equal(first.batches[1].actions, again.batches[1].actions)
    assert not agent.memory.state.any()
    # The tasks differ in their rewards alone, which the first action of a trial has not seen.
    assert torch.equal(first.batches[0].actions[0], other.batches[0].actions[0])
    assert not torch.equal(first.batches[1].actions[0], other.batches[1].actions[0])


@pytest.mark.parametrize("terminated", [False, True])
def test_the_return_runs_through_a_trial_and_ends_with_it(terminated):
    family = Sides()
    algo = build(family, discount=0.9, gae_lambda=1, value_baseline="none")
    algo.critic[-1].weight.data.zero_()
    algo.critic[-1].bias.data.fill_(5.0)
    first, last = training_trial(algo, family, episodes=(1, 1)).batches
    first, last = (replace(b, terminated=torch.tensor([terminated])) for b in (first, last))
    rewards = torch.cat([first.rewards, last.rewards]).numpy()
    expected = rewards @ 0.9 ** np.arange(len(rewards))
    target = steps_of(algo, join([first, last])).returns[0, 0]
    assert target.item() == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("equal_periods", [True, False])
def test_an_early_fall_costs_the_steps_that_it_loses(equal_periods):
    settings = {"value_baseline": "none", "gae_lambda": 1, "equal_periods": equal_periods}
    algo = build(Sides(), discount=0.9, **settings)
    batches = training_trial(algo, Sides(), episodes=(9, 9)).batches
    like, fell = EpisodeBatch.concatenate(*batches), torch.ones(2, dtype=torch.bool)

    def alive(*lengths):
        steps = like.observations[: sum(lengths)], like.actions[: sum(lengths)]
        return EpisodeBatch(*steps, torch.ones(sum(lengths)).double(), torch.tensor(lengths), fell)

    (trials,) = algo.grouped([[alive(2, 5), alive(3, 1), alive(4, 4)]])
    paid_at = [[0, 1, 5, 6, 7, 10, 11, 12, 13], [0, 1, 2, 3, 4, 5, 10, 11, 12, 13]]
    if not equal_periods:
        paid_at = [range(9), range(10)]
    expected = [sum(0.9 ** (u - t) for u in times if u >= t) for times in paid_at for t in times]
    steps = steps_of(algo, trials)
    assert steps.returns[steps.mask].tolist() == pytest.approx(expected, abs=1e-4)


def test_each_place_in_a_trial_has_a_baseline_of_its_own():
    family = Sides()
    algo = build(family)
    batches = training_trial(algo, family, episodes=(6, 6, 6)).batches
    trials = join(batches)
    # A different line in the episode's own time for each place, which one fit could not follow.
    lines = [
        10.0 * place + (-1) ** place * torch.arange(batch.lengths[k]).double()
        for k in range(6)
        for place, batch in enumerate(batches)
    ]
    fitted = trials.fit(linear_baseline, torch.cat(lines), 0.9)
    torch.testing.assert_close(fitted, torch.cat(lines), atol=1e-3, rtol=0)


def trials_paying(rewards):
    """Joined trials from (K, episodes, T) rewards, with one and the same observation."""
    trials, _, steps = rewards.shape
    blank = torch.zeros(trials * steps, 2)
    lengths, cut = torch.full((trials,), steps), torch.zeros(trials, dtype=torch.bool)
    places = rewards.double().unbind(1)
    return join([EpisodeBatch(blank, blank, r.flatten(), lengths, cut) for r in places])


@pytest.mark.parametrize("episodes", [1, 3])
def test_random_features_value_a_steady_reward_to_the_end_of_the_trial(episodes):
    trials = trials_paying(torch.full((4, episodes, 40), 2.0))
    steps_left = torch.arange(40 * episodes, 0, -1).repeat(4).double()
    values = 2 * (1 - 0.9**steps_left) / (1 - 0.9)
    torch.testing.assert_close(random_feature_fit(trials, values), values, atol=0.1, rtol=0)


def test_random_features_do_not_foresee_a_trial_s_own_later_episodes():
    rewards = torch.zeros(2, 2, 40)
    rewards[0, 1] = 2.0  # the trials are alike until their second episodes
    trials = trials_paying(rewards)
    returns = returns_of(trials)
    lucky, unlucky = random_feature_fit(trials, returns).view(2, 2, 40)[:, 0]
    torch.testing.assert_close(lucky, unlucky)
    assert lucky[-1] == pytest.approx(returns[39] / 2, abs=1)


@pytest.mark.parametrize("period", [0, 40])
def test_random_features_do_not_foresee_that_an_episode_ends_early(period):
    blank, cut = torch.zeros(80, 2), torch.zeros(2, dtype=torch.bool)
    first = EpisodeBatch(
        blank[:50], blank[:50], torch.zeros(50).double(), torch.tensor([10, 40]), cut
    )
    second = EpisodeBatch(blank, blank, torch.ones(80).double(), torch.tensor([40, 40]), cut)
    trials = Trials([[first, second]], torch.device("cpu"), period)
    returns = returns_of(trials)
    short, long = trials.joined.pad(random_feature_fit(trials, returns))[:, :10]
    torch.testing.assert_close(short, long)


def test_one_step_targets_bootstrap_from_the_random_features():
    settings = {"value_baseline": "random-features", "use_critic": False, "gae_lambda": 0}
    algo = build(Sides(), discount=0.9, **settings)
    targets = steps_of(algo, trials_paying(torch.full((4, 2, 40), 2.0))).returns
    values = 2 * (1 - 0.9 ** torch.arange(80, 0, -1)) / (1 - 0.9)
    torch.testing.assert_close(targets, values.expand(4, -1), atol=0.1, rtol=0)


@pytest.mark.parametrize("baseline", ["linear", "random-features"])
def test_a_task_s_advantages_do_not_depend_on_the_tasks_beside_it(baseline):
    family = Sides()
    algo = build(family, value_baseline=baseline)
    tasks = [
        trial_function(MemoryAgent(algo.policy, False), (8, 8))(
            family, Task("side", n), (n,)
        ).batches
        for n in (1, 30)
    ]
    together = steps_of(algo, Trials(tasks, torch.device("cpu")))
    alone = [steps_of(algo, join(task)) for task in tasks]
    expected = torch.cat([steps.advantages[steps.mask] for steps in alone])
    torch.testing.assert_close(together.advantages[together.mask], expected, atol=1e-4, rtol=0)


def test_each_baseline_gives_its_own_advantages():
    family, advantages = Sides(), set()
    for name in ("linear", "random-features", "none"):
        algo = build(family, value_baseline=name)
        steps = steps_of(algo, join(training_trial(algo, family, episodes=(6, 6)).batches))
        advantages.add(round(steps.advantages[0, 0].item(), 4))
    assert len(advantages) == 3


@pytest.mark.parametrize("use_critic", [False, True])
def test_a_critic_that_is_not_used_changes_no_step(use_critic):
    family, policies = Sides(), []
    for weight in (0.0, 3.0):
        algo = build(family, use_critic=use_critic, epochs=1, minibatches=2)
        algo.critic[-1].weight.data.fill_(weight)
        algo.train_once([training_trial(algo, family).batches])
        policies.append(algo.policy.embedding.weight)
    assert torch.equal(*policies) != use_critic


@pytest.mark.parametrize("shared_scale", [False, True])
def test_advantages_keep_the_tasks_sizes_only_on_a_shared_scale(shared_scale, monkeypatch):
    family, seen = Sides(), []
    algo = build(family, shared_scale=shared_scale, use_critic=False, epochs=1, minibatches=1)
    loss = algo.loss
    monkeypatch.setattr(algo, "loss", lambda steps: seen.append(steps) or loss(steps))
    monkeypatch.setattr(torch, "randperm", torch.arange)
    small = training_trial(algo, family).batches
    algo.train_once([small, [replace(b, rewards=100 * b.rewards) for b in small]])
    [steps] = seen
    first, second = steps.advantages.chunk(2)
    torch.testing.assert_close(second, first * (100 if shared_scale else 1))
    assert steps.advantages[steps.mask].square().mean() == pytest.approx(1, rel=1e-4)


@pytest.mark.parametrize("decay", [0.0, 0.5])
def test_the_learning_rate_decays_by_iteration_and_a_resume_goes_on_from_there(decay):
    family, settings = Sides(), {"learning_rate": 0.01, "learning_rate_decay": decay}
    algo = build(family, **settings)
    for iteration in range(4):
        [group] = algo.optimizer.param_groups
        assert group["lr"] == pytest.approx(0.01 / (1 + decay * iteration))
        algo.train_once([training_trial(algo, family).batches])
        state, algo = algo.state_dict(), build(family, **settings)
        algo.load_state_dict(state)


def test_it_learns_the_side_that_pays_from_its_rewards():
    family = Sides(discrete=True)
    algo = build(family, learning_rate=0.03, epochs=2, minibatches=1, gae_lambda=0.3)
    tasks = [Task("side", 1), Task("side", -1)]
    for iteration in range(40):
        agent = MemoryAgent(algo.policy, sequential=False)
        trials = [
            trial_function(agent, [16, 16])(family, task, (iteration, i))
            for i, task in enumerate(tasks)
        ]
        algo.train_once([trial.batches for trial in trials])
    assert min(trial.batches[1].rewards.mean() for trial in trials) > 0.6


def test_a_policy_of_the_wrong_kind_is_refused():
    spec = Sides().spec
    with pytest.raises(UsageError, match="needs --policy gru"):
        RL2(GaussianMLPPolicy(spec))
    with pytest.raises(UsageError, match="train it with rl2"):
        MAML(RecurrentPolicy(spec))
