"""RL² (Duan et al., 2016; Wang et al., 2016): a recurrent policy, trained by PPO on whole trials.

The memory is blank when a trial starts, and carries on across its episodes. So does the return.
"""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence

from metarl.advantages import AdvantageEstimator, discount_cumsum, linear_baseline
from metarl.algos.base import MetaAlgorithm, Runner, TrialSettings
from metarl.baselines import RandomFeatureBaseline
from metarl.episodes import EpisodeBatch
from metarl.errors import UsageError
from metarl.inputs.settings import setting
from metarl.policies import ListeningActor, Policy
from metarl.policies.normalizer import ObservationNormalizer
from metarl.policies.recurrent import Memory, RecurrentPolicy
from metarl.sampling.agent import Agent
from metarl.sampling.mapper import single_threaded

VALUE_WEIGHT, MAX_GRADIENT_NORM = 0.5, 1.0


@dataclass(frozen=True, kw_only=True)
class RL2Settings(TrialSettings):
    """rl2."""

    inner_steps: int | None = setting(  # type: ignore[assignment]
        None, "adaptation steps in a test: by default 1, or 0 for trials of one episode", least=0
    )
    trial_episodes: int = setting(
        2, "episodes in a training trial; a task gets --episodes-per-task trials", least=1
    )
    learning_rate: float = setting(1e-3, "Adam's step size", above=0)
    learning_rate_decay: float = setting(
        0.0, "iteration i divides that step size by 1 + i times this", least=0
    )
    epochs: int = setting(4, "PPO's passes over an iteration's trials", least=1, most=10**4)
    minibatches: int = setting(8, "Adam steps in a pass", least=1)
    chunk_steps: int | None = setting(
        None, "cut gradients through a trial's memory every so many steps, for speed", least=1
    )
    clip_range: float = setting(0.2, "how far a ratio may leave 1", above=0)
    gae_lambda: float = setting(0.95, "GAE's λ", least=0, most=1)
    value_baseline: Literal["linear", "random-features", "none"] = setting(
        "linear", "baseline of the advantages, fitted to each batch"
    )
    entropy_weight: float = setting(0.0, "bonus on the policy's entropy", least=0)
    # Both suit tasks whose rewards are of one size. Otherwise the largest drown the rest.
    shared_scale: bool = setting(False, "standardise advantages over all tasks, not task by task")
    use_critic: bool = setting(True, "add a learned critic to each task's fitted baseline")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.inner_steps is None:
            object.__setattr__(self, "inner_steps", min(1, self.trial_episodes - 1))

    @property
    def batch_sizes(self) -> list[int]:
        return [self.episodes_per_task] * self.trial_episodes

    def steps_held(self, length: int, iterations: int) -> int:
        return self.meta_batch_size * self.episodes_per_task * self.trial_episodes * length

    def steps_in_update(self, length: int) -> int:
        return self.steps_held(length, 1) // self.minibatches


class RL2Agent(Agent):
    """One trial, or with `sequential` off one for each episode of a batch, as in training."""

    policy: RecurrentPolicy

    def __init__(self, policy: RecurrentPolicy, sequential: bool = True) -> None:
        self.policy, self.sequential = policy, sequential

    @property
    def memory(self) -> Memory:
        return self.policy.memory or self.policy.blank()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return copy.copy(self)  # nothing is changed in place

    def actor(self, deterministic: bool = False) -> ListeningActor:
        return self.policy.actor_from(self.memory, deterministic)

    def observe(self, episodes: EpisodeBatch) -> None:
        for part in episodes.split() if self.sequential else [episodes]:
            self.policy = self.policy.changed(memory=self.policy.recall(self.memory, part))

    def adapt(self) -> None:
        """Observing was all the adaptation."""


class Steps(NamedTuple):
    """B trials or chunks of trials, each padded to T steps: (B, T, ...)."""

    observations: Tensor
    feedback: Tensor
    hidden: Tensor  # (B, H): the memory before the first step
    mask: Tensor
    actions: Tensor
    log_probs: Tensor
    advantages: Tensor
    returns: Tensor  # the critic's targets


class RL2(MetaAlgorithm):
    """RL²: a recurrent policy adapts in its memory, over a trial's episodes (Duan et al., 2016)."""

    settings_class = RL2Settings
    settings: RL2Settings
    default_policy: ClassVar[str] = "gru"
    policy: RecurrentPolicy

    def __init__(self, policy: Policy, **settings: Any) -> None:
        super().__init__(policy, **settings)
        if not isinstance(policy, RecurrentPolicy):
            raise UsageError(f"rl2 needs --policy gru, a RecurrentPolicy: {type(policy).__name__}")
        size = policy.settings.memory_size
        self.critic = nn.Sequential(nn.Linear(2 * size, size), nn.Tanh(), nn.Linear(size, 1))
        self.return_scale = ObservationNormalizer(1)
        self.networks = nn.ModuleDict(
            {"policy": policy, "critic": self.critic, "return_scale": self.return_scale}
        )
        self.optimizer = torch.optim.Adam(self.networks.parameters(), self.settings.learning_rate)
        self.parts: dict[str, Any] = {**self.networks, "optimizer": self.optimizer}

    def agent(self) -> RL2Agent:
        agent = RL2Agent(copy.deepcopy(self.policy).cpu())
        agent.adaptation_episodes = max(1, self.settings.trial_episodes - 1)
        return agent

    def train_iteration(self, runner: Runner) -> dict[str, float]:
        agent = RL2Agent(self.agent().policy, sequential=False)
        trials = runner.run_trials(agent, runner.sample_tasks(self.settings.meta_batch_size))
        with runner.timer("Update"), single_threaded():
            return self.train_once([trial.batches for trial in trials])

    def train_once(self, tasks: Sequence[Sequence[EpisodeBatch]]) -> dict[str, float]:
        """PPO on each task's batches, in which episode k continues trial k."""
        device = self.return_scale.mean.device
        joined = [(t.to(device), ends.to(device)) for t, ends in map(join_trials, tasks)]
        for trials, _ in joined:
            returns = discount_cumsum(trials.pad(trials.rewards), self.settings.discount)
            self.return_scale.update(trials.unpad(returns)[:, None])
        parts = zip(*(self.steps(*task) for task in joined), strict=True)
        steps = Steps(*(pad_sequence([row for x in part for row in x], True) for part in parts))

        if self.settings.shared_scale:
            steps = steps._replace(
                advantages=steps.advantages / _spread(steps.advantages[steps.mask])
            )

        figures = []
        for _ in range(self.settings.epochs):
            for rows in torch.randperm(len(steps.mask)).chunk(self.settings.minibatches):
                loss, columns = self.loss(Steps(*(x[rows] for x in steps)))
                self.optimizer.zero_grad()
                loss.backward()
                norm = nn.utils.clip_grad_norm_(self.networks.parameters(), MAX_GRADIENT_NORM)
                if norm.isfinite():
                    self.optimizer.step()
                figures.append(columns)
        self.decay_learning_rate()
        for trials, _ in joined:
            self.policy.observe(trials.observations)
            self.policy.reward_normalizer.update(trials.rewards[:, None])
        return {f"RL2/{k}": sum(f[k] for f in figures) / len(figures) for k in figures[0]}

    def decay_learning_rate(self) -> None:
        """From rate / (1 + decay · i) to the next i. Adam's state holds it, so a resume goes on."""
        for group in self.optimizer.param_groups:
            share = group["lr"] / self.settings.learning_rate
            group["lr"] /= 1 + self.settings.learning_rate_decay * share

    def loss(self, steps: Steps) -> tuple[Tensor, dict[str, float]]:
        """PPO's (Schulman et al., 2017, equation 9), with gradients through the memory."""
        features = self.policy.features(*steps[:3])[steps.mask]
        actions, old_log_probs, advantages, returns = (x[steps.mask] for x in steps[4:])
        distribution = self.policy.network(features)
        log_ratios = distribution.log_prob(actions) - old_log_probs
        ratios, bound = log_ratios.exp(), self.settings.clip_range
        gain = torch.minimum(ratios * advantages, ratios.clamp(1 - bound, 1 + bound) * advantages)
        error = (self.critic(features) - self.return_scale(returns[:, None])).square().mean()
        entropy = distribution.entropy().mean()
        value_weight = VALUE_WEIGHT * self.settings.use_critic
        loss = value_weight * error - gain.mean() - self.settings.entropy_weight * entropy
        columns = {"KL": (ratios - 1 - log_ratios).mean(), "ValueLoss": error, "Entropy": entropy}
        return loss, {name: value.item() for name, value in columns.items()}

    @torch.no_grad()
    def steps(self, trials: EpisodeBatch, ends: Tensor) -> Steps:
        """One task's trials as the policy saw them, with their advantages."""
        policy, scale = self.policy, self.return_scale
        observations, feedback, _ = policy.inputs(trials, ends, policy.blank().feedback)
        padded = policy.features(observations, feedback)
        features = padded[trials.mask]
        values = (self.critic(features) / scale.inverse_std() + scale.mean).T.double()
        values = values * self.settings.use_critic

        # The critic knows only the trial so far. A fit adds what is special to this task.
        rewards = trials.pad(trials.rewards)
        returns = trials.unpad(discount_cumsum(rewards, self.settings.discount))
        fits = {"linear": self.linear_fit, "random-features": self.random_feature_fit}
        if fit := fits.get(self.settings.value_baseline):
            values = values + fit(trials, ends, returns - values[0])
        estimator = AdvantageEstimator(
            self.settings.discount, self.settings.gae_lambda, lambda *_: values, normalize=False
        )
        advantages = estimator(trials, torch.ones_like(trials.terminated)[None]).values[0]
        spread = 1.0 if self.settings.shared_scale else _spread(advantages)
        standard = (advantages - advantages.mean()) / spread

        log_probs = policy.network(features).log_prob(trials.actions)
        scores = (log_probs, standard.to(features), (advantages + values[0]).to(features))
        inputs = (observations[trials.mask], feedback[trials.mask], trials.mask[trials.mask])

        span = self.settings.chunk_steps or padded.shape[1]
        memories = pad(padded.chunk(2, -1)[1], (0, 0, 1, -1))  # before each step
        is_real = trials.mask[:, ::span]
        lengths = torch.stack([x.sum(1) for x in trials.mask.split(span, 1)], 1)[is_real].tolist()
        observations, feedback, *rest = (
            pad_sequence(list(x.split(lengths)), batch_first=True)
            for x in (*inputs, trials.actions, *scores)
        )
        return Steps(observations, feedback, memories[:, ::span][is_real], *rest)

    def linear_fit(self, trials: EpisodeBatch, ends: Tensor, returns: Tensor) -> Tensor:
        """(1, N), from one fit to the trials' first episodes, one to their second, and so on."""
        episodes = _episodes(trials, ends)
        lengths = episodes.lengths
        per_trial = len(lengths) // len(trials.lengths)
        places = torch.arange(len(lengths), device=lengths.device) % per_trial
        included = places == places[:per_trial, None]
        fits = linear_baseline(episodes, returns, included)
        return fits.gather(0, places.repeat_interleave(lengths)[None])

    def random_feature_fit(self, trials: EpisodeBatch, ends: Tensor, returns: Tensor) -> Tensor:
        """(1, N), from one fit to every episode's own return, plus the later episodes' mean."""
        episodes, discount = _episodes(trials, ends), self.settings.discount
        lengths, (owners, times) = episodes.lengths, episodes.mask.nonzero().T
        starts = returns[times == 0].view(len(trials.lengths), -1)
        later = pad(starts[:, 1:], (0, 1))  # (K, episodes of a trial)
        own = returns - discount ** (lengths[owners] - times).double() * later.flatten()[owners]
        fit = RandomFeatureBaseline(discount)(episodes, own, torch.ones_like(lengths).bool()[None])
        # By the longest episode: a step's own episode may end sooner because of its action.
        steps_left = (lengths.max() - times).double()
        return fit + discount**steps_left * later.mean(0)[owners % later.shape[1]]

    def to(self, device: torch.device) -> None:
        self.networks.to(device)

    def state_dict(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self.parts.items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, part in self.parts.items():
            part.load_state_dict(state[name])


def join_trials(batches: Sequence[EpisodeBatch]) -> tuple[EpisodeBatch, Tensor]:
    """K trials as one long episode each, and (N,) flags at the last step of each real episode."""
    episodes = [e for trial in zip(*(b.split() for b in batches), strict=True) for e in trial]
    whole = EpisodeBatch.concatenate(*episodes)
    lengths = torch.stack([batch.lengths for batch in batches]).sum(0)
    steps = (whole.observations, whole.actions, whole.rewards)
    return EpisodeBatch(*steps, lengths, batches[-1].terminated), whole.ends


def _episodes(trials: EpisodeBatch, ends: Tensor) -> EpisodeBatch:
    """Joined trials with their episodes' lengths, for a baseline, which reads no endings."""
    lengths = (ends.nonzero()[:, 0] + 1).diff(prepend=trials.lengths.new_zeros(1))
    return replace(trials, lengths=lengths)


def _spread(values: Tensor) -> Tensor:
    return values.std(correction=0) + 1e-8
