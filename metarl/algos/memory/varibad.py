"""VariBAD (Zintgraf et al., 2020): a policy that acts on a variational belief about its task.

The belief q(m | τ:t) is trained to predict the whole trial, past and future, and the policy is
trained by RL²'s PPO, which sends no gradient into the belief.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot, pad

from metarl.algos.base import Runner
from metarl.algos.memory.replay import Recorded, TrialReplay
from metarl.algos.memory.rl2 import RL2, RL2Settings, Steps, descend, mean_columns
from metarl.errors import UsageError
from metarl.inputs.settings import setting
from metarl.policies import BeliefPolicy, Gaussian, Policy
from metarl.policies.normalizer import ObservationNormalizer
from metarl.sampling.mapper import single_threaded

WIDTH, BASIS = 64, 32  # of the hidden layers, and of a decoder's last one
WAVE_SCALE = 2.5  # the first spread of their phases, in radians, over standardised inputs
MOST_BELIEFS = 16  # of a trial that an update decodes, so that its cost is linear in the length


@dataclass(frozen=True, kw_only=True)
class VariBADSettings(RL2Settings):
    """varibad."""

    belief_updates: int = setting(8, "Adam steps on the ELBO in an iteration", least=1)
    belief_trials: int = setting(32, "trials in each of those steps", least=1)
    belief_learning_rate: float = setting(
        3e-3, "their step size, which decays as PPO's does", above=0
    )
    belief_kl_weight: float = setting(0.1, "weight of the KL from each belief to the last", least=0)
    decode_transitions: bool = setting(
        True, "predict next observations too, which tasks that differ in their dynamics need"
    )
    # A good policy's actions give its task away, and the decoder then needs no belief.
    reward_from_state: bool = setting(False, "predict a reward from the next observation alone")
    replay_steps: int = setting(200_000, "steps that the replay buffer holds", least=1)

    def steps_held(self, length: int, iterations: int) -> int:
        batch = super().steps_held(length, iterations)
        return max(batch, min(batch * iterations, self.replay_steps - batch))


class VariBAD(RL2):
    """VariBAD: act on a learned belief about the task, and so explore (Zintgraf et al., 2020)."""

    settings_class = VariBADSettings
    settings: VariBADSettings
    default_policy: ClassVar[str] = "belief"
    policy: BeliefPolicy

    def __init__(self, policy: Policy, **settings: Any) -> None:
        if not isinstance(policy, BeliefPolicy):
            raise UsageError(f"varibad needs --policy belief, and not {type(policy).__name__}")
        super().__init__(policy, **settings)
        seen, latent = policy.spec.observation_size, policy.settings.latent_size
        given = seen + policy.spec.action_size
        self.reward_decoder = Decoder(
            seen + given * (not self.settings.reward_from_state), latent, 1
        )
        self.transition_decoder = Decoder(given, latent, seen)
        self.change_scale = ObservationNormalizer(seen, policy.settings.ignore_observations)
        decoders = nn.ModuleList([self.reward_decoder, self.transition_decoder, self.change_scale])
        learned = nn.ModuleList([policy.embedding, policy.gru, policy.posterior, decoders])
        self.belief_optimizer = torch.optim.Adam(
            learned.parameters(), self.settings.belief_learning_rate, fused=True
        )
        self.buffer = TrialReplay(self.settings.replay_steps)
        self.networks["decoders"] = decoders
        self.parts |= {"decoders": decoders, "elbo": self.belief_optimizer, "buffer": self.buffer}

    def train_iteration(self, runner: Runner) -> dict[str, float]:
        tasks = self.sample(runner)
        with runner.timer("Update"), single_threaded():
            latest = Recorded.of(tasks)
            self.buffer.add(latest, runner.shelf)
            return self.train_once(tasks) | self.train_belief(latest.to(self.device))

    def train_belief(self, latest: Recorded) -> dict[str, float]:
        settings, figures = self.settings, []
        self.change_scale.update(latest.next_observations - latest.observations, robust=True)
        for _ in range(settings.belief_updates):
            terms = self.elbo_terms(self.buffer.sample(settings.belief_trials).to(self.device))
            errors = terms["RewardLoss"] + terms.get("TransitionLoss", 0)
            descend(self.belief_optimizer, errors + settings.belief_kl_weight * terms["KL"])
            figures.append({name: term.item() for name, term in terms.items()})
        self.decay(self.belief_optimizer, settings.belief_learning_rate)
        with torch.no_grad():
            some = latest.some(settings.belief_trials)
            self.policy.belief_normalizer.update(self.beliefs(some)[some.joined.mask])
        return mean_columns("VariBAD", figures)

    def beliefs(self, trials: Recorded) -> Tensor:
        """(K, T, 2M): the mean and log standard deviation of q(m | τ:t), before each action."""
        blank = self.policy.blank()
        inputs, _ = self.policy.inputs(trials.joined, trials.ends, blank.feedback)
        return self.policy.beliefs(inputs, blank.state.expand(len(inputs), -1))[0]

    def elbo_terms(self, trials: Recorded) -> dict[str, Tensor]:
        """The terms of −ELBO_t (equations 8 to 10), as means over t, divided by a trial's steps.

        ELBO_t = E_{m ~ q_t} Σ_u log p(r_u, s_u+1 | s_u, a_u, m) − KL(q_t ‖ q_t−1), where u runs
        over the whole trial. p has unit variance in standardised units, and constants are left out.
        """
        policy, joined, beliefs = self.policy, trials.joined, self.beliefs(trials)
        mask, lengths = joined.mask, joined.lengths
        earlier = pad(beliefs, (0, 0, 1, -1))  # zeros are N(0, I), the first belief's prior
        kls = _gaussians(beliefs).kl(_gaussians(earlier)).view(mask.shape)
        terms = {"KL": ((kls * mask).sum(1) / lengths).sum()}

        # One belief from each of E equal stretches of a trial. Draws are the CPU's on any device.
        count = min(mask.shape[1], MOST_BELIEFS)
        shares = (torch.arange(count) + torch.rand(len(mask), 1).double()) / count
        times = (shares.to(mask.device) * lengths[:, None]).long()
        picks = one_hot(times, mask.shape[1]).to(beliefs)  # a GPU's gather would sum in any order
        mean, log_std = (picks @ beliefs).chunk(2, -1)
        tasks = mean + log_std.exp() * torch.randn(mean.shape).to(mean)

        def error(decoder: Decoder, inputs: list[Tensor], targets: Tensor) -> Tensor:
            given, real = (joined.pad(x.T).movedim(0, -1) for x in (torch.cat(inputs, 1), targets))
            squares = (decoder(given, tasks) - real[:, :, None]).square().mean((2, 3))
            return squares[mask].sum() / 2

        before, after = map(policy.standardised, (trials.observations, trials.next_observations))
        actions = policy.encoded(trials.actions).to(before)
        rewards = policy.reward_normalizer(trials.rewards.to(before)[:, None])
        step = [after] if self.settings.reward_from_state else [before, actions, after]
        terms["RewardLoss"] = error(self.reward_decoder, step, rewards)
        if self.settings.decode_transitions:
            changes = self.change_scale(trials.next_observations - trials.observations)
            terms["TransitionLoss"] = error(self.transition_decoder, [before, actions], changes)
        return {name: term / joined.n_steps for name, term in terms.items()}

    def inputs_to_replay(self, inputs: Tensor, features: Tensor) -> Tensor:
        """The beliefs are fixed while PPO runs, so it needs no pass through the encoder."""
        return features

    def replay(self, steps: Steps) -> Tensor:
        return steps.inputs

    def new_critic(self) -> nn.Module:
        return _mlp(nn.Linear(self.policy.feature_size, WIDTH), nn.ReLU(), outputs=1)

    def start_from(self, state: dict[str, Any]) -> None:
        super().start_from(state)
        if "decoders" in state:  # new ones would teach the encoder another code
            self.parts["decoders"].load_state_dict(state["decoders"])


class Decoder(nn.Module):
    """A network on a step, whose last layer's weights are a network's output for the task.

    Every step can then be decoded under every belief in one matrix product.
    """

    def __init__(self, inputs: int, latent: int, outputs: int) -> None:
        super().__init__()
        self.basis = _mlp(_Waves(inputs), outputs=BASIS)
        self.weights = _mlp(_Waves(latent), outputs=outputs * BASIS)

    def forward(self, steps: Tensor, tasks: Tensor) -> Tensor:
        """(K, T, I) steps and (K, E, M) tasks to (K, T, E, outputs) predictions."""
        weights = self.weights(tasks).view(len(tasks), -1, BASIS)
        return (self.basis(steps) @ weights.mT).unflatten(2, (tasks.shape[1], -1))


class _Waves(nn.Linear):
    """A first layer of sines, which learns a sparse reward's narrow peaks sooner than ReLUs do."""

    def __init__(self, inputs: int) -> None:
        super().__init__(inputs, WIDTH)
        nn.init.normal_(self.weight, std=WAVE_SCALE / inputs**0.5)
        nn.init.uniform_(self.bias, -torch.pi, torch.pi)

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input).sin()


def _gaussians(beliefs: Tensor) -> Gaussian:
    """(K, T, 2M) means and log standard deviations as K·T distributions."""
    mean, log_std = beliefs.flatten(0, 1).chunk(2, -1)
    return Gaussian(mean, log_std.exp())


def _mlp(*first: nn.Module, outputs: int) -> nn.Module:
    return nn.Sequential(*first, nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, outputs))
