"""For each of the 50 classes: what is observed, what else is recorded, and the reward."""

from collections.abc import Callable
from functools import partial
from itertools import chain

from metarl.envs.base import Outcomes
from metarl.envs.metaworld.observations import Tracked, observed_probes
from metarl.envs.metaworld.probes import Probe, body, geom, joint, site
from metarl.envs.metaworld.rewards import carrying, mechanisms, sliding, tools
from metarl.envs.metaworld.rewards.trace import GRIPPER_PROBES, Trace


class Scene:
    """The reward also reads the probes `extras`, and whether the pads hold the geom `gripped`."""

    def __init__(
        self,
        reward: Callable[[Trace], Outcomes],
        *objects: Tracked,
        extras: tuple[Probe, ...] = (),
        gripped: str | None = None,
    ) -> None:
        self.reward = reward
        self.objects = objects
        self.probes = (*observed_probes(objects), *GRIPPER_PROBES, *extras)
        self.gripped = gripped


def _body(name: str, offset: tuple[float, float, float] | None = None) -> Tracked:
    return Tracked(body(name), body(name, "xquat"), offset)


def _geom(name: str) -> Tracked:
    return Tracked(geom(name), geom(name, "xmat"))


def _site(name: str, on: str, offset: tuple[float, float, float] | None = None) -> Tracked:
    return Tracked(site(name), body(on, "xquat"), offset)


_PUCK = Tracked(body("obj"), geom("objGeom", "xmat"))
_MUG = Tracked(body("obj"), geom("mug", "xmat"))
_STICK = Tracked(body("stick"), body("stick", "xmat"))
_WRENCH = _site("RoundNut-8", on="RoundNut")
_TOP_BUTTON = _body("button", offset=(0, 0, 0.193))
_FRONT_BUTTON = _body("button", offset=(0, -0.193, 0))

SCENES = {
    "assembly": Scene(tools.assembly, _WRENCH, extras=(tools.WRENCH_RING,)),
    "basketball": Scene(carrying.basketball, _body("bsktball")),
    "bin-picking": Scene(carrying.bin_picking, _body("obj")),
    "box-close": Scene(carrying.box_close, _body("top_link")),
    "button-press": Scene(mechanisms.button, _FRONT_BUTTON),
    "button-press-topdown": Scene(partial(mechanisms.button_topdown, closed=True), _TOP_BUTTON),
    "button-press-topdown-wall": Scene(
        partial(mechanisms.button_topdown, closed=False), _TOP_BUTTON
    ),
    "button-press-wall": Scene(mechanisms.button_wall, _FRONT_BUTTON),
    "coffee-button": Scene(
        partial(mechanisms.button, travel="max_dist"), Tracked(site("buttonStart"), (1, 0, 0, 0))
    ),
    "coffee-pull": Scene(carrying.move_mug, _MUG),
    "coffee-push": Scene(carrying.move_mug, _MUG),
    "dial-turn": Scene(mechanisms.dial_turn, _body("dial")._replace(dial=joint("knob_Joint_1"))),
    "disassemble": Scene(tools.disassemble, _WRENCH, extras=(tools.WRENCH_RING,)),
    "door-close": Scene(mechanisms.door_close, _geom("handle")),
    "door-lock": Scene(mechanisms.door_lock, _site("lockStartLock", on="door_link")),
    "door-open": Scene(mechanisms.door_open, _geom("handle"), extras=(mechanisms.DOOR_HINGE,)),
    "door-unlock": Scene(
        mechanisms.door_unlock, _site("lockStartUnlock", on="door_link"), extras=(mechanisms.LOCK,)
    ),
    "drawer-close": Scene(
        mechanisms.drawer_close, Tracked(body("drawer_link"), offset=(0, -0.16, 0.05))
    ),
    "drawer-open": Scene(mechanisms.drawer_open, _body("drawer_link", offset=(0, -0.16, 0))),
    "faucet-close": Scene(
        mechanisms.faucet, _site("handleStartClose", on="faucetBase", offset=(0, 0, -0.01))
    ),
    "faucet-open": Scene(
        partial(mechanisms.faucet, offset=(-0.04, 0, 0.03)),
        _site("handleStartOpen", on="faucetBase", offset=(0, 0, -0.01)),
    ),
    "hammer": Scene(tools.hammer, _body("hammer"), _body("nail_link"), extras=(tools.NAIL,)),
    "hand-insert": Scene(carrying.hand_insert, _body("obj")),
    "handle-press": Scene(mechanisms.handle_press, Tracked(site("handleStart"))),
    "handle-press-side": Scene(mechanisms.handle_press, Tracked(site("handleStart"))),
    "handle-pull": Scene(carrying.handle_pull, Tracked(site("handleRight"))),
    "handle-pull-side": Scene(carrying.handle_pull_side, Tracked(site("handleCenter"))),
    "lever-pull": Scene(
        mechanisms.lever_pull,
        Tracked(site("leverStart"), geom("objGeom", "xmat")),
        extras=(mechanisms.LEVER_HINGE,),
    ),
    "peg-insert-side": Scene(
        carrying.peg_insert,
        Tracked(site("pegGrasp"), site("pegGrasp", "xmat")),
        extras=(carrying.PEG_HEAD, *chain(*carrying.PEG_OBSTACLES)),
    ),
    "peg-unplug-side": Scene(carrying.peg_unplug, _site("pegEnd", on="plug1")),
    "pick-out-of-hole": Scene(carrying.pick_out_of_hole, _body("obj")),
    "pick-place": Scene(carrying.pick_place, _PUCK),
    "pick-place-wall": Scene(carrying.pick_place_wall, _geom("objGeom")),
    "plate-slide": Scene(sliding.plate_slide, _geom("puck")),
    "plate-slide-back": Scene(sliding.plate_drag, _geom("puck")),
    "plate-slide-back-side": Scene(sliding.plate_drag, _geom("puck")),
    "plate-slide-side": Scene(sliding.plate_drag, _geom("puck")),
    "push": Scene(sliding.push, _PUCK),
    "push-back": Scene(sliding.push_back, _geom("objGeom")),
    "push-wall": Scene(sliding.push_wall, _geom("objGeom")),
    "reach": Scene(sliding.reach, _PUCK),
    "reach-wall": Scene(sliding.reach, _PUCK),
    "shelf-place": Scene(carrying.shelf_place, _PUCK),
    "soccer": Scene(sliding.soccer, Tracked(body("soccer_ball"), body("soccer_ball", "xmat"))),
    "stick-pull": Scene(
        tools.stick_pull, _STICK, Tracked(site("insertion")), extras=(tools.STICK_END,)
    ),
    "stick-push": Scene(
        tools.stick_push, _STICK, Tracked(site("insertion"), offset=(0, 0.09, 0)), gripped="objGeom"
    ),
    "sweep": Scene(sliding.sweep, _body("obj")),
    "sweep-into": Scene(sliding.sweep_into, _PUCK),
    "window-close": Scene(mechanisms.window_close, Tracked(site("handleCloseStart"))),
    "window-open": Scene(mechanisms.window_open, Tracked(site("handleOpenStart"))),
}
