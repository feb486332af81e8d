"""What the networks learn besides the wall: the vessel's parts, the height in the body, and the ostia."""

import numpy as np
import torch
from torch.nn import functional

from shapeseg.aorta.labels import AORTA, LEFT_ILIAC, RIGHT_ILIAC
from shapeseg.aorta.model import ASCENDING, EXTERNAL, LEVEL, PARTS, RENAL
from shapeseg.aorta.ostia import log_chances
from shapeseg.tensors import to_tensor
from shapeseg_training.aorta.patches import Patches
from shapeseg_training.aorta.sac_warp import bell
from shapeseg_training.aorta.scenes import Scene

PARTS_WEIGHT, ZONE_WEIGHT, RENAL_WEIGHT = 0.35, 0.15, 0.35
OSTIUM_SIGMA_MM, LEVEL_SIGMA_MM = 2.0, 1.5
# A landmark is in a patch if a voxel lies nearer than the first, and out of it if none lies nearer than the second.
INSIDE_MM, OUTSIDE_MM = 2.5, 7.0


def naming_loss(outputs: torch.Tensor, patches: Patches, renal_weight: float) -> torch.Tensor:
    vessel, side, zone = (functional.avg_pool2d(map[:, 0], 2) for map in (patches.vessel, patches.side, patches.zone))
    # Every slice counts alike, however wide the vessel is on it.
    weights = vessel / (vessel.sum(dim=(2, 3), keepdim=True) + 1)
    part = (side > 0.5) * (RIGHT_ILIAC - AORTA) + (side < -0.5) * (LEFT_ILIAC - AORTA)
    errors = PARTS_WEIGHT * functional.cross_entropy(outputs[:, PARTS], part, reduction="none")
    for channel, share in ((EXTERNAL, zone), (ASCENDING, -zone)) if outputs.shape[1] > ASCENDING else ():
        missed = functional.binary_cross_entropy_with_logits(outputs[:, channel], share.clamp(0, 1), reduction="none")
        errors = errors + ZONE_WEIGHT * missed
    height = outputs[:, RENAL]
    errors = errors + renal_weight * (height - height.detach().clamp(*patches.above_renal)).abs()
    return (weights * errors).sum() / (weights.sum() + 1)


def ostia_loss(outputs: torch.Tensor, patches: Patches, scenes: list[Scene]) -> torch.Tensor:
    """Cross-entropy with a Gaussian on each marked landmark. An unmarked one may have been overlooked."""
    terms = [0 * outputs.sum()]
    for n, scene in enumerate(scenes):
        places_mm, in_scan = functional.avg_pool2d(patches.places_mm[:, n], 2), patches.in_scan[n] > 0
        logits = outputs[n].masked_fill(~in_scan, -1e4)
        ostia_mm = to_tensor(scene.source.ostia_mm.astype(np.float32), outputs.device)[..., None, None, None]
        level_mm = np.nan if scene.source.course.renal_mm is None else scene.source.course.renal_mm
        far_above = (patches.above_renal[0, n] >= 1).all()
        for heat, apart_mm, sigma_mm in (
            (logits[:LEVEL], (places_mm - ostia_mm).square().sum(dim=1).sqrt(), OSTIUM_SIGMA_MM),
            (
                logits[LEVEL:].logsumexp((2, 3), keepdim=True),
                (places_mm[2:, :, :1, :1] - level_mm).abs(),
                LEVEL_SIGMA_MM,
            ),
        ):
            apart_mm = torch.where(in_scan, apart_mm, apart_mm + OUTSIDE_MM).flatten(1)
            nearest_mm = apart_mm.amin(dim=1)
            target = bell(0.5 * (apart_mm.nan_to_num() / sigma_mm) ** 2)
            here, absent = log_chances(heat.flatten(1))
            found = (target * here * in_scan.expand_as(heat).flatten(1)).sum(dim=1) / target.sum(dim=1)
            terms.append(-(found * (nearest_mm < INSIDE_MM) + absent * ((nearest_mm > OUTSIDE_MM) | far_above)).sum())
    return torch.stack(terms).sum() / (len(scenes) * (LEVEL + 1))
