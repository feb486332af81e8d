"""What the networks read from the scan, kept true while the user moves the CT and corrects the outline."""

import zlib
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from shapeseg.aorta.labels import Anatomy
from shapeseg.volume import Volume

Reading = dict[str, Any]
"""Plain JSON: the `anatomy`, the grid on which it was read, and a checksum of the outline under each doubt."""


def reading_of(anatomy: Anatomy, labels: Volume) -> Reading:
    return {
        "anatomy": asdict(anatomy),
        "now": asdict(anatomy),
        "shape": list(labels.voxels.shape),
        "ijk_to_ras": labels.ijk_to_ras.tolist(),
        "label_sums": [_label_sum(labels, label) for label in anatomy.unsure_labels],
        "place_sums": [_place_sum(labels, ball) for ball in anatomy.unsure_places_ras],
    }


def updated(reading: Reading, labels: Volume) -> Reading:
    """With `now`, the anatomy that is in force."""
    if reading["shape"] != list(labels.voxels.shape):
        # Cropping or resampling the CT moves nothing and corrects nothing, but spoils the checksums.
        return reading_of(Anatomy(**reading["now"]), labels)
    return {**reading, "now": asdict(_anatomy_now(reading, labels))}


def _anatomy_now(reading: Reading, labels: Volume) -> Anatomy:
    """Where the CT is now, and without the doubts about what the user has since redrawn."""
    anatomy, unmoved = Anatomy(**reading["anatomy"]), Volume(labels.voxels, np.array(reading["ijk_to_ras"]))
    label_sums = zip(anatomy.unsure_labels, reading["label_sums"], strict=True)
    place_sums = zip(anatomy.unsure_places_ras, reading["place_sums"], strict=True)
    anatomy = replace(
        anatomy,
        unsure_labels=[label for label, drawn in label_sums if _label_sum(unmoved, label) == drawn],
        unsure_places_ras=[ball for ball, drawn in place_sums if _place_sum(unmoved, ball) == drawn],
    )
    return anatomy if np.allclose(labels.ijk_to_ras, unmoved.ijk_to_ras) else _moved(anatomy, unmoved, labels)


def _moved(anatomy: Anatomy, before: Volume, after: Volume) -> Anatomy:
    def move(point_ras: list[float]) -> list[float]:
        return after.to_ras(before.to_ijk(point_ras)).tolist()

    middle_ras, top_mm = before.to_ras(np.argwhere(before.voxels).mean(axis=0)[::-1]), anatomy.abdomen_top_s_mm
    return replace(
        anatomy,
        ostia_ras={name: move(point_ras) for name, point_ras in anatomy.ostia_ras.items()},
        root_ras=anatomy.root_ras and move(anatomy.root_ras),
        abdomen_top_s_mm=None if top_mm is None else move([*middle_ras[:2], top_mm])[2],
        unsure_places_ras=[[*move(ball[:3]), ball[3]] for ball in anatomy.unsure_places_ras],
    )


def _label_sum(labels: Volume, label: int) -> int:
    return zlib.crc32(np.packbits(labels.voxels == label).data)


def _place_sum(labels: Volume, ball: list[float]) -> int:
    *center_ras, radius_mm = ball
    center_ijk, reach = labels.to_ijk(center_ras), radius_mm / labels.spacing_mm + 1
    low, high = np.maximum([center_ijk - reach, center_ijk + reach + 1], 0).astype(int)
    box = labels.crop(tuple(map(slice, low[::-1], high[::-1])))
    drawn_kji = np.argwhere(box.voxels)
    inside_kji = drawn_kji[np.linalg.norm(box.to_ras(drawn_kji[:, ::-1]) - center_ras, axis=1) <= radius_mm]
    return zlib.crc32(np.c_[inside_kji, box.voxels[*inside_kji.T]].astype("<i4").tobytes())
