"""Where a whole trained run's time goes, on one worker and on two."""

import io
import time
from collections import Counter
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from functools import wraps
from inspect import ismethod
from pkgutil import resolve_name
from tempfile import TemporaryDirectory
from threading import current_thread, main_thread
from typing import Any

from benchmarks.speed.instruments import FreshProcess
from benchmarks.speed.table import Row, cost, speedup
from benchmarks.speed.workload import Workload, build_models
from metarl import LocalRunner, MetaEvaluator
from metarl.config.schema import MetaTestSettings
from metarl.envs.base import Task
from metarl.envs.registry import make_family
from metarl.policies import GaussianMLPPolicy
from metarl.runs.logs.run_log import SECONDS_BETWEEN_CURVES
from metarl.sampling import workers
from metarl.sampling.mapper import Job

SHARES = 7  # of a run, each with one meta-test
START, REST, TESTS, WAITING = "start", "the rest", "meta-tests", "workers waiting"
IN_WORKERS, PLOTS = "sampling, in the workers", "plots"
_AGENT = "metarl.algos.gradient.agent:GradientAgent"
# A call counts for the innermost part that it is in, but all that a test does counts as a test.
PARTS = {
    START: [],
    "physics": ["metarl.envs.metaworld.batched:_Batch._simulate"],
    "resets": ["metarl.envs.metaworld.batched:_Batch.__init__"],
    "observations": ["metarl.envs.metaworld.batched:_Batch.step"],
    "rewards": ["metarl.envs.metaworld.batched:_Batch.outcomes"],
    "policy": [],
    "rollout loop": ["metarl.sampling.rollout:_run"],
    "inner step": [f"{_AGENT}.adapt_all", f"{_AGENT}.samples"],
    IN_WORKERS: ["metarl.sampling.workers:WorkerMapper.map"],
    WAITING: [],
    "transfer": ["metarl.sampling.mapper:Job.pickled", "metarl.sampling.workers:read_answer"],
    "correction": [f"metarl.algos:SGMRL.{f}" for f in ("annotate_all", "measure", "corrections")],
    "meta-update": ["metarl.algos:SGMRL.train_once"],
    TESTS: ["metarl:MetaEvaluator.evaluate"],
    "logging": [f"metarl.runs.logs.run_log:RunLog.{f}" for f in ("end_row", "write_row")],
    PLOTS: ["metarl.runs.logs.run_log:RunLog.draw_curves"],
    "checkpoint": ["metarl.runs.runner:save_checkpoint"],
    REST: [],
}


def measure(workload: Workload) -> list[Row]:
    accounts = []
    for count in (1, 2):
        with FreshProcess(__name__) as process:
            accounts.append(process.call("whole_run", workload, count))
    one, two = accounts

    def cell(account: Counter[str], part: str) -> str:
        share = account[part] / account.total()
        return f"{account[part]:.0f} s, {share:.1%}" if account[part] else ""

    training = one.total() - one[TESTS] - one[START]
    return [
        *(Row(f"whole run: {p}", cell(one, p), cell(two, p), "1 worker, 2 workers") for p in PARTS),
        speedup("whole run on 2 workers", two.total(), one.total(), "1 worker"),
        cost("SG-MRL's iterations", training, training - one["correction"], "less the correction"),
    ]


class Stopwatches:
    def __init__(self) -> None:
        self.seconds: Counter[str] = Counter()
        self.calls: Counter[str] = Counter()
        self.parts, self._since = [START], time.perf_counter()

    def lap(self) -> None:
        now = time.perf_counter()
        self.seconds[self.parts[-1]] += now - self._since
        self._since = now

    def around(self, part: str, function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def timed(*arguments: Any, **keywords: Any) -> Any:
            if current_thread() is not main_thread() or TESTS in self.parts:
                return function(*arguments, **keywords)
            self.lap()
            self.parts.append(part)
            self.calls[part] += 1
            try:
                return function(*arguments, **keywords)
            finally:
                self.lap()
                self.parts.pop()

        return timed

    def install(self) -> None:
        for part, names in PARTS.items():
            for name in names:
                path, _, attribute = name.replace(":", ".").rpartition(".")
                owner = resolve_name(path)
                function = getattr(owner, attribute)
                timed = self.around(part, function)
                setattr(owner, attribute, staticmethod(timed) if ismethod(function) else timed)
        actor, receive = GaussianMLPPolicy.actor, workers._Worker.receive

        def note_busy(worker: Any) -> Any:
            if TESTS not in self.parts:
                self.seconds["busy"] += time.monotonic() - worker.sent_at
            return receive(worker)

        GaussianMLPPolicy.actor = lambda *given: self.around("policy", actor(*given))
        workers._Worker.receive = note_busy


def whole_run(workload: Workload, count: int) -> Counter[str]:
    """Seconds by part. The driver's own imports are left out."""
    config = workload.config()
    iterations = max(2, round(config.iterations / SHARES * workload.scale))
    tests = config.as_dict(MetaTestSettings)
    tests["final_test_goals"] = max(1, round(config.final_test_goals / SHARES * workload.scale))
    clock = Stopwatches()
    with TemporaryDirectory() as folder, redirect_stdout(io.StringIO()):
        family = make_family(
            workload.benchmark, max_episode_length=Workload(workload.scale).horizon, view="raw"
        )
        runner = LocalRunner(folder, workers=count)
        runner.setup(workload.algorithm(family), family, MetaEvaluator(**tests))
        clock.install()
        sample_tasks = runner.sample_tasks

        def after_start(tasks: int) -> Any:
            if clock.parts == [START]:
                # Each worker does its imports and builds its models, as it does once in a run.
                list(runner._mapper.run([Job(build_models, Task("", 0), (0,))] * count))
                clock.lap()
                clock.seconds = Counter({START: clock.seconds.total() - clock.seconds["busy"]})
                clock.parts = [REST]
            return sample_tasks(tasks)

        runner.sample_tasks = after_start
        with redirect_stderr(io.StringIO()):
            runner.train(iterations)
        clock.lap()
    seconds = clock.seconds
    if busy := seconds.pop("busy", 0) / count:
        seconds[WAITING], seconds[IN_WORKERS] = seconds[IN_WORKERS] - busy, busy
    # Curves are drawn at the start, at the end, and by the clock between them.
    plots = 2 + SHARES * seconds.total() / SECONDS_BETWEEN_CURVES
    factors = {START: 1, PLOTS: plots / clock.calls[PLOTS]}
    return Counter({part: s * factors.get(part, SHARES) for part, s in seconds.items()})
