"""garage's names and arguments for MAML-TRPO, so that its launchers need little but new imports."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import torch

import metarl
from metarl.errors import UsageError, note
from metarl.inputs.settings import checked
from metarl.runs.context import ExperimentContext
from metarl.sampling.choice import usable_cores
from metarl.seeding import generator

__all__ = [
    *("MAMLTRPO", "GaussianMLPPolicy", "GaussianMLPValueFunction", "MetaEvaluator", "Trainer"),
    *("LocalSampler", "MultiprocessingSampler", "RaySampler", "set_seed", "wrap_experiment"),
]  # fmt: skip

set_seed = metarl.set_seed

_ACTIVATIONS = {
    **dict.fromkeys([torch.tanh, torch.nn.functional.tanh, torch.nn.Tanh], "tanh"),
    **dict.fromkeys([torch.relu, torch.nn.functional.relu, torch.nn.ReLU], "relu"),
}
_RENAMED = {
    "num_grad_updates": "inner_steps",
    "max_kl_step": "max_kl",
    "policy_ent_coeff": "entropy_weight",
}


@dataclass(frozen=True)
class _Context(ExperimentContext):
    snapshot_gap: int = 0  # iterations between the checkpoints that are kept


@dataclass(frozen=True)
class MetaEvaluator:
    """`n_test_tasks` counts all test tasks together, as in garage."""

    test_task_sampler: Any = None
    n_exploration_eps: int = 10
    n_test_tasks: int | None = None
    n_test_episodes: int = 1


@dataclass(frozen=True)
class LocalSampler:
    """Only `n_workers` has an effect, up to the cores of this machine."""

    agents: Any = None
    envs: Any = None
    max_episode_length: int | None = None
    n_workers: int | None = None


MultiprocessingSampler = RaySampler = LocalSampler


def wrap_experiment(
    function: Callable[..., Any] | None = None,
    *,
    snapshot_mode: str = "last",
    snapshot_gap: int = 1,
    archive_launch_repo: bool = False,
    **options: Any,
) -> Any:
    """`snapshot_mode` "all" or "gap" also keeps iterations in `itr_<n>` inside the run folder."""
    gaps = {"last": 0, "none": 0, "all": 1, "gap": snapshot_gap, "gap_and_last": snapshot_gap}
    gap = gaps[checked("snapshot_mode", snapshot_mode, Literal[tuple(gaps)])]

    def decorate(function: Callable[..., Any]) -> Any:
        @functools.wraps(function)
        def experiment(ctxt: ExperimentContext, *args: Any, **kwargs: Any) -> Any:
            return function(_Context(ctxt.snapshot_dir, gap), *args, **kwargs)

        return metarl.wrap_experiment(experiment, **options)

    return decorate if function is None else decorate(function)


def GaussianMLPPolicy(
    env_spec: metarl.EnvSpec,
    hidden_sizes: Sequence[int] = (32, 32),
    hidden_nonlinearity: Any = torch.tanh,
    output_nonlinearity: Any = None,
    **settings: Any,
) -> metarl.GaussianMLPPolicy:
    if hidden_nonlinearity not in _ACTIVATIONS or output_nonlinearity is not None:
        raise UsageError("hidden_nonlinearity must be tanh or relu, and output_nonlinearity None")
    activation = _ACTIVATIONS[hidden_nonlinearity]
    return metarl.GaussianMLPPolicy(
        env_spec, hidden_sizes=hidden_sizes, activation=activation, **settings
    )


def GaussianMLPValueFunction(*args: Any, **kwargs: Any) -> None:
    note("the value function is not used: a linear baseline is fitted to each batch")


def MAMLTRPO(
    env: Any,
    policy: metarl.Policy,
    value_function: Any = None,
    sampler: LocalSampler | None = None,
    task_sampler: Any = None,
    meta_evaluator: MetaEvaluator | None = None,
    evaluate_every_n_epochs: int = 1,
    center_adv: bool = True,
    **settings: Any,
) -> metarl.MAML:
    """A `metarl.MAML`. Its tasks come from the environment that `Trainer.setup` is given."""
    for source in (task_sampler, meta_evaluator and meta_evaluator.test_task_sampler):
        if source is not None and source is not env:
            raise UsageError("task_sampler and test_task_sampler must be the environment itself")
    defaults: dict[str, Any] = {"inner_lr": 0.01, "meta_batch_size": 40, "initial_kl_weight": 0.0}
    defaults |= {"value_baseline": "linear", "fisher_subsample": 1.0}
    defaults |= dict.fromkeys(
        ["normalize_inner_advantages", "normalize_outer_advantages"], center_adv
    )
    algo = metarl.MAML(policy, **defaults | {_RENAMED.get(k, k): v for k, v in settings.items()})
    vars(algo)["garage"] = (sampler, meta_evaluator, evaluate_every_n_epochs)
    return algo


class Trainer(metarl.LocalRunner):
    def __init__(self, ctxt: Any, **settings: Any) -> None:
        super().__init__(ctxt, **settings)
        self._gap = getattr(ctxt, "snapshot_gap", 0)

    def setup(self, algo: Any, env: Any, meta_evaluator: Any = None, **options: Any) -> None:
        sampler, test, every = vars(algo).pop("garage", (None, None, 0))
        family = metarl.as_family(env)
        if sampler and sampler.n_workers:
            self.settings = replace(self.settings, workers=min(sampler.n_workers, usable_cores()))
        if test:
            classes = len(family.for_tests().evaluation_tasks("test", 1, generator((0,))))
            goals = math.ceil((test.n_test_tasks or 1) / classes)
            meta_evaluator = metarl.MetaEvaluator(
                evaluate_every=every,
                test_goals=goals,
                final_test_goals=goals,
                adaptation_episodes=test.n_exploration_eps,
                test_episodes=test.n_test_episodes,
            )
        super().setup(algo, family, meta_evaluator, **options)

    def train(  # type: ignore[override]
        self, n_epochs: int, batch_size: int | None = None, callbacks: Sequence[Any] = ()
    ) -> Any:
        """`batch_size` is the steps of one task's batch."""
        if batch_size is not None and isinstance(self.algo, metarl.MetaAlgorithm):
            episodes = math.ceil(batch_size / self.family.spec.max_episode_length)
            self.algo.settings = replace(self.algo.settings, episodes_per_task=episodes)
            self.config = self.config.changed(episodes_per_task=episodes)
        return super().train(n_epochs, [*callbacks, self._keep_snapshot])

    def _keep_snapshot(self, runner: metarl.LocalRunner, figures: dict[str, Any]) -> None:
        if self._gap and figures["Iteration"] % self._gap == 0:
            runner.save(self.folder / f"itr_{figures['Iteration']}")
