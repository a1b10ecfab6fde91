"""Named quantities of a simulation, and their record over a batch of episodes."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import mujoco
import numpy as np


class Probe(NamedTuple):
    """`data.<kind>(name).<field>`, such as the `xpos` of the `body` "hand"."""

    kind: str
    name: str
    field: str


def body(name: str, field: str = "xpos") -> Probe:
    return Probe("body", name, field)


def geom(name: str, field: str = "xpos") -> Probe:
    return Probe("geom", name, field)


def site(name: str, field: str = "xpos") -> Probe:
    return Probe("site", name, field)


def joint(name: str) -> Probe:
    return Probe("joint", name, "qpos")


class Recorder:
    """Copies the probes of K simulations in one NumPy call."""

    def __init__(self, probes: Iterable[Probe], simulations: Sequence[mujoco.MjData]) -> None:
        probes = list(dict.fromkeys(probes))
        self._episodes = len(simulations)
        self._views = [
            getattr(getattr(data, probe.kind)(probe.name), probe.field)
            for data in simulations
            for probe in probes
        ]
        ends = np.cumsum([len(view) for view in self._views[: len(probes)]]).tolist()
        self.columns = dict(zip(probes, map(slice, [0, *ends], ends), strict=False))

    def read(self) -> np.ndarray:
        """The current values, (K, C), with a probe's at `columns[probe]`."""
        return np.concatenate(self._views).reshape(self._episodes, -1)


def gripped(data: mujoco.MjData, pads: Sequence[int], target: int) -> bool:
    """Whether every geom of `pads` presses on the geom `target`."""
    pairs = data.contact.geom
    touching = (pairs == target).any(axis=1)
    pairs, forces = pairs[touching], data.efc_force[data.contact.efc_address[touching]]
    return all(forces[(pairs == pad).any(axis=1)].sum() > 0 for pad in pads)
