"""The peers' networks, rebuilt from their published shapes. Random weights cost the same time as trained ones."""

import math

import numpy as np
import torch
from dynamic_network_architectures.architectures.unet import PlainConvUNet

from benchmarks.timing import cold_and_warm
from shapeseg.aorta.labels import AORTA
from shapeseg.io.scan import read_volume

TILE_STEP, CROP_MARGIN_MM = 0.8, 20
# Voxel size, tile side, features per stage and classes: the model that finds the aorta, then the one that draws it.
TOTAL_SEGMENTATOR = ((6.0, 64, (32, 64, 128, 256, 320), 118), (1.5, 128, (32, 64, 128, 256, 320, 320), 19))
NNUNET_FEATURES, NNUNET_SIDE, NNUNET_CLASSES = (32, 64, 128, 256, 512, 512, 512), 256, 4
NNUNET_PASSES = 2 * 4


def aorta(mask_path):
    """The seconds of `TotalSegmentator --roi_subset aorta`'s passes on the scan that has this mask."""
    mask = read_volume(mask_path)
    scan_mm = mask.voxels.shape[::-1] * mask.spacing_mm
    aorta_mm = (np.ptp(np.nonzero(mask.voxels == AORTA), axis=1)[::-1] + 1) * mask.spacing_mm
    extents_mm = scan_mm, np.minimum(scan_mm, aorta_mm + 2 * CROP_MARGIN_MM)
    total = 0.0
    for extent_mm, (voxel_mm, side, features, classes) in zip(extents_mm, TOTAL_SEGMENTATOR, strict=True):
        tiles = math.prod(math.ceil(max(0, n - side) / (side * TILE_STEP)) + 1 for n in np.round(extent_mm / voxel_mm))
        total += tiles * _pass_seconds(3, side, features, classes, repeats=1)
    return total


def chest():
    """The seconds of nnU-Net's plan for 256² pixels: two networks, each on four mirrored copies."""
    return NNUNET_PASSES * _pass_seconds(2, NNUNET_SIDE, NNUNET_FEATURES, NNUNET_CLASSES, repeats=NNUNET_PASSES)


@torch.inference_mode()
def _pass_seconds(dimensions, side, features, classes, repeats):
    stages = len(features)
    network = PlainConvUNet(
        1, stages, features, getattr(torch.nn, f"Conv{dimensions}d"), 3, [1] + [2] * (stages - 1), 2, classes, 2,
        conv_bias=True, norm_op=getattr(torch.nn, f"InstanceNorm{dimensions}d"), norm_op_kwargs={"affine": True},
        nonlin=torch.nn.LeakyReLU, nonlin_kwargs={"inplace": True},
    ).eval()  # fmt: skip
    tile = torch.randn(1, 1, *[side] * dimensions)
    return min(cold_and_warm(lambda: network(tile), repeats))
