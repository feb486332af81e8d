import gc
import gzip
import os
import struct

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from ct_files import assert_same, save, small_ct
from shapeseg import ShapeSegError
from shapeseg.io.itk import to_image, to_volume
from shapeseg.io.nifti import _HEADER
from shapeseg.io.scan import read_scan
from shapeseg.volume import Volume

CT = small_ct()
HU = CT.voxels.astype(np.float32)


def valued(voxels):
    return Volume(voxels, CT.ijk_to_ras)


def patched_nifti(folder, *patches, volume=CT):
    """Each patch is an offset, a struct format and its values."""
    path = save(volume, folder / "ct.nii")
    content = bytearray(path.read_bytes())
    for offset, layout, *values in patches:
        struct.pack_into(layout, content, offset, *values)
    path.write_bytes(content)
    return path


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd"])
@pytest.mark.parametrize("dtype", [np.int16, np.int32, np.float32, np.float64])
def test_every_format_gives_the_same_volume(tmp_path, suffix, dtype):
    (folder := tmp_path / "données à lire").mkdir()
    assert_same(read_scan(save(valued(CT.voxels.astype(dtype)), folder / f"ct{suffix}", compress=True)).volume, CT)


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha"])
def test_a_suffix_may_be_in_capitals(tmp_path, suffix):
    assert_same(read_scan(save(CT, tmp_path / f"ct{suffix}").rename(tmp_path / f"CT{suffix.upper()}")).volume, CT)


@given(seed=st.integers(0, 999), mirrored=st.booleans())
def test_any_grid_survives_simpleitk_and_nifti(tmp_path_factory, seed, mirrored):
    turn = np.eye(4)
    turn[:3, :3] = Rotation.random(random_state=seed).as_matrix() * (-1 if mirrored else 1)
    volume = Volume(CT.voxels, turn @ CT.ijk_to_ras)
    assert_same(to_volume(to_image(volume)), volume)
    assert_same(read_scan(save(volume, tmp_path_factory.mktemp("turned") / "ct.nii")).volume, volume)


def test_simpleitk_is_in_lps():
    point_lps = to_image(CT).TransformIndexToPhysicalPoint((3, 4, 5))
    np.testing.assert_allclose(CT.to_ras([3, 4, 5]), np.multiply(point_lps, [-1, -1, 1]))


def test_a_volume_outlives_its_image():
    volume = to_volume(to_image(CT))
    gc.collect()
    others = [sitk.Image(32, 28, 12, sitk.sitkInt16) for _ in range(20)]
    assert others
    assert_same(volume, CT)


def test_floats_are_rounded_and_never_wrap():
    voxels, expected = HU - 0.4, HU.copy()
    voxels[9, 3, 3], expected[9, 3, 3] = 1e9, 32767
    assert_same(read_scan(valued(voxels)).volume, valued(expected))


def test_nifti_is_rescaled(tmp_path):
    stored = valued((2 * (CT.voxels + 1024)).astype(np.uint16))
    assert_same(read_scan(patched_nifti(tmp_path, (112, "<2f", 0.5, -1024), volume=stored)).volume, CT)


def test_nifti_may_be_big_endian_or_have_a_fourth_axis_of_one_or_several_gzip_members(tmp_path):
    content = patched_nifti(tmp_path, (40, "<h", 4)).read_bytes()
    header = np.frombuffer(content[:352], np.uint8).copy()
    for start, end, width in [(0, 4, 4), (40, 56, 2), (68, 76, 2), (76, 120, 4), (252, 256, 2), (256, 328, 4)]:
        header[start:end] = header[start:end].reshape(-1, width)[:, ::-1].ravel()
    assert np.frombuffer(header[:348], _HEADER.newbyteorder())[0]["sizeof_hdr"] == 348
    path = tmp_path / "big.nii.gz"
    path.write_bytes(gzip.compress(header.tobytes()) + gzip.compress(CT.voxels.astype(">i2").tobytes()))
    assert_same(read_scan(path).volume, CT)


@pytest.mark.parametrize("shear_mm", [0.002, 0.8], ids=["rounded", "tilted"])
def test_a_sheared_nifti_keeps_its_shear(tmp_path, shear_mm):
    ijk_to_ras = CT.ijk_to_ras.copy()
    ijk_to_ras[1, 2] = shear_mm
    path = patched_nifti(tmp_path, (280, "<12f", *ijk_to_ras[:3].flat))
    assert_same(read_scan(path).volume, Volume(CT.voxels, ijk_to_ras))


@pytest.mark.parametrize(
    ("patch", "cause"),
    [
        ((88, "<f", 0), r"voxel spacing of 0\.75 × 0\.5 × 0 mm"),
        ((88, "<f", np.nan), "voxel spacing"),
        ((88, "<f", 1), "two different voxel spacings"),
        ((123, "B", 1), "voxel spacing of 750"),
        ((252, "<2h", 0, 0), "how the patient lies"),
        ((292, "<f", np.nan), "not a usable number"),
        ((46, "<h", 13), "cut short"),
        ((42, "<h", 31), "more voxels"),
        ((42, "<h", -5), "damaged"),
        ((42, "<3h", 9000, 9000, 9000), "too large"),
        ((42, "<3h", 1024, 1024, 3000), "cut short|memory"),
        ((40, "<5h", 4, 32, 28, 6, 2), "4D"),
        ((40, "<h", 2), "2D"),
        ((70, "<h", 128), "colours"),
        ((344, "4s", b"JUNK"), "not a NIfTI"),
    ],
)
def test_a_wrong_nifti_header_is_refused_by_name(tmp_path, patch, cause):
    with pytest.raises(ShapeSegError, match=cause):
        read_scan(patched_nifti(tmp_path, patch))


@pytest.mark.parametrize(
    ("suffix", "before", "after", "cause"),
    [
        (".nrrd", b"sizes: 32 28 12", b"sizes: 9000 9000 9000", "too large"),
        (".nrrd", b"sizes: 32 28 12", b"sizes: 1024 1024 3000", "cut short|memory"),
        (".nrrd", b"sizes: 32 28 12", b"sizes: 31 28 12", "more voxels"),
        (".nrrd", b"(0,0,2.5)", b"(0,0,0)", "spacing|damaged"),
        (".nrrd", b"space", b"#pace", "how the patient lies"),
        (".mha", b"DimSize = 32 28 12", b"DimSize = 9000 9000 9000", "too large"),
        (".mha", b"DimSize = 32 28 12", b"DimSize = 31 28 12", "more voxels"),
        (".mha", b"DimSize = 32 28 12", b"DimSize = 32 28 13", "cut short"),
        (".mha", b"0.5 2.5", b"0.5 0", "spacing"),
        (".mha", b"ElementSpacing", b"Comment", "spacing"),
    ],
)
@pytest.mark.parametrize("compress", [False, True])
def test_a_wrong_text_header_is_refused_by_name(tmp_path, suffix, before, after, cause, compress):
    path = save(CT, tmp_path / f"ct{suffix}", compress)
    assert before in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(before, after))
    with pytest.raises(ShapeSegError, match=cause):
        read_scan(path)


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (sitk.Image(30, 30, sitk.sitkInt16), "2D"),
        (sitk.Image(30, 1, 30, sitk.sitkInt16), "2D"),
        (sitk.Image([9, 9, 9, 2], sitk.sitkInt16), "4D"),
        (sitk.Image([9, 9, 9], sitk.sitkVectorUInt8, 3), "3 values per voxel"),
        (valued(np.zeros((9, 9, 9, 3))), "3 values per voxel"),
        (valued(HU.astype(np.complex64)), "real numbers"),
        (Volume(HU, np.zeros((4, 4))), "voxel spacing"),
        (HU, "path or a SimpleITK image"),
        ("absent.nii.gz", "does not exist"),
        ("absent", "does not exist"),
        (__file__, "not a 3D CT volume in NIfTI"),
    ],
    ids=lambda value: value[-20:] if isinstance(value, str) else "image",
)
def test_what_is_not_a_volume_is_refused(image, cause):
    with pytest.raises(ShapeSegError, match=cause):
        read_scan(image)


VALID = {
    "clipped": lambda hu: np.where(hu < -900, -1000, hu.clip(-125, 275)),
    "clipped without air": lambda hu: hu.clip(-160, 240),
    "padded": lambda hu: np.pad(hu, 20, constant_values=-3024),
    "padded in place of air": lambda hu: np.where(hu < -900, -2048, hu),
    "air and padding": lambda hu: np.pad(hu, [(0, 0), (30, 30), (30, 30)], constant_values=-2048),
    "cropped tightly": lambda hu: hu[tuple(slice(size // 3, -size // 4) for size in hu.shape)],
}
INVALID = {
    "offset of 1024 or 1000 was not subtracted": lambda hu: hu + 1024,
    "offset of 1024 or": lambda hu: np.pad(hu + 1024, 5, constant_values=-2000),
    "offset of 1024": lambda hu: VALID["cropped tightly"](hu) + 1000,
    "subtracted twice": lambda hu: hu - 1024,
    "normalised": lambda hu: (hu.clip(-125, 275) + 125) / 400,
    "normalised or": lambda hu: (hu - hu.mean()) / hu.std(),
    "windowed": lambda hu: ((hu.clip(-160, 240) + 160) * 255 / 400).astype(np.uint8),
    "as in an MR": lambda hu: np.abs(hu.clip(-300, 600) + 300) * 1.3 - 2,
    "blank": np.zeros_like,
    "NaN": lambda hu: hu * np.nan,
}


@pytest.fixture(scope="module", params=["made", "peer/ct_3mm.nii.gz", "imagesTs/btcv_0024_0000.nii.gz"])
def hounsfield(request):
    if request.param == "made":
        return HU
    voxels = read_scan(request.getfixturevalue("data") / "aorta" / request.param).volume.voxels
    return voxels[::2, ::2, ::2].astype(np.float32)


@pytest.mark.parametrize("change", VALID)
def test_any_ct_in_hounsfield_units_is_taken_as_it_is(hounsfield, change):
    voxels = VALID[change](hounsfield)
    np.testing.assert_array_equal(read_scan(valued(voxels)).volume.voxels, voxels)


@pytest.mark.parametrize("cause", INVALID)
def test_other_units_are_refused_by_name(hounsfield, cause):
    with pytest.raises(ShapeSegError, match=cause):
        read_scan(valued(INVALID[cause](hounsfield)))


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd"])
def test_nan_is_air_and_is_reported(tmp_path, suffix):
    voxels, expected = HU.copy(), HU.copy()
    voxels[:, 0], voxels[:, 1], expected[:, :2] = np.nan, np.inf, -1000
    scan = read_scan(save(valued(voxels), tmp_path / f"ct{suffix}"))
    assert_same(scan.volume, valued(expected))
    assert "768 voxels" in scan.warnings[0]


def test_centimetres_are_not_taken_for_millimetres(tmp_path):
    path = save(small_ct(), tmp_path / "ct.nrrd")
    path.write_bytes(path.read_bytes().replace(b"encoding", b'space units: "mm" "mm" "mm"\nencoding', 1))
    assert_same(read_scan(path).volume, small_ct())
    path.write_bytes(path.read_bytes().replace(b'"mm"', b'"cm"', 3))
    with pytest.raises(ShapeSegError, match="in 'cm'"):
        read_scan(path)


def test_a_folder_of_volumes_gets_advice(tmp_path):
    save(small_ct(), tmp_path / "ct.nii")
    with pytest.raises(ShapeSegError, match="files in it by name"):
        read_scan(tmp_path)


@pytest.mark.parametrize(
    ("name", "advice"), [("ct.nii (1).gz", r"must end in \.nii or"), ("study.ZIP", "unpack"), ("ct.tar.gz", "unpack")]
)
def test_a_packed_or_renamed_file_gets_advice_alone_or_in_its_folder(tmp_path, name, advice):
    path = save(CT, tmp_path / "ct.nii.gz").rename(tmp_path / name)
    for source in (path, tmp_path):
        with pytest.raises(ShapeSegError, match=advice):
            read_scan(source)


@pytest.mark.parametrize(("saved", "named"), [(".nii.gz", ".nii"), (".nii", ".nii.gz")])
def test_nifti_is_read_whether_or_not_its_name_says_that_it_is_packed(tmp_path, saved, named):
    assert_same(read_scan(save(CT, tmp_path / f"a{saved}").rename(tmp_path / f"b{named}")).volume, CT)


def test_a_scan_that_would_outgrow_the_memory_is_refused_from_its_header(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sysconf", {"SC_PHYS_PAGES": 2**21, "SC_PAGE_SIZE": 4096}.get, raising=False)
    with pytest.raises(ShapeSegError, match=r"needs over 9\.4 GB of memory and this computer has 8\.6"):
        read_scan(patched_nifti(tmp_path, (42, "<3h", 1024, 1024, 3000)))
