"""The storage of a replay buffer: one segment of steps from each of the latest iterations."""

from torch import Tensor

from metarl.algos.base import Shelf

Segment = dict[str, Tensor]  # has (N,) "rewards"


class Segments:
    """Each is written once, beside the checkpoint, which then needs only their `numbers`."""

    def __init__(self, prefix: str, capacity: int) -> None:
        self._prefix, self._capacity = prefix, capacity
        self._numbers: list[int] = []  # oldest first
        self.held: list[Segment] = []  # after a resume, empty until the next `add`

    def add(self, segment: Segment, shelf: Shelf) -> None:
        """Old segments make room, and the latest always stays."""
        names = [*map(self._name, self._numbers)]
        self.held = [*(self.held or map(shelf.get, names)), segment]
        shelf.keep_only(names)  # the last checkpoint still needs these
        self._numbers.append(max(self._numbers, default=-1) + 1)
        shelf.put(self._name(self._numbers[-1]), segment)
        while len(self.held) > 1 and sum(len(s["rewards"]) for s in self.held) > self._capacity:
            del self.held[0], self._numbers[0]

    @property
    def numbers(self) -> list[int]:
        return list(self._numbers)

    @numbers.setter
    def numbers(self, numbers: list[int]) -> None:
        self._numbers, self.held = list(numbers), []

    def _name(self, number: int) -> str:
        return f"{self._prefix}-{number}"
