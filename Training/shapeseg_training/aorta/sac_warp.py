"""Growing a planned aneurysm in a batch of patches: where each pixel comes from, and where the new wall lies."""

from dataclasses import dataclass

import torch

# Each value has the shape (N, Z, 1, 1) or (N, 1, 1, 1), after a first axis of (right, front) for vectors.
Plan = dict[str, torch.Tensor]
ABSENT_MM = 30.0  # from the sac, on a slice that has none


@dataclass(frozen=True)
class Growth:
    from_mm: torch.Tensor
    """The place in the source scan that each pixel shows."""
    relative_mm: torch.Tensor
    """Each pixel's place from the bent vessel's axis."""
    outside_sac_mm: torch.Tensor
    pseudo_label: torch.Tensor


def ramp(value: torch.Tensor) -> torch.Tensor:
    """Rises smoothly from 0 at 0 to 1 at 1."""
    value = value.clamp(0, 1)
    return value.square().mul_(value.mul_(-2).add_(3))


def bell(square: torch.Tensor) -> torch.Tensor:
    """exp(−square), stopped short of the subnormal numbers, on which a CPU is many times slower."""
    return square.clamp_max(30).neg_().exp_()


def length(vectors: torch.Tensor) -> torch.Tensor:
    return vectors[0].square().addcmul_(vectors[1], vectors[1]).sqrt_()


def straightened(at_mm: torch.Tensor, plan: Plan) -> torch.Tensor:
    """Each place in (2, N, Z, Y, X) as seen from the vessel's axis, with the planned bends undone."""
    reach_mm = 45 + 1.5 * plan["growth_mm"]
    near_vessel = bell((length(at_mm - (plan["axis_mm"] + plan["bend_mm"])) / reach_mm).square().square())
    # Tissue behind the old vessel stays put, so the bend is taken up in the gap that opens in front of the spine.
    behind_mm = plan["axis_mm"][1] - plan["native_mm"] - 6
    in_front = ramp((at_mm[1] - behind_mm) / (8 + 1.3 * plan["bend_mm"][1]))
    return torch.addcmul(at_mm - plan["axis_mm"], plan["bend_mm"], near_vessel * in_front, value=-1)


def no_growth(relative_mm: torch.Tensor, plan: Plan) -> Growth:
    nothing = torch.zeros_like(plan["growth_mm"])
    return Growth(plan["axis_mm"] + relative_mm, relative_mm, nothing + ABSENT_MM, nothing)


def grow(relative_mm: torch.Tensor, from_spine_mm: torch.Tensor, plan: Plan) -> Growth:
    """The sac pushes tissue out along rays from the axis, and drapes over the spine."""
    from_spine_mm = from_spine_mm + plan["spine_yields_mm"]
    radial_mm = length(relative_mm).clamp_min(1e-3)
    direction = relative_mm / radial_mm
    wall_mm = _wall_along(direction, plan)
    grown_mm = (wall_mm - plan["native_mm"]).clamp_min(0)
    beyond_mm = radial_mm - wall_mm

    # Whatever isn't pushed aside is overgrown, which leaves the sac touching its neighbours with no fat between.
    pushed_mm = plan["push"] * grown_mm
    outer_mm = radial_mm - pushed_mm * torch.exp(-beyond_mm.clamp_min(0) / (12 + plan["give"] * grown_mm))
    # Inside, the core stretches and the wall keeps its thickness.
    kept_mm = wall_mm - pushed_mm
    inner_mm = kept_mm * bell((wall_mm / radial_mm).clamp_min(1).log() * (wall_mm / kept_mm))
    moved_mm = (radial_mm - torch.where(beyond_mm > 0, outer_mm, inner_mm)) * ramp(from_spine_mm / 10)

    # A smooth maximum, so that the wall rounds off where it meets bone.
    draped_mm = 0.5 * (beyond_mm + 1 - from_spine_mm + torch.hypot(beyond_mm - 1 + from_spine_mm, plan["drape_mm"]))
    absent_mm = ABSENT_MM * (1 - ramp(plan["growth_mm"] / 1.5))
    from_centre = length(relative_mm - plan["offset_mm"]) / (plan["native_mm"] + plan["growth_mm"])
    return Growth(
        from_mm=plan["axis_mm"] + relative_mm - direction * moved_mm,
        relative_mm=relative_mm,
        outside_sac_mm=draped_mm + absent_mm,
        pseudo_label=bell(0.5 * (from_centre / plan["sigma_factor"]) ** 2) * (absent_mm == 0),
    )


def _wall_along(direction: torch.Tensor, plan: Plan) -> torch.Tensor:
    """How far each ray from the old axis runs to the new wall: an offset circle, made oval and slightly lobed."""
    cos, sin = direction
    radius_mm, offset_mm = plan["native_mm"] + plan["growth_mm"], plan["offset_mm"]
    towards_mm, across_mm = cos * offset_mm[0] + sin * offset_mm[1], cos * offset_mm[1] - sin * offset_mm[0]
    circle_mm = towards_mm + (radius_mm**2 - across_mm**2).sqrt()
    # The harmonics go round the sac's own centre.
    cos, sin = (direction * circle_mm - offset_mm) / radius_mm
    cos2, sin2 = cos * cos - sin * sin, 2 * cos * sin
    oval = plan["oval"][0] * cos2 + plan["oval"][1] * sin2
    lobes = plan["lobes"][0] * (cos2 * cos - sin2 * sin) + plan["lobes"][1] * (sin2 * cos + cos2 * sin)
    return (circle_mm + radius_mm * (oval + lobes)).maximum(plan["native_mm"] - 1)
