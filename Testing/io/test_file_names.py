"""Any name that the system allows: for a file, for its folder, and for the user's temporary folder."""

import locale
import os
import sys
import tempfile

import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image

from ct_files import assert_same, compress, ct_slices, save, small_ct, write_dicom
from shapeseg import ShapeSegError
from shapeseg.chest.film import Pose
from shapeseg.chest.phantom import chest_phantom
from shapeseg.io.aorta_training import export_scan
from shapeseg.io.chest_training import export_film
from shapeseg.io.itk import write_image
from shapeseg.io.scan import read_scan
from shapeseg.io.spreadsheet import row_finder
from shapeseg.jobs.chest import open_film
from shapeseg.model_file import read_tensors, shipped_model, write_tensors
from shapeseg.volume import Volume
from shapeseg_training.chest.examples import labelled_examples

CT = small_ct()
FIRST_LOCALE = locale.setlocale(locale.LC_CTYPE)
DEEP = np.ascontiguousarray(chest_phantom()[0].pixels[::4, ::4])
NAMES = {"accent": "Müller", "chinese": "测试"} | (
    {"latin1": os.fsdecode(b"caf\xe9")} if sys.platform == "linux" else {}
)


@pytest.fixture(params=NAMES)
def name(request):
    return NAMES[request.param]


@pytest.fixture
def folder(tmp_path, name):
    (tmp_path / name).mkdir()
    return tmp_path / name


@pytest.fixture
def as_user(tmp_path, name, monkeypatch):
    """Runs a function as someone whose temporary folder has the name too. That folder must be left empty."""
    (temporary := tmp_path / "users" / name).mkdir(parents=True)

    def run(function, *arguments):
        with monkeypatch.context() as patch:
            patch.setattr(tempfile, "tempdir", str(temporary))
            result = function(*arguments)
        assert not any(temporary.iterdir())
        return result

    return run


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".mha"])
def test_a_volume_is_read(tmp_path, folder, name, as_user, suffix):
    path = save(CT, tmp_path / f"ct{suffix}").rename(folder / f"{name}{suffix}")
    assert_same(as_user(read_scan, path).volume, CT)


def detached(tmp_path, header, data_file, stored_name, skip=0):
    """With bytes to skip, ITK itself reads the voxels."""
    text = save(CT, tmp_path / f"ct{header.suffix}").read_bytes()
    key, field = (b"data file:", b"byte skip: 4\n") if header.suffix == ".nhdr" else (b"ElementD", b"HeaderSize = 4\n")
    header.write_bytes(text.replace(b"ct.raw", stored_name).replace(key, field * bool(skip) + key))
    data_file.write_bytes(bytes(skip) + (tmp_path / "ct.raw").read_bytes())
    return header


@pytest.mark.parametrize("skip", [0, 4])
@pytest.mark.parametrize("suffix", [".nhdr", ".mhd"])
def test_a_header_finds_its_voxels(tmp_path, folder, name, as_user, suffix, skip):
    header = detached(tmp_path, folder / f"{name}{suffix}", folder / f"{name}.raw", os.fsencode(f"{name}.raw"), skip)
    assert_same(as_user(read_scan, header).volume, CT)


def test_older_programs_name_files_in_the_computers_code_page(tmp_path, monkeypatch):
    monkeypatch.setattr(locale, "getencoding", lambda: "cp1252")
    header = detached(tmp_path, tmp_path / "Müller.mhd", tmp_path / "Müller.raw", b"M\xfcller.raw")
    assert_same(read_scan(header).volume, CT)
    (tmp_path / "scans.csv").write_bytes(b"scan;patient\r\nM\xfcller;A\r\nM\xf6ller;B\r\n")
    assert row_finder(tmp_path / "scans.csv", "scan")("Müller")["patient"] == "A"


def test_a_relative_path_is_read(tmp_path, folder, monkeypatch):
    save(CT, tmp_path / "ct.mha").rename(folder / "ct.mha")
    monkeypatch.chdir(folder)
    assert_same(read_scan("ct.mha").volume, CT)


def test_a_damaged_or_absent_file_is_still_named_as_such(folder, name, as_user):
    (folder / f"{name}.mha").write_text("NDims = 3\n")
    for path, cause in ((folder / f"{name}.mha", "damaged"), (folder / f"{name}.nrrd", "does not exist")):
        with pytest.raises(ShapeSegError, match=f"{name}.*{cause}"):
            as_user(read_scan, path)


def test_compressed_dicom_is_read(folder, as_user):
    write_dicom(folder, [compress(dataset, "JPEG") for dataset in ct_slices(CT, PixelRepresentation=0)])
    assert_same(as_user(read_scan, folder).volume, CT)


@pytest.mark.parametrize("suffix", [".jpg", ".tif"])
def test_a_picture_keeps_the_spacing_that_slicer_gives_it(folder, name, as_user, suffix):
    Image.fromarray((DEEP >> 4).astype(np.uint8)).save(path := folder / f"{name}{suffix}", dpi=(254, 127))
    assert as_user(open_film, path).ijk_to_ras.diagonal() == pytest.approx([-0.1, -0.2, 1, 1])


@pytest.mark.parametrize("suffix", [".png", ".nrrd"])
def test_a_film_that_only_itk_decodes_is_written_and_read(folder, name, as_user, suffix):
    image = sitk.GetImageFromArray(np.dstack([DEEP] * 3), isVector=True)
    as_user(write_image, folder / f"{name}{suffix}", image)
    assert as_user(open_film, folder / f"{name}{suffix}").pixels == pytest.approx(DEEP, abs=0.01)


def test_a_scan_is_exported_for_training(folder, as_user):
    labels = Volume((CT.voxels > 0).astype(np.uint8), CT.ijk_to_ras)
    assert_same(read_scan(as_user(export_scan, folder, CT, labels)).volume, CT)


def test_films_are_exported_and_read_for_training(folder, name, as_user):
    for seed in range(2):
        path = export_film(folder, *chest_phantom(seed), Pose())
    for file in list(folder.rglob(f"{path.stem}.*")):
        file.rename(file.with_stem(name))
    training, validation = as_user(labelled_examples, folder, 0.5)
    assert [example.known.all() for example in training + validation] == [True, True]


def test_a_model_is_written_and_read(folder, name):
    tensors = dict([read_tensors(shipped_model("chest"))[0].popitem()])
    write_tensors(folder / name, tensors, {"kind": name})
    found, header = read_tensors(folder / name)
    assert (found.keys(), header) == (tensors.keys(), {"kind": name})


def test_the_locale_is_left_as_it_was(tmp_path):
    read_scan(save(CT, tmp_path / "ct.nrrd"))
    assert locale.setlocale(locale.LC_CTYPE) == FIRST_LOCALE
