"""Meta-World's models less what only a picture needs, which is most of their size."""

import mujoco


def model_without_visuals(path: str) -> mujoco.MjModel:
    """A model that simulates as the file at `path` does, to the last bit."""
    spec = mujoco.MjSpec.from_file(path)
    for body in spec.bodies:
        _drop_decoration(body, *spec.compiler.inertiagrouprange)
    used = {geom.meshname for geom in spec.geoms}
    unused = [mesh for mesh in spec.meshes if mesh.name not in used]
    for material in spec.materials:
        material.textures = [""] * mujoco.mjtTextureRole.mjNTEXROLE.value
    for element in (*unused, *spec.textures, *spec.cameras, *spec.lights):
        element.delete()
    return spec.compile()


def _drop_decoration(body: mujoco.MjsBody, first_mass_group: int, last_mass_group: int) -> None:
    decoration = [
        geom
        for geom in body.geoms
        if not (geom.contype or geom.conaffinity)
        and not first_mass_group <= geom.group <= last_mass_group
        and not geom.name  # Meta-World observes some decorative geoms
    ]
    if decoration and len(body.geoms) - len(decoration) == 1:
        # MuJoCo skips its bounding-box test between bodies with one geom each, and then finds a
        # rare contact that stock does not. A dot keeps the body on stock's path.
        dot = decoration.pop()
        dot.type, dot.meshname, dot.size = mujoco.mjtGeom.mjGEOM_SPHERE, "", [0.001] * 3
    for geom in decoration:
        geom.delete()
