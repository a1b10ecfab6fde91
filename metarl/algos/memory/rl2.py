"""RL² (Duan et al., 2016; Wang et al., 2016): a policy with memory, trained by PPO on whole trials.

The memory is blank when a trial starts, and carries on across its episodes. So does the return.
"""

import copy
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from metarl.advantages import centred, discount_cumsum, generalized_advantages
from metarl.algos.base import MetaAlgorithm, Runner, TrialSettings
from metarl.algos.memory.agent import MemoryAgent
from metarl.algos.memory.trials import Batches, Trials
from metarl.algos.value_baselines import BaselineName, named_baseline
from metarl.errors import UsageError
from metarl.inputs.settings import setting
from metarl.policies import MemoryPolicy, Policy
from metarl.policies.normalizer import ObservationNormalizer
from metarl.sampling.mapper import single_threaded

VALUE_WEIGHT, MAX_GRADIENT_NORM = 0.5, 1.0
STEPS_AT_ONCE = 2**13  # of the tasks whose advantages are found together, unless one has more


@dataclass(frozen=True, kw_only=True)
class RL2Settings(TrialSettings):
    """rl2 and varibad."""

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
    value_baseline: BaselineName = setting(
        "linear", "baseline of the advantages, fitted to each batch"
    )
    entropy_weight: float = setting(0.0, "bonus on the policy's entropy", least=0)
    # Otherwise a fall costs nothing, since it only brings the next episode's rewards sooner.
    equal_periods: bool = setting(
        True, "discount across episodes as if each lasted as long as the iteration's longest"
    )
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


class Steps(NamedTuple):
    """B trials or chunks of trials, each padded to T steps: (B, T, ...)."""

    inputs: Tensor
    mask: Tensor
    actions: Tensor
    log_probs: Tensor
    advantages: Tensor
    returns: Tensor  # the critic's targets
    state: Tensor  # (B, S): the memory before the first step


class RL2(MetaAlgorithm):
    """RL²: a policy adapts in its memory, over a trial's episodes (Duan et al., 2016)."""

    settings_class = RL2Settings
    settings: RL2Settings
    default_policy: ClassVar[str] = "gru"
    policy: MemoryPolicy

    def __init__(self, policy: Policy, **settings: Any) -> None:
        super().__init__(policy, **settings)
        if not isinstance(policy, MemoryPolicy):
            raise UsageError(
                f"rl2 needs --policy gru, transformer or another MemoryPolicy, and not "
                f"{type(policy).__name__}"
            )
        self.critic, self.return_scale = self.new_critic(), ObservationNormalizer(1)
        self.networks = nn.ModuleDict(
            {"policy": policy, "critic": self.critic, "return_scale": self.return_scale}
        )
        self.optimizer = torch.optim.Adam(
            self.networks.parameters(), self.settings.learning_rate, fused=True
        )
        self.parts: dict[str, Any] = {**self.networks, "optimizer": self.optimizer}

    def new_critic(self) -> nn.Module:
        """From the policy's (N, F) features to (N, 1) standardised values."""
        features, size = self.policy.feature_size, self.policy.critic_size
        return nn.Sequential(nn.Linear(features, size), nn.Tanh(), nn.Linear(size, 1))

    def agent(self) -> MemoryAgent:
        agent = MemoryAgent(copy.deepcopy(self.policy).cpu())
        agent.adaptation_episodes = max(1, self.settings.trial_episodes - 1)
        return agent

    def train_iteration(self, runner: Runner) -> dict[str, float]:
        tasks = self.sample(runner)
        with runner.timer("Update"), single_threaded():
            return self.train_once(tasks)

    def sample(self, runner: Runner) -> Batches:
        agent = MemoryAgent(self.agent().policy, sequential=False)
        trials = runner.run_trials(agent, runner.sample_tasks(self.settings.meta_batch_size))
        return [trial.batches for trial in trials]

    def train_once(self, tasks: Batches) -> dict[str, float]:
        """PPO on each task's batches, in which episode k continues trial k."""
        groups = self.grouped(tasks)
        for trials in groups:
            joined, discounts = trials.joined, trials.discounts(self.settings.discount)
            returns = discount_cumsum(joined.pad(joined.rewards), discounts)
            self.return_scale.update(joined.unpad(returns)[:, None])
        longest = max(trials.joined.mask.shape[1] for trials in groups)
        span = min(longest, self.settings.chunk_steps or longest)
        steps = Steps(*map(torch.cat, zip(*(self.steps(g, span) for g in groups), strict=True)))
        if self.settings.shared_scale:
            spread = steps.advantages[steps.mask].std(correction=0) + 1e-8
            steps = steps._replace(advantages=steps.advantages / spread)

        figures = []
        for _ in range(self.settings.epochs):
            for rows in torch.randperm(len(steps.mask)).chunk(self.settings.minibatches):
                loss, columns = self.loss(Steps(*(x[rows] for x in steps)))
                descend(self.optimizer, loss)
                figures.append(columns)
        self.decay(self.optimizer, self.settings.learning_rate)
        for trials in groups:
            self.policy.reward_normalizer.update(trials.joined.rewards[:, None])
            for task in trials.joined.by_task(trials.shape[0]):  # an outlier is judged by its task
                self.policy.observe(task.observations)
        return mean_columns("RL2", figures)

    def grouped(self, tasks: Batches) -> list[Trials]:
        """The tasks' trials, in groups whose advantages are found together."""
        size = max(1, STEPS_AT_ONCE // max(sum(b.n_steps for b in task) for task in tasks))
        longest = max(int(batch.lengths.max()) for task in tasks for batch in task)
        period, starts = longest * self.settings.equal_periods, range(0, len(tasks), size)
        return [Trials(tasks[i : i + size], self.device, period) for i in starts]

    def decay(self, optimizer: torch.optim.Optimizer, rate: float) -> None:
        """From rate / (1 + decay · i) to the next i. Adam's state holds it, so a resume goes on."""
        for group in optimizer.param_groups:
            share = group["lr"] / rate
            group["lr"] /= 1 + self.settings.learning_rate_decay * share

    def loss(self, steps: Steps) -> tuple[Tensor, dict[str, float]]:
        """PPO's (Schulman et al., 2017, equation 9)."""
        flat = [x.flatten(0, 1) for x in (self.replay(steps), *steps[2:6])]
        if not steps.mask.all():
            real = steps.mask.flatten().nonzero()[:, 0]
            flat = [x.index_select(0, real) for x in flat]
        features, actions, old_log_probs, advantages, returns = flat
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

    def replay(self, steps: Steps) -> Tensor:
        """The policy's (B, T, F) features, with gradients through the memory."""
        return self.policy.remember(steps.inputs, steps.state)[0]

    def inputs_to_replay(self, inputs: Tensor, features: Tensor) -> Tensor:
        return inputs

    @torch.no_grad()
    def steps(self, trials: Trials, span: int) -> Steps:
        """Trials as the policy saw them, with their advantages, in chunks of `span` steps."""
        policy, joined, blank = self.policy, trials.joined, self.policy.blank()
        inputs, _ = policy.inputs(joined, trials.ends, blank.feedback)
        parts, states = [], [blank.state.expand(len(inputs), -1)]
        for chunk in inputs.split(span, 1):
            part, state = policy.remember(chunk, states[-1])
            parts.append(part)
            states.append(state)
        padded = torch.cat(parts, 1)
        features = padded[joined.mask]
        log_probs = joined.pad(policy.network(features).log_prob(joined.actions))
        actions = joined.pad(joined.actions.movedim(0, -1)).movedim((-2, -1), (0, 1))
        scores = (x.to(features) for x in self.advantages(trials, features))

        def chunks(values: Tensor) -> Tensor:
            filled = pad(values, (0, 0) * (values.ndim - 2) + (0, -values.shape[1] % span))
            return filled.unflatten(1, (-1, span))[is_real]

        is_real, inputs = joined.mask[:, ::span], self.inputs_to_replay(inputs, padded)
        columns = map(chunks, (inputs, joined.mask, actions, log_probs, *scores))
        return Steps._make([*columns, torch.stack(states[:-1], 1)[is_real]])

    def advantages(self, trials: Trials, features: Tensor) -> tuple[Tensor, Tensor]:
        """Standardised advantages and the critic's targets, (K, T) each, from (N, F) features."""
        settings, joined, scale = self.settings, trials.joined, self.return_scale
        values = (self.critic(features) / scale.inverse_std() + scale.mean)[:, 0].double()
        values, rewards = values * settings.use_critic, joined.pad(joined.rewards)
        discounts = trials.discounts(settings.discount)
        # The critic knows only the trial so far. A fit adds what is special to its task.
        if baseline := named_baseline(settings.value_baseline, settings.discount):
            returns = joined.unpad(discount_cumsum(rewards, discounts))
            values += trials.fit(baseline, returns - values, settings.discount)
        values = joined.pad(values)
        advantages = generalized_advantages(rewards, values, discounts, settings.gae_lambda)

        by_task, mask = (x.reshape(trials.shape[0], -1) for x in (advantages, joined.mask))
        by_task, spread = centred(by_task, mask)
        if not settings.shared_scale:
            by_task /= spread
        return by_task.view_as(advantages), advantages + values

    @property
    def device(self) -> torch.device:
        return self.return_scale.mean.device

    def to(self, device: torch.device) -> None:
        self.networks.to(device)

    def state_dict(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self.parts.items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, part in self.parts.items():
            part.load_state_dict(state[name])


def descend(optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
    """One step on the clipped gradient, unless that is not finite."""
    optimizer.zero_grad()
    loss.backward()
    if nn.utils.clip_grad_norm_(optimizer.param_groups[0]["params"], MAX_GRADIENT_NORM).isfinite():
        optimizer.step()


def mean_columns(prefix: str, figures: list[dict[str, float]]) -> dict[str, float]:
    return {f"{prefix}/{k}": sum(f[k] for f in figures) / len(figures) for k in figures[0]}
