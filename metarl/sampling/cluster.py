"""Mapping over a Ray cluster that is already running."""

import functools
import logging
import os
import pickle
import re
import signal
import socket
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from metarl.envs.base import TaskFamily
from metarl.errors import RunError, UsageError
from metarl.inputs.pickling import pickled
from metarl.sampling.mapper import Job, Result, TaskMapper, answer, read_answer

MAX_RETRIES = 3
CONNECT_SECONDS = 5
_HOST_AND_PORT = re.compile(r"(?P<host>[\w.-]+|\[[0-9a-fA-F:.]+\]):(?P<port>[0-9]{1,5})")


class RayMapper(TaskMapper):
    """`address` is the head node's HOST:PORT, and this process runs on a node of that cluster.

    Each job takes one CPU. It runs again elsewhere if its worker or its node is lost.
    """

    def __init__(self, family: TaskFamily, address: str) -> None:
        host, port = _split_address(address)
        super().__init__(family)
        pickled_family = pickled(family, family.name)
        self._ray = _import_ray()
        self._owns_connection = not self._ray.is_initialized()
        if self._owns_connection:
            _require_listener(host, port, address)
            self._connect(address)
        elif (connected := self._ray.get_runtime_context().gcs_address) != address:
            raise UsageError(
                f"this process is connected to the Ray cluster at {connected}, not {address}"
            )
        self._shared_family = self._ray.put(pickled_family)
        # The retries are counted here, since Ray's own have no limit after a kill for memory.
        self._answer = self._ray.remote(num_cpus=1, max_retries=0)(_answer_on_node)

    def run(self, jobs: Sequence[Job[Result]]) -> Iterator[tuple[int, Result]]:
        pending: dict[Any, int] = {}
        losses: Counter[int] = Counter()

        def submit(index: int) -> None:
            # Ray would fetch a bare reference for every job. One in a list stays a reference.
            pending[self._answer.remote([self._shared_family], jobs[index].pickled())] = index

        try:
            for index in range(len(jobs)):
                submit(index)
            while pending:
                [finished], _ = self._ray.wait(list(pending))
                index = pending.pop(finished)
                try:
                    reply = self._ray.get(finished)
                except self._ray.exceptions.RayError as error:
                    losses[index] += 1
                    if losses[index] <= MAX_RETRIES:
                        submit(index)
                        continue
                    message = f"Ray could not run task {jobs[index].task.name!r}"
                    yield index, self.on_lost(RunError(f"{message}: {_one_line(error)}"))
                else:
                    yield index, read_answer(reply)
        finally:
            for unwanted in pending:
                self._ray.cancel(unwanted, force=True)

    def close(self) -> None:
        """Disconnect, unless the caller had connected. The cluster keeps running."""
        if self._owns_connection:
            self._owns_connection = False
            self._ray.shutdown()

    def _connect(self, address: str) -> None:
        on_sigterm = signal.getsignal(signal.SIGTERM)
        try:
            self._ray.init(address=address, logging_level=logging.ERROR)
        except (OSError, RuntimeError, ValueError, self._ray.exceptions.RayError) as error:
            self._ray.shutdown()
            raise UsageError(
                f"cannot join the Ray cluster at {address}, of which this machine must be a node: "
                + _one_line(error)
            ) from None
        if signal.getsignal(signal.SIGTERM) is not on_sigterm:  # Ray puts in a handler of its own
            signal.signal(signal.SIGTERM, on_sigterm)


def _split_address(address: str) -> tuple[str, int]:
    """Ray takes other forms too, but for those it starts a cluster or picks one by itself."""
    match = _HOST_AND_PORT.fullmatch(address)
    if match is None or not 0 < int(match["port"]) < 2**16:
        raise UsageError(
            f"--ray-address must be the HOST:PORT of a running cluster's head, not {address!r}; "
            "metarl never starts a cluster, and uses this machine's cores without that flag"
        )
    return match["host"].strip("[]"), int(match["port"])


def _import_ray() -> Any:
    # Ray's 20 attempts to connect would take minutes on a port where something else listens.
    os.environ.setdefault("RAY_NUM_REDIS_GET_RETRIES", "1")
    try:
        import ray
    except ImportError:
        raise UsageError("--ray-address needs Ray: install metarl with its [ray] extra") from None
    return ray


def _require_listener(host: str, port: int, address: str) -> None:
    """Ray itself would keep trying for minutes."""
    try:
        socket.create_connection((host, port), CONNECT_SECONDS).close()
    except (OSError, UnicodeError) as error:
        raise UsageError(
            f"no Ray cluster answers at {address} ({error}); start one with `ray start --head`"
        ) from None


def _one_line(error: BaseException) -> str:
    # An error from a worker prints as a traceback, with the original as its `cause`.
    return " ".join(str(getattr(error, "cause", None) or error).split())


def _answer_on_node(family: list[Any], request: bytes) -> bytes:
    return answer(functools.partial(_load_family, *family), request)


@functools.lru_cache(maxsize=1)
def _load_family(reference: Any) -> TaskFamily:
    """Once in each worker process, so that the family keeps the models that it has built."""
    try:
        return pickle.loads(_import_ray().get(reference))
    except ModuleNotFoundError as error:
        raise UsageError(
            f"the Ray node {socket.gethostname()} cannot import {error.name!r}: install it on "
            "every node, or run from a folder that they all have at the same path"
        ) from None
