"""Mapping over worker processes on this machine.

Each worker has a pipe of its own, so a killed one cannot jam the others, as it can on an
executor's shared queue, and only its task is run again.
"""

import contextlib
import functools
import multiprocessing
import os
import pickle
import queue
import signal
import threading
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from multiprocessing.connection import Connection, wait

import cloudpickle
from loky.backend.process import LokyProcess

from metarl.envs.base import TaskFamily
from metarl.errors import RunError
from metarl.sampling.mapper import Job, Result, TaskMapper, answer, read_answer

MAX_ATTEMPTS = 3
ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")


class WorkerMapper(TaskMapper):
    def __init__(self, family: TaskFamily, workers: int) -> None:
        self._pickled_family = cloudpickle.dumps(family)
        self._size = workers
        self._workers: list[_Worker] = []
        self._fill()

    def run(self, jobs: Sequence[Job[Result]]) -> Iterator[tuple[int, Result]]:
        waiting = deque(range(len(jobs)))
        deaths: Counter[int] = Counter()
        busy: dict[_Worker, int] = {}
        try:
            while waiting or busy:
                self._fill()
                for worker in self._workers:
                    if waiting and worker not in busy:
                        busy[worker] = waiting.popleft()
                        worker.send(cloudpickle.dumps(jobs[busy[worker]]))
                ready = wait([worker.pipe for worker in busy])
                for worker in [worker for worker in busy if worker.pipe in ready]:
                    reply, index = worker.receive(), busy.pop(worker)
                    if reply is not None:
                        yield index, read_answer(reply)
                        continue
                    cause = self._remove(worker)
                    deaths[index] += 1
                    if deaths[index] == MAX_ATTEMPTS:
                        raise RunError(
                            f"a worker died {MAX_ATTEMPTS} times on task "
                            f"{jobs[index].task.name!r}, the last time {cause}"
                        )
                    waiting.appendleft(index)
        finally:
            for worker in busy:  # their answers would be taken for those of later jobs
                self._remove(worker)

    def close(self) -> None:
        while self._workers:
            self._remove(self._workers[-1])

    def _fill(self) -> None:
        while len(self._workers) < self._size:
            self._workers.append(_Worker(self._pickled_family))

    def _remove(self, worker: "_Worker") -> str:
        self._workers.remove(worker)
        return worker.stop()


class _Worker:
    def __init__(self, pickled_family: bytes) -> None:
        self.pipe, their_end = multiprocessing.Pipe()
        # A fresh interpreter, as with spawn, but one that does not run the user's script again.
        self._process = LokyProcess(target=_serve, args=(their_end,), env=ONE_THREAD, daemon=True)
        self._process.start()
        their_end.close()
        # Sent with the first job, so that nothing waits for the worker's imports before then.
        self._unsent = [pickled_family]

    def send(self, request: bytes) -> None:
        messages, self._unsent = [*self._unsent, request], []
        with contextlib.suppress(OSError):  # a dead worker shows in `receive`
            for message in messages:
                self.pipe.send_bytes(message)

    def receive(self) -> bytes | None:
        """The answer, or None if the worker died."""
        try:
            return self.pipe.recv_bytes()
        except (EOFError, OSError):
            return None

    def stop(self) -> str:
        """End the process, and say how it ended."""
        self._process.terminate()
        self.pipe.close()
        self._process.join()
        code = self._process.exitcode
        if code >= 0:
            return f"with exit status {code}"
        name = signal.Signals(-code).name
        return f"of {name}" + (" (out of memory?)" if name == "SIGKILL" else "")


def _serve(pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the driver's to handle
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(pipe, requests), daemon=True).start()
    family = functools.cache(functools.partial(pickle.loads, requests.get()))
    with contextlib.suppress(OSError):
        while True:
            pipe.send_bytes(answer(family, requests.get()))


def _listen(pipe: Connection, requests: "queue.SimpleQueue[bytes]") -> None:
    """Pass requests on, and exit the moment the driver is gone, even in the middle of a task."""
    with contextlib.suppress(EOFError, OSError):
        while True:
            requests.put(pipe.recv_bytes())
    os._exit(0)
