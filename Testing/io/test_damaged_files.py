"""Seeded damage to every format. A damaged file is refused, or read as the clean one, or read with a warning."""

import numpy as np
import pytest

from ct_files import assert_same, compress, ct_slices, save, small_ct, write_dicom
from shapeseg import ShapeSegError
from shapeseg.io.scan import read_scan

CT = small_ct()
FORMATS = [".nii", ".nii.gz", ".nrrd", "packed.nrrd", ".mha", "packed.mha", "dicom", "JPEG", "JPEG2000"]
CHECKSUMMED = (".nii.gz", "packed.nrrd", "packed.mha")


def clean(folder, form):
    """What to read, and a file in it to damage."""
    if "." in form:
        return (save(CT, folder / f"ct{form}", compress=form in CHECKSUMMED),) * 2
    slices = ct_slices(CT, PixelRepresentation=0)
    write_dicom(folder, slices[:5] + slices[6:])
    write_dicom(folder, [slices[5] if form == "dicom" else compress(slices[5], form)])
    return folder, folder / "IM11"


def damaged_readings(folder, form, damage, count):
    source, victim = clean(folder, form)
    content = victim.read_bytes()
    for seed in range(count):
        victim.write_bytes(damage(bytearray(content), np.random.default_rng(seed)))
        try:
            yield read_scan(source)
        except ShapeSegError as error:
            yield str(error)


def cut(content, rng):
    return content[: rng.integers(len(content) - 1)]


def scribbled(low, high):
    def damage(content, rng):
        for place in rng.integers(low, high or len(content), 3):
            content[place] ^= rng.integers(1, 256)
        return content

    return damage


@pytest.mark.parametrize("form", FORMATS)
def test_a_file_cut_short_is_never_taken_for_a_whole_one(tmp_path, form):
    for reading in damaged_readings(tmp_path, form, cut, 12):
        if not isinstance(reading, str):
            assert "." not in form
            assert_same(reading.volume, CT)
            assert "interpolation" in reading.warnings[0]


@pytest.mark.parametrize("form", CHECKSUMMED)
def test_a_changed_byte_fails_the_checksum(tmp_path, form):
    assert all("damaged" in reading for reading in damaged_readings(tmp_path, form, scribbled(450, None), 12))


@pytest.mark.parametrize("form", FORMATS[:7])
def test_a_scribbled_header_gives_one_sentence_or_the_same_voxels(tmp_path, form):
    for reading in damaged_readings(tmp_path, form, scribbled(0, 900 if form == "dicom" else 290), 12):
        if isinstance(reading, str):
            assert reading.endswith(".")
        else:
            assert reading.volume.voxels.shape == CT.voxels.shape
            assert np.corrcoef(reading.volume.voxels.ravel(), CT.voxels.ravel())[0, 1] > 0.999
