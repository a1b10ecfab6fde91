"""`metarl video`: one task before and after adaptation, side by side in a GIF."""

import copy
import io
from collections.abc import Sequence
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from metarl.analysis.filming import Film, film
from metarl.config.schema import MetaTestSettings
from metarl.envs.base import Split, Task
from metarl.envs.gl_probe import require_gl
from metarl.envs.metaworld import MetaWorldFamily
from metarl.envs.metaworld.tasks import VERSION_SUFFIX
from metarl.errors import UsageError, unknown_choice
from metarl.evaluation.summary import experience_label
from metarl.evaluation.trained_run import TrainedRun
from metarl.runs.run_folder import write_atomically
from metarl.scoring.text_tables import format_number

# In pixels.
_SIDE, _GAP, _HEADER = 320, 6, 64
_FRAME_MILLISECONDS, _LAST_FRAME_MILLISECONDS = 60, 1200


def save_video(
    run: TrainedRun,
    path: Path,
    *,
    task: str | None = None,
    split: Split = "test",
    steps: int | None = None,
    episodes: int | None = None,
    seed: int | None = None,
    scoring: str | None = None,
) -> None:
    """Both sides share their start and their action noise, so only the agent differs.

    Actions are those that the run's tests score: sampled, or deterministic.
    """
    chosen = _choose_task(run, task, split, seed)
    if isinstance(run.family.unwrapped, MetaWorldFamily):
        require_gl()
    steps = run.config.inner_steps if steps is None else steps
    stream = (*run.stream(seed), 1)  # apart from the episodes of the adaptation
    # A copy takes its GL context with it. One left until exit prints tracebacks.
    family = copy.deepcopy(run.family)
    scoring = MetaTestSettings.check("scoring", scoring) or run.evaluator.scoring(family)
    adapted = run.adapted_agent(chosen, steps=steps, episodes=episodes, seed=seed)
    count = steps * (episodes or run.evaluator.adaptation_episodes(run.algo))
    after = experience_label(count, in_memory=False)
    agents = {"before adaptation": run.algo.agent(), after: adapted}
    sides = {k: film(family, chosen, stream, v, scoring == "mode") for k, v in agents.items()}
    title = ": ".join(dict.fromkeys([run.config.benchmark, chosen.name]))
    if isinstance(chosen.value, float) and chosen.name == run.config.benchmark:
        title += f": {chosen.value:.2f}"  # a target speed cannot be seen
    family.close()
    write_atomically(path, _as_gif(_side_by_side(title, sides)))


def _choose_task(run: TrainedRun, name: str | None, split: Split, seed: int | None) -> Task:
    def by_name(side: Split) -> dict[str, Task]:
        return {task.name: task for task in run.tasks(side, seed=seed)}

    tasks = by_name(split)
    if name is None:
        return next(iter(tasks.values()))
    spellings = (name, name + VERSION_SUFFIX)
    for spelling in spellings:
        if spelling in tasks:
            return tasks[spelling]
    for other in run.family.splits:
        if by_name(other).keys() & set(spellings):
            raise UsageError(f"{name} is not in the {split} split: add --split {other}")
    raise unknown_choice(f"{split} task", name, tasks)


def _side_by_side(title: str, sides: dict[str, Film]) -> list[Image.Image]:
    first = next(iter(sides.values())).frames[0]
    height = round(np.clip(_SIDE * first.shape[0] / first.shape[1], 32, 2 * _SIDE))
    backdrop = Image.new("RGB", (2 * _SIDE + _GAP, _HEADER + height), (40, 40, 40))
    draw = ImageDraw.Draw(backdrop)
    # Pillow's own font has no accents.
    font = ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), 14)
    draw.text((backdrop.width / 2, 12), " ".join(title.split()), font=font, anchor="mm")
    lefts = (0, _SIDE + _GAP)
    for left, (label, side) in zip(lefts, sides.items(), strict=True):
        for y, text in ((34, label), (52, _outcome(side))):
            draw.text((left + _SIDE / 2, y), text, font=font, anchor="mm")

    frames = []
    for index in range(max(len(side.frames) for side in sides.values())):
        frames.append(backdrop.copy())
        for left, side in zip(lefts, sides.values(), strict=True):
            picture = side.frames[min(index, len(side.frames) - 1)]  # an ended episode stands still
            frames[-1].paste(_as_image(picture).resize((_SIDE, height)), (left, _HEADER))
    return frames


def _outcome(side: Film) -> str:
    text = f"return {format_number(float(side.episode.rewards.sum()), '.1f')}"
    successes = side.episode.successes
    return text if successes is None else f"{text}, {'success' if successes[0] else 'no success'}"


def _as_image(picture: np.ndarray) -> Image.Image:
    if picture.ndim != 3 or picture.shape[2] not in (3, 4) or picture.dtype != np.uint8:
        raise UsageError(
            f"render() must return an (H, W, 3) uint8 picture, not {picture.shape} {picture.dtype}"
        )
    return Image.fromarray(picture).convert("RGB")


def _as_gif(frames: Sequence[Image.Image]) -> bytes:
    # With one palette and no dithering, a pixel that stays the same costs nothing.
    examples = np.concatenate([np.asarray(frame) for frame in frames[:: -(-len(frames) // 8)]])
    palette = Image.fromarray(examples).quantize(255, Image.Quantize.FASTOCTREE)
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    durations = [_FRAME_MILLISECONDS] * len(rest) + [_LAST_FRAME_MILLISECONDS]
    content = io.BytesIO()
    first.save(content, "GIF", save_all=True, append_images=rest, duration=durations, loop=0)
    return content.getvalue()
