"""Mapping a function over tasks, and doing so in this process."""

import functools
import pickle
import reprlib
import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Generic, Self, TypeVar

import cloudpickle
import torch
from threadpoolctl import ThreadpoolController

from metarl.envs.base import BATCH_THREADS, Task, TaskFamily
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


def answer(family: Callable[[], TaskFamily], request: bytes) -> bytes:
    """Run a pickled job in another process, and pickle its notes and its result or error.

    Bytes cross the boundary because torch would send tensors through shared-memory files.
    """
    notes: list[str] = []
    try:
        with taking_notes(notes.append, shown=False):
            return cloudpickle.dumps((notes, pickle.loads(request).run(family())))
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


def _redrawing(
    function: TaskFunction[Result], family: TaskFamily, task: Task, seed: Seed
) -> Result:
    """`function`, on other seeds if the physics blows up: a resume would only repeat the fault."""
    current = seed
    for attempt in range(REDRAWS):
        try:
            return function(family, task, current)
        except UnstableSimulation as error:
            note(f"warning: {error}. The task's episodes are drawn again")
            current = (seed[0], Stream.REDRAWN, attempt, *seed[1:])
    return function(family, task, current)


class TaskMapper(ABC):
    """Runs jobs on one task family. Where they run never changes their results."""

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
        results = {}
        redrawing = functools.partial(_redrawing, function)
        jobs = [Job(redrawing, task, (*seed, slot)) for slot, task in enumerate(tasks)]
        for slot, result in self.run(jobs):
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
    def __init__(self, family: TaskFamily) -> None:
        self._family = family

    def run(self, jobs: Sequence[Job[Result]]) -> Iterator[tuple[int, Result]]:
        return enumerate(job.run(self._family) for job in jobs)

    def close(self) -> None:
        self._family.close()
