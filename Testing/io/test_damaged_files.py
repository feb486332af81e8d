"""Seeded damage to every format. A damaged file is refused, or read as the clean one, or read with a warning."""

import numpy as np
import pytest

from ct_files import assert_same, small_ct
from damage import CHECKSUMMED, FORMATS, clean, cut, scribbled
from shapeseg import ShapeSegError
from shapeseg.io.scan import read_scan

CT = small_ct()


def damaged_readings(folder, form, damage, count):
    source, victim = clean(folder, form)
    content = victim.read_bytes()
    for seed in range(count):
        victim.write_bytes(damage(bytearray(content), np.random.default_rng(seed)))
        try:
            yield read_scan(source)
        except ShapeSegError as error:
            yield str(error)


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
