"""Running with a hidden direction, speed or body, on Gymnasium's v5 MuJoCo models."""

import copy
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib.resources import files
from numbers import Real
from typing import Any

import mujoco
import numpy as np

from metarl.envs.base import BatchedEnv, Outcomes, Split, StackedFamily, Step, Task
from metarl.envs.camera import TrackingCamera
from metarl.errors import UnstableSimulation, UsageError, unknown_choice
from metarl.spec import EnvSpec

DIRECTIONS = {"forward": 1.0, "backward": -1.0}


@dataclass(frozen=True)
class Robot:
    """Physics, observations and termination are Gymnasium's; rewards are MAML's and ProMP's."""

    model_file: str
    frame_skip: int
    hidden_coordinates: int  # leading entries of qpos, the place on the floor, left unobserved
    reset_noise: float
    control_cost: float
    max_target_speed: float
    direction_bonus: float = 0.0  # paid every step, so that falling over is no way out
    speed_bonus: float = 0.0
    contact_cost: float = 0.0  # where it is charged, the contact forces are observed too
    gaussian_reset_velocity: bool = True
    max_observed_velocity: float = math.inf
    max_healthy_velocity: float = math.inf
    healthy_ranges: dict[int, tuple[float, float]] = field(default_factory=dict)  # by qpos index


ROBOTS = {
    "cheetah": Robot(
        "half_cheetah.xml",
        frame_skip=5,
        hidden_coordinates=1,
        reset_noise=0.1,
        control_cost=0.05,
        max_target_speed=2.0,
    ),
    "ant": Robot(
        "ant.xml",
        frame_skip=5,
        hidden_coordinates=2,
        reset_noise=0.1,
        control_cost=0.005,
        max_target_speed=3.0,
        direction_bonus=0.05,
        speed_bonus=1.05,
        contact_cost=5e-4,
        healthy_ranges={2: (0.2, 1.0)},
    ),
    "walker": Robot(
        "walker2d_v5.xml",
        frame_skip=8,
        hidden_coordinates=1,
        reset_noise=0.005,
        control_cost=0.001,
        max_target_speed=10.0,
        direction_bonus=1.0,
        speed_bonus=15.0,
        gaussian_reset_velocity=False,
        max_observed_velocity=10.0,
        healthy_ranges={1: (0.8, 2.0), 2: (-1.0, 1.0)},
    ),
}
BENCHMARKS = {f"{name}-{goal}": robot for name, robot in ROBOTS.items() for goal in ("dir", "vel")}
BENCHMARKS["walker-params"] = replace(ROBOTS["walker"], frame_skip=5)
BENCHMARKS["hopper-params"] = replace(
    ROBOTS["walker"],
    model_file="hopper.xml",
    frame_skip=4,
    max_healthy_velocity=100.0,
    healthy_ranges={1: (0.7, math.inf), 2: (-0.2, 0.2)},
)
# Each entry of these arrays of a model is scaled by the base to a power between −3 and 3.
SCALED = {"body_mass": 1.5, "body_inertia": 1.5, "dof_damping": 1.3, "geom_friction": 1.5}


class Locomotion(StackedFamily):
    """`Task.value` is the direction, ±1, in `<robot>-dir`, and the speed in `<robot>-vel`."""

    most_episodes = 8

    def __init__(self, name: str, max_episode_length: int = 200, revision: int = 2) -> None:
        if name not in BENCHMARKS:
            raise unknown_choice("locomotion benchmark", name, BENCHMARKS)
        self.name, self._robot = name, BENCHMARKS[name]
        self.revision = revision if name in ("walker-dir", "walker-vel") else None
        self.has_directions = not name.endswith("-vel")
        model = self._simulator.model
        forces = 6 * (model.nbody - 1) if self.robot.contact_cost else 0
        observation_size = model.nq - self.robot.hidden_coordinates + model.nv + forces
        self.spec = EnvSpec(observation_size, model.nu, max_episode_length)

    @property
    def robot(self) -> Robot:
        """Revision 1 of the walker has Gymnasium's frame skip, and 2 has ProMP's."""
        return replace(self._robot, frame_skip=4) if self.revision == 1 else self._robot

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in self.__dict__.items() if key != "_simulator"}

    @cached_property
    def _simulator(self) -> "_Simulator":
        return _Simulator(self.robot.model_file)

    def sample_tasks(self, count: int, rng: np.random.Generator) -> list[Task]:
        if self.has_directions:
            # Evenly: a surplus of one direction would pull the initial policy its way.
            names = np.resize(rng.permutation(list(DIRECTIONS)), count)
            return [self.as_task(str(name)) for name in names]
        return [self.as_task(speed) for speed in rng.uniform(0, self.robot.max_target_speed, count)]

    def evaluation_tasks(self, split: Split, goals: int, rng: np.random.Generator) -> list[Task]:
        if self.has_directions:
            return [self.as_task(name) for name in DIRECTIONS for _ in range(goals)]
        return self.sample_tasks(goals, rng)

    def as_task(self, value: Any) -> Task:
        """The task for a speed, or for a direction given by its name or its sign."""
        if isinstance(value, Task):
            return value
        if not self.has_directions:
            if not (isinstance(value, Real) and math.isfinite(value)):
                raise UsageError(f"a {self.name} task is a speed in m/s, not {value!r}")
            return Task(self.name, float(value))
        for name, sign in DIRECTIONS.items():
            if isinstance(value, str | Real) and value in (name, sign):
                return Task(name, sign)
        raise UsageError(f"a {self.name} task is 'forward' (1) or 'backward' (-1), not {value!r}")

    def start_rows(self, values: Sequence[Any], episodes: int, rng: Any) -> BatchedEnv:
        models = [self._simulator.model] * len(values)
        return _LocomotionBatch(self, self._simulator, models, values, episodes, rng)


class HiddenDynamics(Locomotion):
    """Run forward. `Task.value` has a factor for each entry of the model's arrays in `SCALED`."""

    def sample_tasks(self, count: int, rng: np.random.Generator) -> list[Task]:
        stock = self._simulator.stock
        return [
            Task(self.name, {k: SCALED[k] ** rng.uniform(-3, 3, stock[k].shape) for k in SCALED})
            for _ in range(count)
        ]

    def evaluation_tasks(self, split: Split, goals: int, rng: np.random.Generator) -> list[Task]:
        return self.sample_tasks(goals, rng)

    def as_task(self, value: Any) -> Task:
        """The task for some of those factors, each an array or one number for all its entries."""
        if isinstance(value, Task):
            return value
        with suppress(TypeError, ValueError):
            given, stock = dict.fromkeys(SCALED, 1.0) | value, self._simulator.stock
            factors = {k: np.full(stock[k].shape, given.pop(k), dtype=float) for k in SCALED}
            if not given and all(((x > 0) & (x < math.inf)).all() for x in factors.values()):
                return Task(self.name, factors)
        raise UsageError(
            f"a {self.name} task is a dict of positive factors on {', '.join(SCALED)}, "
            f"not {value!r}"
        )

    def start_rows(self, values: Sequence[Any], episodes: int, rng: Any) -> BatchedEnv:
        models, forward = self._simulator.scaled(values), [DIRECTIONS["forward"]] * len(values)
        return _LocomotionBatch(self, self._simulator, models, forward, episodes, rng)


class _Simulator:
    """One model, with the states, scaled copies and camera that are kept from task to task."""

    def __init__(self, model_file: str) -> None:
        path = files("gymnasium") / "envs" / "mujoco" / "assets" / model_file
        self.model = mujoco.MjModel.from_xml_path(str(path))
        self.stock = {name: getattr(self.model, name) for name in SCALED}
        self._states: list[mujoco.MjData] = []
        self._copies: list[mujoco.MjModel] = []

    def scaled(self, bodies: Sequence[dict[str, np.ndarray]]) -> list[mujoco.MjModel]:
        while len(self._copies) < len(bodies):
            self._copies.append(copy.copy(self.model))
        for model, factors in zip(self._copies, bodies, strict=False):
            for name, stock in self.stock.items():
                getattr(model, name)[:] = stock * factors[name]
        return self._copies[: len(bodies)]

    def states(self, count: int) -> list[mujoco.MjData]:
        while len(self._states) < count:
            self._states.append(mujoco.MjData(self.model))
        return self._states[:count]

    @cached_property
    def camera(self) -> TrackingCamera:
        return TrackingCamera(self.model)


class _LocomotionBatch(BatchedEnv):
    def __init__(
        self,
        family: Locomotion,
        simulator: _Simulator,
        models: Sequence[mujoco.MjModel],
        targets: Sequence[float],
        episodes_each: int,
        rng: Any,
    ) -> None:
        """Each task has a model, and a direction or a speed."""
        self._family, self._robot, self._simulator = family, family.robot, simulator
        self._models = [model for model in models for _ in range(episodes_each)]
        self._targets = np.repeat(targets, episodes_each)[:, None]
        model, noise, episodes = simulator.model, self._robot.reset_noise, len(self._models)
        self._seconds_per_step = model.opt.timestep * self._robot.frame_skip
        self._states = simulator.states(episodes)
        self._positions = model.qpos0 + rng.uniform(-noise, noise, size=(episodes, model.nq))
        self._velocities = (
            rng.normal(0, noise, size=(episodes, model.nv))
            if self._robot.gaussian_reset_velocity
            else rng.uniform(-noise, noise, size=(episodes, model.nv))
        )
        bodies = model.nbody - 1 if self._robot.contact_cost else 0
        self._forces = np.zeros((episodes, bodies, 6))
        self._warnings = np.zeros((episodes, int(mujoco.mjtWarning.mjNWARNING)), dtype=int)
        self._terminated = np.zeros(episodes, dtype=bool)
        self._never = np.zeros(episodes, dtype=bool)
        self._x_history = [self._positions[:, 0].copy()]
        self._control_history: list[np.ndarray] = []
        self._squared_force_history: list[np.ndarray] = []

    def reset(self) -> np.ndarray:
        for k, (model, state) in enumerate(zip(self._models, self._states, strict=True)):
            mujoco.mj_resetData(model, state)
            state.qpos[:], state.qvel[:] = self._positions[k], self._velocities[k]
            mujoco.mj_forward(model, state)
        return self._observations()

    def step(self, actions: np.ndarray) -> Step:
        controls = actions.clip(-1.0, 1.0).astype(float)
        self._simulate(controls)
        self._check_stability()
        self._forces.clip(-1.0, 1.0, out=self._forces)
        for index, (low, high) in self._robot.healthy_ranges.items():
            coordinate = self._positions[:, index]
            self._terminated |= (coordinate < low) | (coordinate > high)
        self._terminated |= np.abs(self._velocities).max(1) >= self._robot.max_healthy_velocity
        self._x_history.append(self._positions[:, 0].copy())
        self._control_history.append(controls)
        self._squared_force_history.append(np.square(self._forces).sum(axis=(1, 2)))
        return Step(self._observations(), self._terminated, self._never)

    def outcomes(self) -> Outcomes:
        return Outcomes(self._rewards(len(self._control_history)), None)

    def last_rewards(self) -> np.ndarray:
        return self._rewards(1)[:, 0]

    def _rewards(self, steps: int) -> np.ndarray:
        """Those of the latest steps, (K, steps)."""
        robot = self._robot
        speeds = np.diff(np.stack(self._x_history[-steps - 1 :], axis=1)) / self._seconds_per_step
        if self._family.has_directions:
            rewards = robot.direction_bonus + self._targets * speeds
        else:
            rewards = robot.speed_bonus - np.abs(speeds - self._targets)
        controls = np.stack(self._control_history[-steps:], axis=1)
        rewards -= robot.control_cost * np.square(controls).sum(axis=-1)
        return rewards - robot.contact_cost * np.stack(self._squared_force_history[-steps:], axis=1)

    def render(self) -> np.ndarray:
        return self._simulator.camera.draw(self._positions[0])

    def _simulate(self, controls: np.ndarray) -> None:
        for k in np.flatnonzero(~self._terminated).tolist():
            model, state = self._models[k], self._states[k]
            state.ctrl[:] = controls[k]
            mujoco.mj_step(model, state, self._robot.frame_skip)
            self._positions[k], self._velocities[k] = state.qpos, state.qvel
            self._warnings[k] = state.warning.number
            if self._robot.contact_cost:
                mujoco.mj_rnePostConstraint(model, state)  # mj_step leaves cfrc_ext unset
                self._forces[k] = state.cfrc_ext[1:]

    def _check_stability(self) -> None:
        """On a bad number MuJoCo resets the state and carries on, which would pass for a jump."""
        if self._warnings.any():
            row, kind = np.argwhere(self._warnings)[0].tolist()
            warning = mujoco.mjtWarning(kind).name
            raise UnstableSimulation(
                f"the {self._family.name} simulation became unstable ({warning}) at step "
                f"{len(self._x_history)}, with the target {self._targets[row, 0]:g}"
            )

    def _observations(self) -> np.ndarray:
        limit = self._robot.max_observed_velocity
        parts = (
            self._positions[:, self._robot.hidden_coordinates :],
            self._velocities.clip(-limit, limit),
            self._forces.reshape(len(self._forces), -1),
        )
        return np.concatenate(parts, axis=1)
