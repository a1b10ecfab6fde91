"""The runner: it samples for an algorithm, and logs and checkpoints each of its iterations."""

import copy
import os
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from metarl.algos import MetaAlgorithm, TrialSettings
from metarl.config.building import matched, settled
from metarl.config.describing import Obstacles, describe
from metarl.config.presets import preset
from metarl.config.schema import Config, MetaTestSettings, RunnerSettings
from metarl.config.training_set import plain_draw, training_set
from metarl.envs.adapters.digest import behave_alike, digest
from metarl.envs.adapters.user import as_family
from metarl.envs.base import Task, TaskFamily
from metarl.envs.checking import check_before_training
from metarl.episodes import EpisodeBatch
from metarl.errors import UsageError, taking_notes
from metarl.evaluation.memory import require_memory, worker_count
from metarl.evaluation.meta_evaluator import MetaEvaluator
from metarl.evaluation.meta_tests import MetaTests, require_enough_goals
from metarl.evaluation.trained_run import TrainedRun
from metarl.policies import Policy
from metarl.runs import restoring, run_folder
from metarl.runs.checkpoints import Checkpoint, load_checkpoint, save_checkpoint
from metarl.runs.context import ExperimentContext
from metarl.runs.devices import find_device
from metarl.runs.logs.csv_writer import ProgressCsv
from metarl.runs.logs.progress_bar import ProgressBar
from metarl.runs.opening import open_run, save_copy
from metarl.runs.shelf import FolderShelf
from metarl.runs.warm_start import load_initial_weights
from metarl.sampling.agent import Agent
from metarl.sampling.choice import make_mapper, usable_cores
from metarl.sampling.mapper import TaskFunction
from metarl.sampling.rollout import rollout
from metarl.sampling.trials import Trial, trial_function
from metarl.scoring.scores import trial_columns
from metarl.seeding import Seed, Stream, generator, get_seed, seeded_globals
from metarl.streams import surviving_closed_pipes

MOST_EARLY_NOTES = 1000
# Called after each iteration with the runner and that iteration's figures, before its checkpoint.
Callback = Callable[["LocalRunner", dict[str, Any]], object]


class LocalRunner:
    """`ctxt` is what `wrap_experiment` passes, or a folder. `settings` are `RunnerSettings`.

    An algorithm is a `MetaAlgorithm` or, as in garage, any object with `train(runner)` and
    `policy`. Its `state_dict`, or else the policy's, goes into the checkpoint.
    """

    def __init__(self, ctxt: ExperimentContext | str | os.PathLike[str], **settings: Any) -> None:
        self.folder = Path(ctxt.snapshot_dir if isinstance(ctxt, ExperimentContext) else ctxt)
        self.settings = RunnerSettings.from_mapping({"seed": get_seed()} | settings)
        self._device = find_device(self.settings.device)
        self.algo: Any = None
        self.step_itr = 0
        self.total_env_steps = 0
        self._restored: Checkpoint | None = None
        self._training_set: list[Task] = []
        self._copies: list[Path] = []
        self.early_notes: list[str] = []  # for debug.log, once that is open
        self._draws: int | None = None  # seeds handed out in the iteration under way

    @property
    def cores(self) -> int:
        return worker_count(self.config)

    @property
    def shelf(self) -> FolderShelf:
        return FolderShelf(self.folder)

    def setup(
        self,
        algo: Any,
        env: Any,
        meta_evaluator: MetaEvaluator | None = None,
        *,
        init_from: str | os.PathLike[str] | None = None,
        training_tasks: int | None = None,
    ) -> None:
        """`env` is a task family, or an environment with `sample_tasks` and `set_task`.

        `init_from` and `training_tasks` are the flags of those names.
        """
        if not (hasattr(algo, "train") and hasattr(algo, "policy")):
            raise UsageError(f"{type(algo).__name__} needs a train(runner) method and a policy")
        family = matched(as_family(env), algo)
        evaluator = meta_evaluator or MetaEvaluator(evaluate_every=0)
        run = {"iterations": 1, "init_from": init_from and os.fspath(init_from)}
        run |= self.settings.as_dict() | evaluator.settings.as_dict()
        config, obstacles = describe(algo, family, training_tasks=training_tasks, **run)
        if training_tasks not in (None, config.training_tasks):
            raise UsageError(f"give training_tasks to {type(algo).__name__}, which keeps its own")
        if not isinstance(algo, MetaAlgorithm) and (config.evaluate_every or init_from):
            raise UsageError("a MetaEvaluator or init_from needs a subclass of MetaAlgorithm")
        self.setup_from(config, algo, family, obstacles, evaluator)
        load_initial_weights(config, algo, family)

    def setup_from(
        self,
        config: Config,
        algo: Any,
        family: TaskFamily,
        obstacles: Obstacles,
        evaluator: MetaEvaluator | None = None,
    ) -> None:
        """Take a config, and the objects that were built from it."""
        evaluator = evaluator or MetaEvaluator(**config.as_dict(MetaTestSettings))
        if isinstance(algo, MetaAlgorithm):
            require_memory(config, family.spec)
        if self._device.type != "cpu":
            (algo if hasattr(algo, "to") else algo.policy).to(self._device)
        require_enough_goals(evaluator, family, config)
        self.config, self._obstacles = config, obstacles
        self.algo, self.family, self.meta_evaluator = algo, family, evaluator

    def train(self, n_epochs: int | None = None, callbacks: Sequence[Callback] = ()) -> Any:
        """Start a run of `n_epochs` iterations, by default as many as the benchmark's preset has.

        Returns the `TrainedRun`, or else what the algorithm's own `train` returns.
        """
        if self.algo is None:
            raise UsageError("call runner.setup(algo, env) before runner.train")
        if n_epochs is None:
            values = preset(self.config.benchmark, self.config.algo)
            n_epochs = values.get("iterations", Config.iterations)
        config = self.config.changed(iterations=n_epochs)
        with taking_notes(self.early_notes.append):
            if "env" in self._obstacles:
                config = config.changed(env_digest=digest(self.family))
            check_before_training(self.family, has_tests=config.evaluate_every > 0)
        self.step_itr = self.total_env_steps = 0
        return self._run(config, None, callbacks)

    def restore(self, from_dir: str | os.PathLike[str] | None = None, **stand_ins: Any) -> None:
        """Load a run, to continue it in its own folder.

        Unless `setup` was given its objects first, `rebuild` builds them, with these `stand_ins`.
        """
        self.folder = Path(from_dir or self.folder)
        checkpoint = load_checkpoint(self.folder)
        saved = checkpoint.config
        self.settings = replace(self.settings, seed=saved.seed)
        if self.algo is None:
            with taking_notes(self.early_notes.append):
                algo, family = restoring.rebuild(self.folder, checkpoint, **stand_ins)
                config = saved.changed(**self.settings.as_dict())
                self.setup_from(config, algo, matched(family, algo), checkpoint.obstacles)
        else:
            restoring.adopt_stored_defaults(saved, self.family, self.algo, self.meta_evaluator)
            run = {name: getattr(saved, name) for name in ("seed", "iterations", "init_from")}
            config = self.config.changed(**run, **self.meta_evaluator.settings.as_dict())
            self.config = settled(config, self.algo, self.family)
            restoring.require_same_run(self.config, checkpoint)
        if saved.env_digest and not behave_alike(saved.env_digest, digest(self.family)):
            raise UsageError("the run was made with an environment that was set up differently")
        # After the weights have moved to the device: an optimizer puts its state where they are.
        restoring.load_state(self._stateful(), checkpoint.algorithm, "the checkpoint")
        total = restoring.shown_iterations(self.folder, saved)
        self.config = self.config.changed(iterations=total, env_digest=saved.env_digest)
        self.step_itr, self.total_env_steps = checkpoint.iteration, checkpoint.total_env_steps
        self._restored = checkpoint

    def resume(self, n_epochs: int | None = None, callbacks: Sequence[Callback] = ()) -> Any:
        """Continue up to `n_epochs` iterations in all, by default the number first asked for."""
        if self._restored is None:
            raise UsageError("call runner.restore(folder) before runner.resume")
        config = self.config if n_epochs is None else self.config.changed(iterations=n_epochs)
        if config.iterations < self.step_itr:
            raise UsageError(
                f"--iterations is the total, and {self.folder} has done {self.step_itr} already"
            )
        return self._run(config, self._restored, callbacks)

    def step_epochs(self) -> Iterator[int]:
        """Yield the iterations still to do, and meta-test, log and checkpoint after each."""
        for iteration in range(self.step_itr, self.config.iterations):
            self._draws, self._iteration = 0, iteration
            self._times: dict[str, float] = defaultdict(float)
            self.record({"Iteration": iteration, "TotalEnvSteps": 0})  # the first columns
            # So that an algorithm which draws from torch or NumPy resumes exactly too.
            with seeded_globals(generator((self.settings.seed, Stream.TRAINING, iteration))):
                yield iteration
            self._end_iteration()
            if self._is_stopping:
                return

    def stop(self) -> None:
        """End the run after this iteration, with its final test. It can be resumed."""
        self._is_stopping = True

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Keep this iteration's checkpoint in another folder, which is then a run of its own."""
        self._copies.append(Path(folder))

    def sample_tasks(self, count: int) -> list[Task]:
        """New draws, or members of the run's fixed set, which repeat only once all are taken."""
        rng, fixed = generator(self._next_seed()), self._training_set
        if not fixed:
            return self.family.sample_tasks(count, rng)
        tasks = [fixed[index] for index in np.resize(rng.permutation(len(fixed)), count)]
        if view := self.family.spec.view:  # a frame is no part of the task, and is drawn afresh
            return [
                t if t.variation is None else replace(t, variation=view.training_variation(rng))
                for t in tasks
            ]
        return tasks

    def fixed_tasks(self, count: int) -> list[Task]:
        """Training tasks that are the same in every iteration, and after a resume."""
        if count == len(self._training_set):
            return list(self._training_set)
        return plain_draw(self.family, self.settings.seed, count)

    def run_trials(self, agent: Agent, tasks: Sequence[Task]) -> list[Trial]:
        """Let the agent adapt to each task, at the algorithm's batch sizes, and log the scores."""
        settings: TrialSettings = self.algo.settings
        sizes, cut_at = settings.batch_sizes, settings.train_episode_length
        trials = self.map_tasks(trial_function(agent, sizes, cut_at=cut_at), tasks)
        self.record(trial_columns(trials, settings.discount))
        return trials

    def map_tasks(self, function: TaskFunction[Any], tasks: Sequence[Task]) -> list[Any]:
        """`function(family, task, seed)` for each task, in the workers. Results have `n_steps`."""
        seed = self._next_seed()
        with self.timer("Sampling"):
            results = self._mapper.map(function, tasks, seed)
        self.total_env_steps += sum(result.n_steps for result in results)
        return results

    def obtain_samples(
        self,
        itr: int | None = None,
        batch_size: int | None = None,
        agent_update: Policy | None = None,
        env_update: Any = None,
    ) -> EpisodeBatch:
        """Episodes for someone's own algorithm, inside `step_epochs`, which knows `itr` already.

        Each task gets enough episodes for `batch_size` steps at the full horizon, or one.
        `env_update` is a task, a `SetTaskUpdate` or a list of those, and by default one new task.
        """
        if env_update is None:
            env_update = self.sample_tasks(1)
        updates = env_update if isinstance(env_update, list) else [env_update]
        episodes = -(-(batch_size or 1) // self.family.spec.max_episode_length)
        policy = copy.deepcopy(agent_update or self.algo.policy).cpu()
        function = partial(rollout, policy=policy, episodes=episodes)
        tasks = [self.family.as_task(getattr(update, "task", update)) for update in updates]
        return EpisodeBatch.concatenate(*self.map_tasks(function, tasks))

    def record(self, columns: Mapping[str, Any]) -> None:
        """Add to this iteration's row."""
        self._log.add_columns(columns)

    @contextmanager
    def timer(self, name: str) -> Iterator[None]:
        """Add a block's duration to the column `Time/<name>`."""
        start = time.perf_counter()
        yield
        self._times[f"Time/{name}"] += time.perf_counter() - start

    def _run(
        self, config: Config, restored: Checkpoint | None, callbacks: Sequence[Callback] = ()
    ) -> Any:
        # After a stop the objects may be halfway through an update, so they need a new `restore`.
        self.config, self._restored = config, None
        self._callbacks, self._is_stopping = callbacks, False
        early_notes, self.early_notes = deque(self.early_notes, MOST_EARLY_NOTES), []
        self._training_set = training_set(self.family, config, self.algo)
        self._best = restored.best if restored else None
        start = self._checkpoint(restored.progress if restored else "")
        machine = (self.cores, self.settings.ray_address, config.workers or usable_cores())
        with (
            surviving_closed_pipes(),
            taking_notes(early_notes.append),
            make_mapper(self.family, *machine) as self._mapper,
            open_run(self.folder, start, is_new=restored is None),
        ):
            self._mapper.start()
            # dowel takes a second to import, which the workers use to start.
            from metarl.runs.logs.run_log import RunLog

            with RunLog(self.folder, start.progress) as self._log, taking_notes(self._log.note):
                for text in early_notes:
                    self._log.note(text)
                self._log.say(f"Training {config.algo} on {config.benchmark} in {self.folder}")
                self._bar = ProgressBar(self.step_itr, config.iterations, self.total_env_steps)
                with closing(self._bar):
                    result = self.algo.train(self)
                    if self._draws:  # the algorithm left its loop after sampling, with `break`
                        self._end_iteration()
                self._draws = None
                last = replace(self._checkpoint(self._log.progress), beats_best=self._ends_best())
                save_checkpoint(self.folder, last)
                if config.evaluate_every:
                    self._final_test()
                self._log.draw_curves()
                self._log.say(f"Run folder: {self.folder}")
        if result is None and isinstance(self.algo, MetaAlgorithm):
            parts = (self.algo, self.family, self.meta_evaluator, self.folder)
            history = ProgressCsv(self._log.progress).values()
            return TrainedRun(config, self.step_itr, *parts, history)
        return result

    def _end_iteration(self) -> None:
        self._draws = None
        self.step_itr = iteration = self._iteration  # garage's algorithms add 1 to it themselves
        with self.timer("Evaluation"):
            self.record(self._tests.test_columns(iteration))
            is_best = self._validate(iteration)
        self.record({"TotalEnvSteps": self.total_env_steps} | self._times)
        for callback in self._callbacks:
            callback(self, self._log.figures())
        row = self._log.end_row()
        self.step_itr += 1
        checkpoint = self._checkpoint(self._log.progress)
        if is_best:
            save_checkpoint(self.folder, checkpoint, run_folder.BEST)
        while self._copies:
            save_copy(self._copies.pop(), checkpoint, self.folder)
        (self.folder / run_folder.EVALUATION).unlink(missing_ok=True)  # it scored earlier weights
        # Before the logs, so that no file shows a row that the checkpoint lacks.
        save_checkpoint(self.folder, checkpoint)
        self._log.write_row(iteration)
        self._log.note(f"Iteration {iteration}: {self._bar.advance(row)}")

    @property
    def _tests(self) -> MetaTests:
        parts = (self.algo, self.family, self.meta_evaluator, self._mapper, self.config)
        return MetaTests(*parts, self._training_set)

    def _validate(self, iteration: int) -> bool:
        """Log the val split's scores if they are due. True for a new best."""
        if not (self.config.val_goals and self.meta_evaluator.is_due(iteration)):
            return False
        result = self._tests.validation()
        self.record(result.columns("val"))
        is_best = self._best is None or result.score() > self._best
        self._best = result.score() if is_best else self._best
        return is_best

    def _ends_best(self) -> bool:
        """Whether the last weights beat best.pt, if no val test was due for them.

        The score goes neither there nor into the log, which must not depend on where a run ends.
        """
        if self._best is None or self.meta_evaluator.is_due(self.step_itr - 1):
            return False
        return self._tests.validation().score() > self._best

    def _final_test(self) -> None:
        from metarl.evaluation.summary import format_summary

        path = self.folder / run_folder.EVALUATION
        if run_folder.stored_evaluation(path, self.step_itr):
            return self._log.say(f"The test of these weights is in {path}")
        summary = self._tests.final(self.step_itr)
        run_folder.write_json(path, summary)
        self._log.say(f"On test tasks:\n\n{format_summary(summary)}\n")

    def _next_seed(self) -> Seed:
        if self._draws is None:
            raise UsageError("sample inside `for _ in runner.step_epochs()`, which sets the seeds")
        self._draws += 1
        return (self.settings.seed, Stream.TRAINING, self.step_itr, self._draws)

    def _stateful(self) -> Any:
        return self.algo if hasattr(self.algo, "state_dict") else self.algo.policy

    def _checkpoint(self, progress: str) -> Checkpoint:
        return Checkpoint(
            self.config,
            self._obstacles,
            self.step_itr,
            self.total_env_steps,
            self._stateful().state_dict(),
            progress,
            self._best,
            self.family.spec.stored(),
        )
