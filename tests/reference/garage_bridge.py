"""Our weights and episodes as garage's. Importing this patches modules: see garage_shim.py."""

import contextlib
import io

import numpy as np
import torch

from tests import garage_shim

garage_shim.install()
with contextlib.redirect_stderr(io.StringIO()):  # gym prints that it is unmaintained
    import akro
    from garage import EnvSpec, EpisodeBatch, StepType
    from garage.torch.policies import GaussianMLPPolicy


def garage_spec(spec):
    return EnvSpec(
        akro.Box(-np.inf, np.inf, (spec.observation_size,)),
        akro.Box(-np.inf, np.inf, (spec.action_size,)),
        spec.max_episode_length,
    )


def garage_policy(ours):
    """garage's policy with the layers of ours. Its one standard deviation stays at 1."""
    policy = GaussianMLPPolicy(garage_spec(ours.spec), hidden_sizes=ours.settings.hidden_sizes)
    layers = [module for module in policy.modules() if isinstance(module, torch.nn.Linear)]
    for layer, source in zip(layers, [*ours.hidden, ours.head], strict=True):
        layer.load_state_dict(source.state_dict())
    return policy


def garage_episodes(episodes, spec):
    lengths = episodes.lengths.numpy()
    last_steps = lengths.cumsum() - 1
    step_types = np.full(episodes.n_steps, StepType.MID, dtype=StepType)
    step_types[last_steps - lengths + 1] = StepType.FIRST
    step_types[last_steps] = StepType.TERMINAL
    observations = episodes.observations.numpy()
    return EpisodeBatch(
        env_spec=spec,
        episode_infos={},
        observations=observations,
        last_observations=observations[last_steps],  # MAML never reads them
        actions=episodes.actions.numpy(),
        rewards=episodes.rewards.numpy(),
        env_infos={},
        agent_infos={},
        step_types=step_types,
        lengths=lengths,
    )


class Replay:
    """Serves our samples to garage's MAML, as its environment, task sampler and trainer."""

    step_itr = 0

    def __init__(self, samples, spec):
        self.spec = garage_spec(spec)
        self._tasks = [
            [garage_episodes(phase.episodes, self.spec) for phase in sample.phases]
            for sample in samples
        ]

    def sample(self, count):
        return [iter(batches) for batches in self._tasks[:count]]

    def obtain_episodes(self, itr, env_update):
        return next(env_update)
