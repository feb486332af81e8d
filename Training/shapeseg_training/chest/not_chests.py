"""Make pictures for `--not-chests`: `python -m shapeseg_training.chest.not_chests CT_FOLDER OUTPUT_FOLDER`.

Each CT gives simulated lateral radiographs, frontal ones of the abdomen, and slices. The photographs are
scikit-image's.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import skimage.data
from PIL import Image
from scipy import ndimage

from shapeseg.io.scan import read_volume
from shapeseg.volume import Volume

SIZE = 256
LUNG_HU = -500
PHOTOGRAPHS = "brick camera cat cell clock coins grass gravel hubble_deep_field moon page retina rocket text"


def ct_pictures(scan: Volume) -> Iterator[np.ndarray]:
    hu = scan.upright().voxels[::-1, ::-2, ::-2].astype(np.float32)
    body = np.stack([ndimage.binary_fill_holes(layer > LUNG_HU) for layer in hu])
    aerated = ((hu < -110) & body).sum(axis=(1, 2)) / body.sum(axis=(1, 2)).clip(1)
    lungs = ((hu < LUNG_HU) & body).sum(axis=(1, 2)) / body.sum(axis=(1, 2)).clip(1)
    # Scans clipped to a soft-tissue window have lungs at its floor.
    if lungs.max() < 0.01:
        hu, lungs = np.where(body & (hu <= -124) & (aerated > 0.2)[:, None, None], -800, hu), aerated
    for bone_weight in (1, 5):
        attenuation = (hu + 1000).clip(0) + bone_weight * (hu - 130).clip(0)
        yield attenuation.sum(axis=2)
        below_lungs = np.flatnonzero(np.append(1, lungs) > 0.1)[-1]
        if below_lungs < len(hu) / 2:
            yield attenuation[below_lungs:].sum(axis=1)
        if below_lungs * scan.upright().spacing_mm[2] > 130:
            # Lateral chests are the likeliest mistake, so there are more of them, with the patient a little turned.
            chest = attenuation[: below_lungs * 5 // 4]
            for degrees in (-15, -7, 0, 7, 15):
                yield ndimage.rotate(chest, degrees, axes=(1, 2), reshape=False, order=0).sum(axis=2)
    yield hu[lungs.argmax()].clip(-1000, 400)
    yield hu[len(hu) * 3 // 4].clip(-160, 240)


def save(picture: np.ndarray, path: Path) -> None:
    grey = (picture - picture.min()) * (255 / np.ptp(picture))
    Image.fromarray(grey.astype(np.uint8)).resize((SIZE, SIZE), Image.Resampling.BICUBIC).save(path, quality=90)


if __name__ == "__main__":
    scans, output = map(Path, sys.argv[1:])
    output.mkdir(parents=True, exist_ok=True)
    for number, path in enumerate(sorted(scans.iterdir())):
        for index, picture in enumerate(ct_pictures(read_volume(path))):
            save(picture, output / f"ct_{number}_{index}.jpg")
    for name in PHOTOGRAPHS.split():
        save(np.atleast_3d(getattr(skimage.data, name)()).mean(axis=2), output / f"{name}.jpg")
