"""What footwork adds to a step of MuJoCo Warp. These are kernels so that they are captured with it."""

# Warp reads the annotations as types of its own.
# mypy: disable-error-code="valid-type"

import warp as wp

wp.set_module_options({"enable_backward": False})


@wp.kernel
def quarantine(
    qpos0: wp.array2d[float],
    max_speed: float,
    qpos: wp.array2d[float],
    qvel: wp.array2d[float],
    act: wp.array2d[float],
    warm_start: wp.array2d[float],
    failed: wp.array[bool],
) -> None:
    """Park diverged worlds at qpos0, since their NaNs could fill the contact buffer that all worlds share."""
    world = wp.tid()
    for i in range(qpos.shape[1]):
        if not wp.isfinite(qpos[world, i]):
            failed[world] = True
    for i in range(qvel.shape[1]):
        if not wp.isfinite(qvel[world, i]) or wp.abs(qvel[world, i]) >= max_speed:
            failed[world] = True
    if failed[world]:
        for i in range(qpos.shape[1]):
            qpos[world, i] = qpos0[0, i]
        for i in range(qvel.shape[1]):
            qvel[world, i] = 0.0
            warm_start[world, i] = 0.0
        for i in range(act.shape[1]):
            act[world, i] = 0.0


@wp.kernel
def delay(
    held: wp.array2d[float],
    delay_s: wp.array[float],
    thresholds_s: wp.array[float],
    past: wp.array3d[float],
    ctrl: wp.array2d[float],
) -> None:
    """Advance the delay line, and give each motor its delayed control."""
    world, motor = wp.tid()
    newer = held[world, motor]
    ctrl[world, motor] = newer
    for age in range(thresholds_s.shape[0]):
        older = past[world, age, motor]
        past[world, age, motor] = newer
        newer = older
        if delay_s[world] >= thresholds_s[age]:
            ctrl[world, motor] = older


@wp.kernel
def backlash(
    qpos: wp.array2d[float],
    addresses: wp.array[int],
    gears: wp.array[float],
    half: float,
    ctrl: wp.array2d[float],
) -> None:
    """Remove the dead band of backlash from each position target."""
    world, motor = wp.tid()
    if gears[motor] != 0.0:
        error = ctrl[world, motor] - qpos[world, addresses[motor]] * gears[motor]
        ctrl[world, motor] = ctrl[world, motor] - wp.clamp(error, -half, half)


@wp.kernel
def torque_limits(
    qvel: wp.array2d[float],
    dofs: wp.array[int],
    gears: wp.array[float],
    no_load_speed: wp.array[float],
    knee: float,
    at_rest: wp.array[wp.vec2],
    strength: wp.array2d[float],
    limits: wp.array2d[wp.vec2],
) -> None:
    """Set each motor's force range from its torque-speed curve."""
    world, motor = wp.tid()
    speed = qvel[world, dofs[motor]] * gears[motor] / no_load_speed[motor]
    backward = wp.clamp((1.0 + speed) / (1.0 - knee), 0.0, 1.0)
    forward = wp.clamp((1.0 - speed) / (1.0 - knee), 0.0, 1.0)
    limits[world, motor] = wp.cw_mul(at_rest[motor] * strength[world, motor], wp.vec2(backward, forward))


@wp.kernel
def cap_stiffness(
    count: wp.array[int],
    worlds: wp.array[int],
    geoms: wp.array[wp.vec2i],
    rows: wp.array2d[int],
    geom_body: wp.array[int],
    inverse_mass: wp.array2d[wp.vec2],
    most: float,
    stiffness: wp.array2d[float],
) -> None:
    """Cap each contact's stiffness at `most` times the mass that it acts on."""
    contact = wp.tid()
    if contact >= count[0]:
        return
    world, pair = worlds[contact], geoms[contact]
    both = inverse_mass[world, geom_body[pair[0]]][0] + inverse_mass[world, geom_body[pair[1]]][0]
    for i in range(rows.shape[1]):
        row = rows[contact, i]
        if row >= 0 and row < stiffness.shape[1] and stiffness[world, row] * both > most:
            stiffness[world, row] = most / both


@wp.kernel
def disarm_false_contacts(
    count: wp.array[int],
    worlds: wp.array[int],
    geoms: wp.array[wp.vec2i],
    rows: wp.array2d[int],
    distance_m: wp.array[float],
    geom_type: wp.array[int],
    radius_m: wp.array2d[float],
    height_field: int,
    stiffness: wp.array2d[float],
) -> None:
    """Disable the contacts, metres deep, that MuJoCo Warp can give a geom that grazes a height field."""
    contact = wp.tid()
    if contact >= count[0]:
        return
    world, pair = worlds[contact], geoms[contact]
    if geom_type[pair[0]] == height_field and distance_m[contact] < -2.0 * radius_m[0, pair[1]]:
        for i in range(rows.shape[1]):
            row = rows[contact, i]
            if row >= 0 and row < stiffness.shape[1]:
                stiffness[world, row] = 1e-12


@wp.kernel
def sum_contact_forces(
    count: wp.array[int],
    worlds: wp.array[int],
    geoms: wp.array[wp.vec2i],
    geom_body: wp.array[int],
    wrenches_w: wp.array[wp.spatial_vector],
    force_w: wp.array2d[wp.vec3],
) -> None:
    """Add each contact's force to its two bodies."""
    contact = wp.tid()
    if contact >= count[0]:
        return
    for side in range(2):
        geom = geoms[contact][side]
        if geom >= 0 and geom_body[geom] > 0:
            on_body_w = wp.spatial_top(wrenches_w[contact]) * float(2 * side - 1)
            wp.atomic_add(force_w, worlds[contact], geom_body[geom], on_body_w)


@wp.kernel
def body_velocities(
    root: wp.array[int],
    pos_w: wp.array2d[wp.vec3],
    subtree_com_w: wp.array2d[wp.vec3],
    cvel: wp.array2d[wp.spatial_vector],
    lin_vel_w: wp.array2d[wp.vec3],
    ang_vel_w: wp.array2d[wp.vec3],
) -> None:
    """Convert cvel to the world velocity of each body's origin."""
    world, body = wp.tid()
    spin_w = wp.spatial_top(cvel[world, body])
    lever_w = pos_w[world, body] - subtree_com_w[world, root[body]]
    ang_vel_w[world, body] = spin_w
    lin_vel_w[world, body] = wp.spatial_bottom(cvel[world, body]) + wp.cross(spin_w, lever_w)
