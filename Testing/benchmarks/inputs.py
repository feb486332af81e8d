"""The benchmark's inputs. The phantoms have seeds and a sac on which nothing was tuned."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk
from PIL import Image

from ct_files import ct_slices, save, write_dicom
from shapeseg.aorta.phantom import aneurysm_phantom
from shapeseg.chest.film import Pose
from shapeseg.chest.phantom import chest_phantom
from shapeseg.io.chest_training import export_film
from shapeseg.io.itk import to_image, to_volume
from shapeseg.io.radiograph import read_film
from shapeseg.io.scan import read_scan
from shapeseg.volume import Volume

SEED, SAC_MM = 71, 63.0
LARGE_SLICES, LARGE_FILM_PX = 600, 3072
NOISE = 10
"""Added after enlarging, so that the files compress no better than real ones."""


def aorta(folder, source):
    """A small and a large scan, by their sizes."""
    small = _scan(source)
    scans = {"small": small, "large": _enlarged(small, LARGE_SLICES)}
    return {_size(scan.voxels): str(save(scan, Path(folder, f"{name}.nii.gz"))) for name, scan in scans.items()}


def chest(folder, source):
    """A small and a large film in 16 bits, by their sizes."""
    pixels = (read_film(source) if source else chest_phantom(SEED)[0]).pixels.astype(np.float32)
    small = (pixels - pixels.min()) * (4000 / np.ptp(pixels))
    large = np.asarray(Image.fromarray(small).resize((LARGE_FILM_PX,) * 2, Image.Resampling.BILINEAR))
    large = large + np.random.default_rng(SEED).uniform(0, NOISE, large.shape)
    films = {Path(folder, "small.png"): small, Path(folder, "large.tif"): large}
    for path, film in films.items():
        Image.fromarray(film.astype(np.uint16)).save(path)
    return {_size(film): str(path) for path, film in films.items()}


def long_scan(folder, source, form, slices):
    scan = _enlarged(_scan(source), int(slices))
    if form == "DICOM":
        return str(write_dicom(Path(folder, "dicom"), ct_slices(scan)))
    return str(save(scan, Path(folder, f"scan{form}")))


def training_data(folder):
    """A labelled folder for each task."""
    for kind in ("imagesTr", "labelsTr"):
        Path(folder, "aorta", kind).mkdir(parents=True)
    for seed in range(2):
        phantom = aneurysm_phantom(30, seed)
        save(phantom.scan, Path(folder, f"aorta/imagesTr/{seed}_0000.nii"))
        save(phantom.labels, Path(folder, f"aorta/labelsTr/{seed}.nii"))
    for seed in range(6):
        export_film(Path(folder, "chest"), *chest_phantom(seed), Pose())


def _scan(source):
    return read_scan(source).volume if source else aneurysm_phantom(SAC_MM, SEED).scan


def _enlarged(scan, slices):
    """The same patient on 512 × 512 × `slices` voxels."""
    image, size = to_image(scan), (512, 512, slices)
    spacing_mm = np.multiply(image.GetSize(), image.GetSpacing()) / size
    geometry = {"outputOrigin": image.GetOrigin(), "outputDirection": image.GetDirection()}
    large = sitk.Resample(image, size, outputSpacing=spacing_mm, useNearestNeighborExtrapolator=True, **geometry)
    noise = np.random.default_rng(SEED).normal(0, NOISE, size[:2]).astype(np.int16)
    return Volume(sitk.GetArrayViewFromImage(large) + noise, to_volume(large).ijk_to_ras)


def _size(values):
    return " × ".join(map(str, values.shape[::-1]))
