"""How a run's scores were measured. Only scores of one protocol may be pooled or joined."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from metarl.config.schema import Config
from metarl.envs.settings import EnvSettings
from metarl.scoring.columns import SPLITS

CURVE = "curve"  # the name of an adaptation curve that was given none
# The changes after which an evaluation is no longer of the run's own policy on its own tasks.
SHIFTS = (*EnvSettings.kinds(), "env", "tasks", "inner_lr", "best")


def own_name(split: str, *, untrained: bool = False) -> str:
    """The name of an evaluation without shifts, unless it was given another."""
    return "untrained" if untrained and split == "test" else split + "-untrained" * untrained


OWN_NAMES = {own_name(split, untrained=flag) for split in SPLITS for flag in (False, True)}


class Protocol(NamedTuple):
    """None stands for what is not known, or does not apply."""

    iterations: int | None = None  # that the policy had trained for
    steps: int | None = None
    episodes_per_step: int | None = None
    adaptation_length: int | None = None
    extra_step_scale: float | None = None
    scoring: str | None = None
    test_episodes: int | None = None
    test_length: int | None = None  # of the episodes that score, if they are cut
    tries: int = 0  # among a step's episodes
    changes: str = ""  # the shifts, as text

    @classmethod
    def of_evaluation(cls, summary: Mapping[str, Any], steps: int | None = None) -> Self:
        """That of an `evaluation.json`, up to `steps` adaptation steps if those are given."""
        steps = len(summary["steps"]) - 1 if steps is None else steps
        has_extra_steps = steps > summary.get("inner_steps", 1)
        changes = summary.get("changes", {})
        shifts = {name: changes[name] for name in (*SHIFTS, "untrained") if name in changes}
        arguments = {f"env_args.{k}": v for k, v in sorted(shifts.pop("env_args", {}).items())}
        pairs = (
            f"{k}={json.dumps(v, ensure_ascii=False)}" for k, v in (arguments | shifts).items()
        )
        return cls(
            None if "best" in changes else summary["iterations"],  # each seed has its own best
            steps,
            summary["adaptation_episodes"] if steps else None,
            summary.get("adaptation_length") if steps else None,
            summary.get("extra_step_scale", 1.0) if has_extra_steps else None,
            summary.get("scoring", "sample"),
            summary["test_episodes"],
            tries=summary.get("tries", 0) if steps else 0,
            changes=", ".join(pairs),
        )

    @classmethod
    def of_log(cls, config: Config | None, split: str, iteration: int) -> Self:
        """That of a row of `progress.csv`. Training is scored before its update, tests after."""
        if config is None:
            return cls()
        settings = config.as_dict()
        steps, episodes = settings.get("inner_steps"), settings.get("episodes_per_task")
        length = settings.get("train_episode_length")
        scored = episodes
        if trial := settings.get("trial_episodes"):  # a batch is that many separate trials
            episodes = max(trial - 1, 1)
        if split == "train":
            steps = min(trial - 1, 1) if trial else steps
            adaptation = (episodes, length) if steps else (None, None)
            return cls(iteration, steps, *adaptation, None, "sample", scored, length)
        episodes = config.adaptation_episodes or episodes
        adaptation = (
            (episodes, length if config.cut_adaptation else None) if steps else (None, None)
        )
        test = cls(iteration + 1, steps, *adaptation, None, config.scoring, config.test_episodes)
        return test._replace(tries=min(config.tries, episodes or 0) if steps else 0)

    def episodes_before(self, steps: int | None) -> int | None:
        """The adaptation episodes that a policy has had after this many steps."""
        return steps and self.episodes_per_step and steps * self.episodes_per_step

    def columns(self, steps: int | None) -> dict[str, Any]:
        """What a row of plain data says of a score after this many steps."""
        return {
            "adaptation_episodes": self.episodes_before(steps),
            "adaptation_length": self.adaptation_length,
            "tries": self.tries,
            "scoring": self.scoring,
            "test_episodes": self.test_episodes,
            "trained_iterations": self.iterations,
            "changes": self.changes,
        }
