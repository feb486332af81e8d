import struct
import zlib

import numpy as np
import pytest
import SimpleITK as sitk
import skimage.data
from PIL import Image
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import ComputedRadiographyImageStorage, ExplicitVRLittleEndian

from shapeseg import ShapeSegError
from shapeseg.chest.phantom import chest_phantom
from shapeseg.chest.working_image import working_image
from shapeseg.io.radiograph import read_film
from shapeseg.io.radiograph_dicom import read_header
from shapeseg.io.radiograph_itk import film_from_image
from shapeseg.jobs.chest import open_film

# Oblong, so that swapped axes show.
DEEP = np.ascontiguousarray(chest_phantom()[0].pixels[::4, 16:496:4])
GREY = (DEEP >> 4).astype(np.uint8)


def write_dicom(path, pixels=DEEP, **tags):
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    dataset.SOPClassUID, dataset.SOPInstanceUID, dataset.Modality = ComputedRadiographyImageStorage, "2.25.7", "CR"
    dataset.set_pixel_data(pixels, "RGB" if pixels.ndim == 3 else "MONOCHROME2", 8 * pixels.itemsize)
    dataset.update(tags)
    dataset.save_as(path, enforce_file_format=True)
    return path


def with_pillow(pixels, mode=None, **options):
    return lambda path: Image.fromarray(pixels).convert(mode).save(path, **options)


def with_itk(pixels):
    return lambda path: sitk.WriteImage(sitk.GetImageFromArray(pixels, isVector=pixels.shape[-1] == 3), str(path))


WRITERS = {
    "grey.png": with_pillow(GREY),
    "deep.png": with_pillow(DEEP),
    "rgba.png": with_pillow(GREY, "RGBA"),
    "palette.png": with_pillow(GREY, "P"),
    "deep rgb.png": with_itk(np.dstack([DEEP] * 3)),
    "deep rgb.tif": with_itk(np.dstack([DEEP] * 3)),
    "tinted.png": with_pillow((GREY[..., None] * [0.7, 0.85, 1]).astype(np.uint8)),
    "big endian.tif": with_pillow(DEEP.astype(">u2")),
    "float.tif": with_pillow(DEEP.astype(np.float32) / 4095),
    "dpi.jpg": with_pillow(GREY, "RGB", quality=98, dpi=(300, 300)),
    "cmyk.jpg": with_pillow(GREY, "CMYK", quality=98),
    "really a png.jpg": with_pillow(GREY, format="PNG"),
    "röntgen": write_dicom,
    "rgb.dcm": lambda path: write_dicom(path, np.dstack([GREY] * 3)),
    "coronal.nrrd": with_itk(DEEP[:, None]),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_way_of_saving_a_film_gives_the_same_working_image(tmp_path, name):
    WRITERS[name](tmp_path / name)
    film = read_film(tmp_path / name)
    assert film.pixels.shape == DEEP.shape
    assert film.pixel_mm is None
    assert np.abs(working_image(film.pixels).values - working_image(DEEP).values).mean() < 0.006


@pytest.mark.parametrize("compression", ["raw", "tiff_lzw"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_tiffs_orientation_tag_neither_turns_nor_scrambles_it(tmp_path, orientation, compression):
    Image.fromarray(DEEP).save(tmp_path / "film.tif", tiffinfo={274: orientation}, compression=compression)
    assert np.array_equal(read_film(tmp_path / "film.tif").pixels, DEEP[::-1] if orientation == 4 else DEEP)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_tagged_tiff_is_placed_on_the_picture_that_itk_shows(tmp_path, orientation):
    Image.fromarray(GREY).save(path := tmp_path / "film.tif", tiffinfo={274: orientation}, dpi=(100, 150))
    film, shown = open_film(path), film_from_image(sitk.ReadImage(path))
    y, x = np.indices(GREY.shape).reshape(2, -1)
    shown_x, shown_y, *_ = (
        np.linalg.solve(shown.ijk_to_ras, film.ijk_to_ras @ [x, y, 0 * x, 0 * x + 1]).round().astype(int)
    )
    assert np.allclose(shown.pixels[shown_y, shown_x], film.pixels[y, x])


def test_an_odd_number_of_bytes_is_not_taken_for_damage(tmp_path):
    assert np.array_equal(read_film(write_dicom(tmp_path / "odd.dcm", GREY[1:, 1:])).pixels, GREY[1:, 1:])


def test_padding_and_burnt_in_text_leave_the_working_image_alone():
    clean, padded = working_image(DEEP), working_image(np.pad(DEEP, ((3, 40), (200, 9)), constant_values=65535))
    assert np.array_equal(padded.values, clean.values)
    assert padded.to_film(np.array([0.3, -0.5])) == pytest.approx(
        np.add(clean.to_film(np.array([0.3, -0.5])), [200, 3])
    )
    marked = DEEP.copy()
    marked[2:12, 2:20] = 65535
    assert np.corrcoef(working_image(marked).values[60:].ravel(), clean.values[60:].ravel())[0, 1] > 0.995


@pytest.mark.parametrize(
    ("tags", "pixel_mm", "words"),
    [
        ({"PixelSpacing": [3, 3.2]}, (3.2, 3), "magnified"),
        ({"ImagerPixelSpacing": [3, 3]}, (3, 3), "Imager"),
        ({"ImagerPixelSpacing": [3, 3], "PixelSpacing": [2.8, 2.8]}, (2.8, 2.8), "calibrated to the patient"),
        ({"PixelSpacing": [1.3, 1.3], "PatientAge": "051Y"}, None, "166 mm across"),
        ({"PixelSpacing": [1.3, 1.3], "PatientAge": "003M"}, (1.3, 1.3), "magnified"),
        ({"PixelSpacing": [0, 0]}, None, ""),
        ({"PixelSpacing": [1, 1], "PatientAge": "003M"}, None, ""),
    ],
)
def test_the_pixel_size_comes_from_the_header_if_it_can_be_true(tmp_path, tags, pixel_mm, words):
    path = write_dicom(tmp_path / "film.dcm", ViewPosition="AP", **tags)
    for found in (read_header(path, DEEP.shape), read_film(path), read_film(sitk.ReadImage(str(path)))):
        assert (found.pixel_mm, found.view) == (pixel_mm, "AP")
        assert words in (found.pixel_mm_source or "")


def test_a_real_file_without_a_preamble_reads_like_its_twin(data):
    bare, whole = (read_film(data / f"chest/dicom/chest_fuji_mono1{end}.dcm") for end in ("_no_preamble", ""))
    assert np.array_equal(bare.pixels, whole.pixels)


def huge_png(side):
    def write(path):
        header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0)
        chunk = struct.pack(">I", 13) + header + struct.pack(">I", zlib.crc32(header))
        path.write_bytes(b"\x89PNG\r\n\x1a\n" + chunk + b"\0\0\0\x10IDAT")

    return write


REFUSALS = {
    "blank.png": (with_pillow(np.full((99, 99), 7, np.uint8)), "blank"),
    "tiny.png": (with_pillow(GREY[:20]), "64 or more"),
    "nan.tif": (with_pillow(np.where(DEEP > 2000, np.nan, DEEP).astype(np.float32)), "not numbers"),
    "stack.tif": (with_itk(np.stack([DEEP] * 5)), "volume of 5 slices"),
    "ct.nii.gz": (with_itk(np.stack([DEEP] * 5)), "volume of 5 slices"),
    "ct.dcm": (lambda path: write_dicom(path, Modality="CT"), "a CT image"),
    "cine.dcm": (lambda path: write_dicom(path, NumberOfFrames=40), "volume of 40"),
    "huge.dcm": (lambda path: write_dicom(path, Rows=60_000, Columns=60_000), "limit"),
    "short.dcm": (lambda path: write_dicom(path, Rows=500), "cut short"),
    "large.png": (huge_png(12_500), "limit"),
    "huge.png": (huge_png(100_000), "limit"),
    "colours.png": (with_pillow(skimage.data.colorwheel()), "colour"),
    "notes.png": (lambda path: path.write_text("no picture"), "not a PNG"),
    "folder": (lambda path: path.mkdir(), "folder"),
    "missing.png": (lambda path: None, "does not exist"),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_what_is_no_radiograph_is_refused_with_its_cause(tmp_path, name):
    write, cause = REFUSALS[name]
    write(tmp_path / name)
    with pytest.raises(ShapeSegError, match=cause):
        read_film(tmp_path / name)


@pytest.mark.parametrize("name", ["deep.png", "dpi.jpg", "float.tif", "röntgen", "rgb.dcm", "deep rgb.png"])
def test_damaged_files_give_a_sentence_and_cut_ones_are_never_read(tmp_path, name):
    path, rng = tmp_path / name, np.random.default_rng(0)
    WRITERS[name](path)
    whole = path.read_bytes()
    for length in rng.integers(0, len(whole) - 64, 15):
        path.write_bytes(whole[:length])
        with pytest.raises(ShapeSegError):
            read_film(path)
    for _ in range(25):
        damaged = np.frombuffer(whole, np.uint8).copy()
        damaged[rng.integers(0, 500, 4)] = rng.integers(0, 256, 4)
        path.write_bytes(damaged.tobytes())
        try:
            outcome = read_film(path).pixels.ndim
        except ShapeSegError as error:
            outcome = str(error)
        assert outcome == 2 or (outcome.endswith(".") and "\n" not in outcome)
