"""Everything that a reward may read."""

from collections.abc import Mapping

import numpy as np

from metarl.envs.metaworld.probes import Probe, body, site

_PADS = body("leftpad"), body("rightpad")
_FINGERTIPS = site("leftEndEffector"), site("rightEndEffector")
GRIPPER_PROBES = (*_PADS, *_FINGERTIPS)


class Trace:
    """K episodes of T steps. Positions are (K, T, 3), or (3,) if the reset fixes them."""

    def __init__(
        self,
        observations: np.ndarray,  # (K, T, 39), after each step
        efforts: np.ndarray,  # (K, T) float32: the gripper's action, from -1 (open) to 1
        readings: Mapping[Probe, np.ndarray],  # (K, T, the probe's size)
        gripped: np.ndarray,  # (K, T) bool, or (K, 0) where the scene does not ask for it
        at_reset: Mapping[str, np.ndarray],  # the stock environment's attributes after its reset
    ) -> None:
        self.hand = observations[..., :3]
        self.opening = observations[..., 3]
        self.object = observations[..., 4:7]
        self.orientation = observations[..., 7:11]
        self.second_object = observations[..., 11:14]
        self.efforts = efforts
        self.closing = ((efforts + 1) / 2).astype(float)  # the same, from 0 to 1
        self.readings = readings
        self.gripped = gripped
        self.left_pad, self.right_pad = (readings[pad] for pad in _PADS)
        # The tool centre point, midway between the fingertips.
        self.tcp = (readings[_FINGERTIPS[0]] + readings[_FINGERTIPS[1]]) / 2

        self.at_reset = at_reset
        self.target = at_reset["_target_pos"]
        self.object_start = at_reset["obj_init_pos"]
        self.hand_start = at_reset["hand_init_pos"]
        self.tcp_start = at_reset["init_tcp"]
