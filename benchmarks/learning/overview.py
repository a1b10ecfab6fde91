"""One table of the reference runs, beside the published figures."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path

import numpy as np
from scipy.stats import sem

from benchmarks.learning.classic_bandits import thompson, total_rewards, tuned_ucb
from metarl import MetaEvaluator, make_family
from metarl.analysis.report import STYLES, format_duration
from metarl.analysis.run_results import OVER_WRONG_TASK, UNTRAINED, Cohort, cohorts
from metarl.analysis.runs import compare
from metarl.envs.locomotion import BENCHMARKS as ROBOTS
from metarl.evaluation.intervals import student
from metarl.evaluation.summary import ACTIONS
from metarl.inputs.json_files import read_json
from metarl.runs.logs.csv_reader import STEPS
from metarl.runs.logs.curves import SPLITS
from metarl.scoring.text_tables import markdown_table
from metarl.seeding import Stream

METAWORLD = (
    *("ml10", "ml10-features", "ml10-plain", "ml25", "ml45", "mt10", "mt50"),
    *("ml1-reach", "ml1-reach-plain", "ml1-push", "ml1-pick-place"),
)
NAVIGATION = {"navigation": "", "navigation-plain": ", one rate for all tasks"}
OTHERS = (
    *(*NAVIGATION, "corners", "momentum", "semicircle", "gridworld", "dark-room"),
    *("bandit", "tabular", *ROBOTS),
)
ALGORITHMS = {
    "sgmrl": "SG-MRL",
    "sgmrl-equal": "SG-MRL, at the others' steps",
    "maml": "MAML",
    "lvc": "LVC",
    "emaml": "E-MAML",
    "promp": "ProMP",
    "anil": "ANIL",
    "cavia": "CAVIA",
    "rl2": "RL²",
    "transformer": "RL², transformer",
    "varibad": "VariBAD",
    "pearl": "PEARL",
    "multitask": "multi-task",
    "oracle": "oracle, told the task",
}
# MAML's, by benchmark, split and inner steps.
PUBLISHED = {
    ("ml10", "train", 1): "44.4%",
    ("ml10", "test", 1): "31.6%",
    ("ml45", "train", 1): "40.7%",
    ("ml45", "test", 1): "39.9%",
}
HEADINGS = (
    *("Benchmark", "Algorithm", "Seeds", "Tasks", "Actions", "Episodes"),
    *("Untrained", "Before", "After", "Gain", "Over wrong task", "Published MAML", "Steps", "Time"),
)
INTRODUCTION = """\
# Reference runs

Written by `make report`. [Results](../docs/results.md) has the method and what the figures
mean, and each benchmark's report has every seed and class.

Figures are those of the final checkpoint, before and after adaptation. Episodes are those that the
policy adapted on before it was scored. "Over wrong task" is the lead over the same policy when it
adapted on another task. Brackets are [95% intervals](../docs/plots.md#intervals)
over seeds. Steps and time are means per run: the wall time of training on
one core, without the final tests. The published Meta-World figures are **peaks**
of runs set for 400M steps, averaged over ten seeds, on an **older version of the environments**."""
PAPER_GOALS = """\
The MAML paper's own 40 goals. Each ± is a standard error over those goals, as the paper's is;
ours is averaged over the seeds. Brackets are over seeds."""
BANDITS = """\
Total reward in one episode with none before it, on the same tasks for all three.
Each ± is a standard error over those tasks."""
PUBLISHED_RL2 = {"arms": "6.7", "arms-100": "78.7"}
PAPER_ROW = ["MAML, published", "", "", "-11.68 ± 1.10", "-3.33 ± 0.28", "-3.23"]


def overview(root: Path) -> str:
    """`root` holds every run as a folder."""
    parts = (
        INTRODUCTION,
        _table(root, "Success", METAWORLD, ("train", "val", "test"), "SuccessRate"),
        _table(root, "Return", OTHERS, ("test",), "AverageReturn"),
        *(_paper_goals(root), PAPER_GOALS, _bandits(root), BANDITS),
    )
    return "\n\n".join(parts) + "\n"


def _bandits(root: Path) -> str:
    rows = []
    for study, published in PUBLISHED_RL2.items():
        folders, scores = sorted((root / study / "rl2").glob("seed-*")), []
        for folder in folders:
            config, test = read_json(folder / "config.json"), read_json(folder / "evaluation.json")
            test, stream = test["steps"][-1], (test["seed"], Stream.EVALUATION)
            tasks = MetaEvaluator().draw_tasks(make_family("arms"), stream, test["goals"])
            means, pulls = np.array([task.value for task in tasks]), config["max_episode_length"]
            rules = (thompson, tuned_ucb(means.shape[1], pulls))
            classic = [total_rewards(rule, means, pulls) for rule in rules]
            scores.append([test["per_goal"]["average_return"], *classic])
        cells = [
            f"{student(method.mean(1)).text('.2f')} ± {sem(method, axis=1).mean():.2f}"
            for method in np.array(scores).swapaxes(0, 1)
        ]
        rows.append([f"[{pulls}]({study}/report.md)", str(len(folders)), *cells, published])
    headings = ("Pulls", "Seeds", "RL²", "Thompson sampling", "UCB1, tuned", "Published RL²")
    return markdown_table("Bandits of five arms", headings, rows)


def _paper_goals(root: Path) -> str:
    rows = [PAPER_ROW]
    for (study, remark), (algo, name) in product(NAVIGATION.items(), ALGORITHMS.items()):
        folder = root / study / algo
        if files := sorted(folder.glob("*/evaluation-paper-goals.json")):
            tests = [read_json(file) for file in files]
            (episodes,) = {test["adaptation_episodes"] for test in tests}
            seeds = [test["steps"][1:] for test in tests]
            returns = np.array([[step["per_goal"]["average_return"] for step in s] for s in seeds])
            cells = [
                f"{student(step.mean(1)).text('.2f')} ± {sem(step, axis=1).mean():.2f}"
                for step in returns.swapaxes(0, 1)
            ]
            rows.append([name + remark, str(len(seeds)), str(episodes), *cells])
    headings = ("Algorithm", "Seeds", "Episodes per step", "1 step", "2 steps", "3 steps")
    return markdown_table("Navigation beside the MAML paper", headings, rows)


def _table(
    root: Path, title: str, studies: Sequence[str], splits: Sequence[str], measure: str
) -> str:
    rows, caveats = [], defaultdict(list)
    for study, (algo, name) in product(studies, ALGORITHMS.items()):
        if (folder := root / study / algo).exists():
            ((benchmark, groups),) = compare([folder]).items()
            (runs,) = groups.values()
            steps = np.mean([run.progress[STEPS][-1] for run in runs])
            cost = [f"{steps / 1e6:.1f}M", format_duration(np.mean([r.seconds for r in runs]))]
            every = (cohort for split in splits for cohort in cohorts({name: runs}, split))
            found = [c for c in every if c.results[0].saved]  # a log's episodes are no test
            for cohort in found:
                labels = [f"[{study}]({study}/report.md)", cohort.name, str(len(cohort.results))]
                rows += [[*labels, *cells, *cost] for cells in _figures(cohort, benchmark, measure)]
            for caveat in sorted({caveat for cohort in found for caveat in cohort.caveats}):
                caveats[caveat].append(f"{name} on {study}")
    notes = [f"{'; '.join(whose)}: {caveat}" for caveat, whose in caveats.items()]
    return "\n\n".join([markdown_table(title, HEADINGS, rows), *notes])


def _figures(cohort: Cohort, benchmark: str, measure: str) -> Iterator[list[str]]:
    """A row for each number of inner steps."""
    style, control = STYLES[measure], cohort.mean(OVER_WRONG_TASK, measure)
    for steps in cohort.adapted:
        cells = [
            (cohort.mean(UNTRAINED, measure), style),
            (cohort.mean(0, measure) if steps else None, style),
            (cohort.mean(steps, measure), style),
            (cohort.gain(steps, measure), f"+z{style}"),
            (control if steps == cohort.adapted[-1] else None, f"+z{style}"),
        ]
        yield [
            SPLITS[cohort.split].removesuffix(" tasks"),
            ACTIONS[str(cohort.protocol.scoring)],
            str(cohort.protocol.episodes_before(steps)),
            *(estimate.text(form) if estimate else "–" for estimate, form in cells),
            PUBLISHED.get((benchmark, cohort.split, steps), ""),
        ]
