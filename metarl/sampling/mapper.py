"""Mapping a function over tasks, and doing so in this process."""

import functools
import io
import math
import pickle
import reprlib
import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Generic, Self, TypeVar

import cloudpickle
import numpy as np
import torch
from threadpoolctl import ThreadpoolController

from metarl.envs.base import BATCH_THREADS, Task, TaskFamily, names_of
from metarl.errors import (
    RunError,
    UnstableSimulation,
    UsageError,
    note,
    refusing_exit,
    taking_notes,
)
from metarl.inputs.pickling import pickled
from metarl.seeding import Seed, Stream

Result = TypeVar("Result")
TaskFunction = Callable[[TaskFamily, Task, Seed], Result]
REDRAWS = 2
# Of the tasks that run side by side. More would save little, and leave workers without a job.
MOST_STEPS, MOST_TASKS = 2**14, 256
# The last is for Apple's Accelerate, which can be limited in no other way.
THREAD_LIMITS = (
    *("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"),
    "VECLIB_MAXIMUM_THREADS",
)


class WorkerError(Exception):
    """An exception in another process. The message is its traceback, with the task."""


@contextmanager
def single_threaded() -> Iterator[None]:
    """Keep torch and NumPy to one thread: their sums depend on the number, and ours must not."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with _thread_pools().limit(limits=1, user_api="blas"):
            yield
    finally:
        torch.set_num_threads(threads)


_thread_pools = functools.cache(ThreadpoolController)  # finding the libraries takes milliseconds


@dataclass(frozen=True)
class SideBySide(Generic[Result]):
    """A `TaskFunction` that can also take several tasks at once, each with its seed."""

    function: Callable[..., list[Result]]  # of (family, tasks, seeds)
    most_tasks: int
    episodes: int  # that each task runs at once

    def __call__(self, family: TaskFamily, task: Task, seed: Seed, **options: Any) -> Result:
        return self.function(family, [task], [seed], **options)[0]

    def then(self, finish: Callable[[list[Result]], list[Any]]) -> "SideBySide[Any]":
        """The same, with `finish` applied to the results where they were made."""
        return replace(self, function=lambda *arguments: finish(self.function(*arguments)))

    def groups(self, family: TaskFamily, count: int) -> list[list[int]]:
        """The slots that share a job. They depend on sizes alone, and so never on the workers."""
        rows = family.most_episodes or MOST_STEPS // family.spec.max_episode_length
        fitting = rows // self.episodes
        most = max(1, min(fitting, self.most_tasks, MOST_TASKS)) if family.is_stacked else 1
        jobs = 2 ** math.ceil(math.log2(max(1, count / most)))  # which most machines' cores divide
        return [slots.tolist() for slots in np.array_split(np.arange(count), jobs) if len(slots)]


@dataclass(frozen=True)
class Job(Generic[Result]):
    function: TaskFunction[Result]
    task: Task
    seed: Seed
    threads: int = 1

    def run(self, family: TaskFamily) -> Result:
        BATCH_THREADS.set(self.threads)
        try:
            with single_threaded(), refusing_exit(f"in task {self.task.name!r}, the code"):
                return self.function(family, self.task, self.seed)
        except Exception as error:
            error.add_note(f"In task {self.task.name!r}: {reprlib.repr(self.task.value)}")
            raise

    def pickled(self) -> bytes:
        return pickled(self, f"the task {self.task.name!r}, or the agent,")


class _ResultPickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """torch would write all the storage under each view of it, and slowly."""
        if type(value) is torch.Tensor and value.dtype in _IN_NUMPY and not value.requires_grad:
            return torch.from_numpy, (value.numpy(),)
        return super().reducer_override(value)


_IN_NUMPY = (torch.float32, torch.float64, torch.int64, torch.bool)


def answer(family: Callable[[], TaskFamily], request: bytes) -> bytes:
    """Run a pickled job in another process, and pickle its notes and its result or error.

    Bytes cross the boundary because torch would send tensors through shared-memory files.
    """
    notes: list[str] = []
    try:
        with taking_notes(notes.append, shown=False):
            _ResultPickler(reply := io.BytesIO()).dump((notes, pickle.loads(request).run(family())))
            return reply.getvalue()
    except (UsageError, RunError) as error:
        return pickle.dumps((notes, error))
    except Exception:
        failure = WorkerError(f"a task failed in a worker:\n\n{traceback.format_exc()}")
        return pickle.dumps((notes, failure))


def read_answer(reply: bytes) -> Any:
    notes, result = pickle.loads(reply)
    for text in notes:
        note(text)
    if isinstance(result, Exception):
        raise result
    return result


def _run_slots(
    function: Any, slots: Sequence[int], family: TaskFamily, group: Task, seed: Seed
) -> list[Any]:
    """On other seeds if the physics blows up: a resume would only repeat the fault."""

    def run(seed: Seed) -> list[Any]:
        if len(slots) == 1:
            return [function(family, group, (*seed, *slots))]
        return function.function(family, group.value, [(*seed, slot) for slot in slots])

    current = seed
    for attempt in range(REDRAWS):
        try:
            return run(current)
        except UnstableSimulation as error:
            note(f"warning: {error}. The task's episodes are drawn again")
            current = (seed[0], Stream.REDRAWN, attempt, *seed[1:])
    return run(current)


class TaskMapper(ABC):
    """Runs jobs on one task family. Where they run never changes their results."""

    def __init__(self, family: TaskFamily) -> None:
        self._family = family

    def on_lost(self, error: RunError) -> Any:
        """The result of a job whose workers keep dying."""
        raise error

    def map(
        self,
        function: TaskFunction[Result],
        tasks: Sequence[Task],
        seed: Seed,
        on_result: Callable[[], object] = lambda: None,
    ) -> list[Result]:
        """`function(family, task, (*seed, slot))` for the task in each slot, in order."""
        groups = [[slot] for slot in range(len(tasks))]
        if isinstance(function, SideBySide):
            groups = function.groups(self._family, len(tasks))
        jobs = []
        for slots in groups:
            members = [tasks[slot] for slot in slots]
            group = members[0] if len(slots) == 1 else Task(names_of(members), members)
            jobs.append(Job(functools.partial(_run_slots, function, slots), group, seed))
        # Sending one job of a few arrays to another process takes longer than doing it.
        mapper = InProcessMapper(self._family) if len(jobs) == 1 < len(tasks) else self
        results = {}
        for index, answers in mapper.run(jobs):
            for slot, result in zip(groups[index], answers, strict=True):
                results[slot] = result
                on_result()
        return [results[slot] for slot in range(len(tasks))]

    @abstractmethod
    def run(self, jobs: Sequence[Job[Result]]) -> Iterator[tuple[int, Result]]:
        """Each job's index and result, as they finish."""

    def start(self) -> None:  # noqa: B027
        """Begin any slow start-up now, so that it overlaps the caller's own. Optional."""

    def close(self) -> None:  # noqa: B027
        """Stop whatever this mapper started."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class InProcessMapper(TaskMapper):
    def run(self, jobs: Sequence[Job[Result]]) -> Iterator[tuple[int, Result]]:
        return enumerate(job.run(self._family) for job in jobs)

    def close(self) -> None:
        self._family.close()
