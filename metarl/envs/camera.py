"""Pictures of a locomotion model."""

import weakref

import mujoco
import numpy as np

from metarl.envs.gl_probe import require_gl


class TrackingCamera:
    """The view of the model's camera "track", which follows the body."""

    def __init__(self, model: mujoco.MjModel) -> None:
        require_gl()  # a Renderer that fails half-built prints a traceback of its own
        self._model = model
        self._renderer = mujoco.Renderer(model, height=360, width=480)
        weakref.finalize(self, self._renderer.close)  # at exit, before OpenGL is torn down

    def draw(self, positions: np.ndarray) -> np.ndarray:
        """(nq,) -> (H, W, 3)."""
        # A state of its own, since a forward pass would change an episode's solver warm start.
        pose = mujoco.MjData(self._model)
        pose.qpos[:] = positions
        mujoco.mj_forward(self._model, pose)
        self._renderer.update_scene(pose, camera="track")
        return self._renderer.render()
