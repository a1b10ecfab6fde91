"""PEARL (Rakelly et al., 2019, algorithm 1), on SAC with twin critics and a learned temperature."""

import copy
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from metarl.algos.base import MetaAlgorithm, Runner, TrialSettings
from metarl.algos.pearl.agent import PEARLAgent, TaskEncoder, mlp
from metarl.algos.pearl.replay import Replay, Transitions
from metarl.errors import RunError, UsageError
from metarl.inputs.settings import setting
from metarl.policies import Gaussian, Policy
from metarl.policies.context import SquashedPolicy
from metarl.sampling.mapper import single_threaded

TARGET_RATE = 0.005
FIRST_LOG_TEMPERATURE = -2.0


@dataclass(frozen=True, kw_only=True)
class PEARLSettings(TrialSettings):
    """pearl."""

    training_tasks: int = setting(100, "tasks drawn once, each with its own replay buffer", least=1)
    replay_steps: int = setting(500_000, "most steps that the replay buffer holds", least=1)
    updates: int = setting(150, "gradient steps per iteration", least=1, most=10**6)
    update_tasks: int = setting(8, "tasks in a gradient step", least=1)
    update_steps: int = setting(64, "transitions of each, and as many for its context", least=1)
    learning_rate: float = setting(3e-3, "Adam's step size", above=0)
    bottleneck_weight: float = setting(
        0.001, "weight β of KL(belief ‖ prior), summed over tasks", least=0
    )
    # 1 clips the encoder's inputs, takes tasks in turn, averages the KL and tests on the mean z.
    pearl_revision: int = setting(2, "that of a stored run", least=1, most=2)

    def steps_held(self, length: int, iterations: int) -> int:
        """The first iteration samples every task, and the replay buffer grows from there."""
        per_task = self.episodes_per_task * (self.inner_steps + 1) * length
        first = self.training_tasks * per_task
        sampled = first + (iterations - 1) * self.meta_batch_size * per_task
        return max(first, min(self.replay_steps, sampled))

    def steps_in_update(self, length: int) -> int:
        return min(self.update_tasks, self.training_tasks) * self.update_steps


class Critics(nn.Module):
    """Two estimates of Q(s, a, z)."""

    def __init__(self, inputs: int, hidden_sizes: tuple[int, ...]) -> None:
        super().__init__()
        self.twins = nn.ModuleList(mlp(inputs, *hidden_sizes, 1) for _ in range(2))

    def forward(self, *parts: Tensor) -> Tensor:
        """(N, ·) tensors to (2, N)."""
        inputs = torch.cat(parts, 1)
        return torch.stack([twin(inputs)[:, 0] for twin in self.twins])


class PEARL(MetaAlgorithm):
    """PEARL: off-policy SAC, given a belief about the task (Rakelly et al., 2019)."""

    settings_class = PEARLSettings
    settings: PEARLSettings
    # Fewer episodes give contexts that the encoder learns by heart. Near γ = 1, the critics spend
    # their updates on a task's level of reward, and not on which action is better.
    defaults: ClassVar[dict[str, Any]] = {
        "meta_batch_size": 10,
        "episodes_per_task": 10,
        "discount": 0.9,
    }
    default_policy: ClassVar[str] = "squashed"
    policy: SquashedPolicy

    def __init__(self, policy: Policy, **settings: Any) -> None:
        super().__init__(policy, **settings)
        if not isinstance(policy, SquashedPolicy):
            raise UsageError(f"pearl needs --policy squashed, not a {type(policy).__name__}")
        if self.settings.meta_batch_size > self.settings.training_tasks:
            raise UsageError("--meta-batch-size cannot be above --training-tasks")
        inputs = policy.spec.observation_size + policy.spec.action_size + len(policy.context)
        self.encoder = TaskEncoder(policy, clips=self.settings.pearl_revision == 1)
        self.critics = Critics(inputs, policy.settings.hidden_sizes)
        self.targets = copy.deepcopy(self.critics).requires_grad_(False)
        self.scalars = nn.ParameterDict({"log_temperature": torch.tensor(FIRST_LOG_TEMPERATURE)})
        names = ("policy", "encoder", "critics", "targets", "scalars")
        self.networks = nn.ModuleDict({name: getattr(self, name) for name in names})
        self._actor_parameters = [*policy.network.parameters(), *self.scalars.values()]
        self._critic_parameters = [*self.critics.parameters(), *self.encoder.parameters()]
        self._target_pairs: Any = list(self.targets.parameters()), list(self.critics.parameters())
        learned = [*self._actor_parameters, *self._critic_parameters]
        self.optimizer = torch.optim.Adam(learned, self.settings.learning_rate, fused=True)
        self.replay = Replay(self.settings.replay_steps)
        self.visits = 0  # tasks sampled so far

    def agent(self) -> PEARLAgent:
        policy, encoder = copy.deepcopy(self.policy).cpu(), copy.deepcopy(self.encoder).cpu()
        return PEARLAgent(policy, encoder, scores_mean=self.settings.pearl_revision == 1)

    def train_iteration(self, runner: Runner) -> dict[str, float]:
        settings, device = self.settings, self.policy.context.device
        pool = runner.fixed_tasks(settings.training_tasks)
        # Every task starts with episodes of the untrained policy, which range widely.
        count = settings.meta_batch_size if self.visits else len(pool)
        if settings.pearl_revision > 1:
            turn = torch.randperm(len(pool))[:count].tolist()
        else:
            turn = [(self.visits + i) % len(pool) for i in range(count)]
        trials = runner.run_trials(self.agent(), [pool[i] for i in turn])
        with runner.timer("Update"), single_threaded():
            self.replay.add({i: t.batches for i, t in zip(turn, trials, strict=True)}, runner.shelf)
            for batch in (batch.to(device) for trial in trials for batch in trial.batches):
                self.policy.observe(batch.observations)
                if not self.visits:  # the rewards' scale must stay fixed under the critics
                    self.encoder.normalizer.update(self.encoder.rows(Transitions.of(batch)))
            self.visits += len(turn)
            figures = []
            for _ in range(settings.updates):
                drawn = self.replay.sample(settings.update_tasks, settings.update_steps)
                steps, context = (Transitions(*(x.to(device) for x in part)) for part in drawn)
                figures.append(self.update(steps, context))
        means = {k: torch.stack([f[k] for f in figures]).mean().item() for k in figures[0]}
        if not all(parameter.isfinite().all() for parameter in self.networks.parameters()):
            raise RunError("pearl's networks are no longer finite: lower --learning-rate")
        return {f"PEARL/{k}": v for k, v in (means | {"ReplaySteps": len(self.replay)}).items()}

    def update(self, steps: Transitions, context: Transitions) -> dict[str, Tensor]:
        """One gradient step on (B, N) transitions of B tasks, and as many of their contexts."""
        belief = self.encoder(context)
        z = belief.mean + belief.scale * torch.randn_like(belief.mean)
        z = z.repeat_interleave(steps.rewards.shape[1], 0)
        steps = Transitions(*(column.flatten(0, 1) for column in steps))
        states = self.policy.normalizer(steps.observations)
        limit, log_temperature = self.policy.settings.action_limit, self.scalars["log_temperature"]

        # Equation 3: the encoder learns from the critics' error, through an information bottleneck.
        values = self.critics(states, steps.actions / limit, z)
        error = (values - self.target(steps, z.detach())).square().mean(1).sum()
        prior = Gaussian(torch.zeros_like(belief.mean), torch.ones_like(belief.scale))
        kls = belief.kl(prior)
        kl = kls.sum() if self.settings.pearl_revision > 1 else kls.mean()

        # Equation 4, and the temperature that holds the entropy at −1 for each action.
        actions, log_probs = self.policy.given(steps.observations, z.detach()).rsample()
        worth = self.critics(states, actions / limit, z.detach()).amin(0)
        actor_loss = (log_temperature.exp().detach() * log_probs - worth).mean()
        entropy = -log_probs.mean().detach()
        actor_loss = actor_loss + log_temperature * (entropy + actions.shape[1])

        self.optimizer.zero_grad()
        (error + self.settings.bottleneck_weight * kl).backward(inputs=self._critic_parameters)
        actor_loss.backward(inputs=self._actor_parameters)
        self.optimizer.step()
        with torch.no_grad():
            targets, critics = self._target_pairs
            torch._foreach_lerp_(targets, critics, TARGET_RATE)
        figures = {
            "CriticLoss": error,
            "BeliefKL": kls.mean(),
            "Entropy": entropy,
            "Value": worth.mean(),
        }
        return {name: value.detach() for name, value in figures.items()}

    @torch.no_grad()
    def target(self, steps: Transitions, z: Tensor) -> Tensor:
        """r + γ·V(s′), (N,), in standard deviations of the first rewards. Only an end has no V."""
        actions, log_probs = self.policy.given(steps.next_observations, z).rsample()
        states = self.policy.normalizer(steps.next_observations)
        values = self.targets(states, actions / self.policy.settings.action_limit, z).amin(0)
        values -= self.scalars["log_temperature"].exp() * log_probs
        variance = self.encoder.normalizer.variance[-1]
        rewards = steps.rewards / (variance.sqrt() if variance > 0 else 1.0)
        return rewards + self.settings.discount * torch.where(steps.terminal, 0.0, values)

    def to(self, device: torch.device) -> None:
        self.networks.to(device)

    def state_dict(self) -> dict[str, Any]:
        parts: dict[str, Any] = {**self.networks, "optimizer": self.optimizer}
        replay = self.replay.segments.numbers
        counts = {"visits": self.visits, "replay": replay, "clips": self.encoder.clips}
        return {name: part.state_dict() for name, part in parts.items()} | counts

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.start_from(state)
        self.optimizer.load_state_dict(state["optimizer"])
        self.visits, self.replay.segments.numbers = state["visits"], state["replay"]

    def start_from(self, state: dict[str, Any]) -> None:
        for name, network in self.networks.items():
            network.load_state_dict(state[name])
        self.encoder.clips = state.get("clips", True)  # formats 1 and 2 have no other encoder
