import shutil
import sys

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from pydicom import uid

from ct_files import assert_same, compress, ct_slices, enhanced, small_ct, write_dicom
from shapeseg import ShapeSegError
from shapeseg.io.itk import to_volume
from shapeseg.io.scan import read_scan
from shapeseg.volume import Volume

CT = small_ct()
makes_links = pytest.mark.skipif(sys.platform == "win32", reason="making a link needs a privilege on Windows")


def read(folder, slices, **options):
    return read_scan(write_dicom(folder, slices), **options)


def moved(volume, along_k):
    ijk_to_ras = volume.ijk_to_ras.copy()
    ijk_to_ras[:, 3] += along_k * ijk_to_ras[:, 2]
    return Volume(volume.voxels, ijk_to_ras)


def test_a_real_feet_first_series_reads_as_in_itk(data):
    folder = data / "aorta/dicom/noncontrast_abdomen"
    by_itk = to_volume(sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder))))
    scan = read_scan(folder)
    assert_same(scan.volume, Volume(np.where(by_itk.voxels == -2000, -1000, by_itk.voxels), by_itk.ijk_to_ras))
    assert not scan.warnings


def test_a_real_tilted_uneven_series_keeps_its_length_and_its_tilt(data):
    scan = read_scan(data / "aorta/dicom/tilted_uneven_head")
    ends_ras = scan.volume.to_ras([[0, 0, 0], [0, 0, len(scan.volume.voxels) - 1]])
    np.testing.assert_allclose(ends_ras, [[125, 123.54, 52.256], [125, 123.54, 76.596]], atol=1e-3)
    assert "unevenly spaced" in scan.warnings[0]


def test_strays_and_copies_in_nested_folders_with_accents_are_ignored(tmp_path):
    study = tmp_path / "étude n° 1"
    series = write_dicom(study / "série 2", ct_slices(CT))
    shutil.copytree(series, study / "série 2 - Copy")
    write_dicom(study, ct_slices(moved(CT, 50), series=1, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"]))
    write_dicom(study, ct_slices(CT, series=3, Modality="PT"))
    write_dicom(study, ct_slices(CT, series=200)[:1] * 2)
    write_dicom(series, ct_slices(CT, ImageOrientationPatient=[1, 0, 0, 0, 0, -1])[:1])
    for name, content in {"README.txt": b"Viewer", "._IM1": b"\0\5\x16\7" * 99, "empty": b""}.items():
        (series / name).write_bytes(content)
    scan = read_scan(study)
    assert_same(scan.volume, CT)
    assert not scan.warnings


def test_several_volumes_are_listed_and_chosen_by_number_or_uid(tmp_path):
    other = ct_slices(small_ct(seed=1), series=11, SeriesDescription="Arterial")
    with pytest.raises(ShapeSegError, match=r"2 CT volumes.*--series: 2 \(12 slices 2.5 mm apart\); 11 \(Arterial, "):
        read(tmp_path, ct_slices(CT) + other)
    assert_same(read_scan(tmp_path, series="2").volume, CT)
    assert_same(read_scan(tmp_path, series=other[0].SeriesInstanceUID).volume, small_ct(seed=1))
    with pytest.raises(ShapeSegError, match="no CT volume '7'"):
        read_scan(tmp_path, series="7")


MARKS = {
    "acquisition number": lambda phase, k: {"AcquisitionNumber": phase + 1},
    "acquisition numbers in blocks": lambda phase, k: {"AcquisitionNumber": 3 * phase + k // 4},
    "temporal position": lambda phase, k: {"TemporalPositionIdentifier": phase + 1},
    "time of the phase": lambda phase, k: {"AcquisitionTime": f"10{phase}000"},
    "time of each slice": lambda phase, k: {"AcquisitionTime": f"10{phase}0{k:02}"},
    "instance number": lambda phase, k: {"InstanceNumber": 100 * phase + k},
}


@pytest.mark.parametrize("mark", MARKS)
@pytest.mark.parametrize("shift", [0, 1 / 3, 2], ids=["repeated", "interleaved", "overlapping"])
def test_phases_in_one_series_are_separate_volumes(tmp_path, mark, shift):
    phases = [moved(small_ct(seed=phase), phase * shift) for phase in range(3)]
    for phase, volume in enumerate(phases):
        for k, dataset in enumerate(slices := ct_slices(volume)):
            dataset.update({"InstanceNumber": 3 * k + phase, **MARKS[mark](phase, k)})
        write_dicom(tmp_path, slices)
    with pytest.raises(ShapeSegError, match=r"3 CT volumes.* 2\.1 .* 2\.2 .* 2\.3 "):
        read_scan(tmp_path, series="2")
    for phase, volume in enumerate(phases):
        assert_same(read_scan(tmp_path, series=f"2.{phase + 1}").volume, volume)


def test_phases_numbered_position_by_position_are_separate_volumes(tmp_path):
    for phase in range(2):
        for k, dataset in enumerate(slices := ct_slices(small_ct(seed=phase))):
            dataset.InstanceNumber = 2 * k + phase
        write_dicom(tmp_path, slices)
    assert_same(read_scan(tmp_path, series="2.2").volume, small_ct(seed=1))


@given(numbers=st.permutations(range(12)), block=st.integers(1, 6), down=st.booleans())
def test_one_pass_stays_whole_however_it_is_numbered(tmp_path_factory, numbers, block, down):
    slices = ct_slices(CT, SOPInstanceUID="1.2.3")
    for k, dataset in enumerate(slices[:: -1 if down else 1]):
        dataset.InstanceNumber, dataset.AcquisitionNumber = numbers[k], k // block
    scan = read(tmp_path_factory.mktemp("numbered"), slices)
    assert_same(scan.volume, CT)
    assert not scan.warnings


def test_blocks_that_share_their_end_slice_are_one_volume(tmp_path):
    slices = ct_slices(CT, AcquisitionNumber=1)[:7] + ct_slices(CT, AcquisitionNumber=2)[6:]
    assert_same(read(tmp_path, slices).volume, CT)


@pytest.mark.parametrize(
    "kept", [[0, 1, 2, 3, 5, 6, 7, 8, 9, 10, 11], [0, 1, 2, 3, 4, 5, 7, 9, 11], [0, 1, 2, 6, 7, 11]]
)
def test_missing_slices_are_interpolated_in_their_true_place(tmp_path, kept):
    scan = read(tmp_path, [ct_slices(CT)[k] for k in kept])
    assert_same(scan.volume, CT)
    assert "interpolation" in scan.warnings[0]


def test_a_long_gap_is_refused(tmp_path):
    with pytest.raises(ShapeSegError, match=r"missing slices: there is a gap of 15 mm where the others are 2\.5"):
        read(tmp_path, ct_slices(CT)[:4] + ct_slices(CT)[9:])


def test_positions_rounded_to_a_tenth_are_still_even(tmp_path):
    slices = ct_slices(small_ct(41))
    for k, dataset in enumerate(slices):
        dataset.ImagePositionPatient[2] = round(0.625 * k, 1)
    scan = read(tmp_path, slices)
    assert scan.volume.spacing_mm[2] == pytest.approx(0.625)
    assert not scan.warnings


LIES = {
    "feet first": np.diag([-1, 1, -1, 1]),
    "prone": np.diag([-1, -1, 1, 1]),
    "coronal": np.eye(4)[[0, 2, 1, 3]],
}


@pytest.mark.parametrize("lie", LIES)
def test_the_patient_may_lie_any_way(tmp_path, lie):
    volume = Volume(CT.voxels, LIES[lie] @ CT.ijk_to_ras)
    assert_same(read(tmp_path, ct_slices(volume)).volume, volume)


def test_a_tilted_gantry_moves_no_voxel(tmp_path):
    ijk_to_ras = CT.ijk_to_ras.copy()
    ijk_to_ras[1:3, 1] = -0.5 * np.cos(0.4), 0.5 * np.sin(0.4)
    assert_same(read(tmp_path, ct_slices(Volume(CT.voxels, ijk_to_ras))).volume, Volume(CT.voxels, ijk_to_ras))


@pytest.mark.parametrize("codec", ["JPEG", "JPEG2000", uid.RLELossless, uid.JPEGLSLossless])
@pytest.mark.parametrize(("intercept", "signed"), [(-1024, 0), (0, 1)])
def test_compressed_slices_read_as_plain_ones(tmp_path, codec, intercept, signed):
    slices = ct_slices(CT, intercept=intercept, PixelRepresentation=signed)
    assert_same(read(tmp_path, [compress(dataset, codec) for dataset in slices]).volume, CT)


@pytest.mark.parametrize("codec", [None, uid.RLELossless, uid.JPEGLSLossless])
def test_an_enhanced_file_has_a_rescale_for_each_frame(tmp_path, codec):
    dataset = enhanced([ct_slices(CT, intercept=-1024 - k)[k] for k in reversed(range(12))])
    write_dicom(tmp_path, [compress(dataset, codec) if codec else dataset])
    assert_same(read_scan(tmp_path / "IM0").volume, CT)


def test_an_enhanced_file_may_hold_two_phases(tmp_path):
    phases = [ct_slices(small_ct(seed=phase), TemporalPositionIndex=phase + 1) for phase in range(2)]
    assert_same(read(tmp_path, [enhanced(phases[1] + phases[0])], series="2.2").volume, small_ct(seed=1))


def test_old_files_have_no_preamble_and_spare_bits(tmp_path):
    for k, dataset in enumerate(ct_slices(CT, intercept=0, BitsStored=12, HighBit=11)):
        dataset.PixelData = (CT.voxels[k] & 0x0FFF | 0x4000).tobytes()
        del dataset.file_meta
        dataset.save_as(tmp_path / str(k), implicit_vr=True, little_endian=True)
    assert_same(read_scan(tmp_path).volume, CT)


@pytest.mark.parametrize(("signed", "padding"), [(1, 63536), (0, 63536), (0, 4095)])
def test_padding_is_air(tmp_path, signed, padding):
    padded, expected = CT.voxels.astype(int), CT.voxels.copy()
    padded[:, :2], expected[:, :2] = padding - 1024, -1000
    slices = ct_slices(Volume(padded, CT.ijk_to_ras), PixelRepresentation=signed)
    for dataset in slices:
        dataset.add_new("PixelPaddingValue", "US", padding)
    assert_same(read(tmp_path, slices).volume, Volume(expected, CT.ijk_to_ras))


@pytest.mark.parametrize(
    ("tags", "cause"),
    [
        ({"Modality": "MR"}, "not a CT: its DICOM modality is MR"),
        ({"RescaleIntercept": None}, "offset of 1024"),
        ({"PixelSpacing": None}, "lacks its position or pixel spacing"),
        ({"PixelSpacing": [0, 0]}, "voxel spacing|single 2D"),
        ({"Rows": 30}, "cut short or damaged"),
        ({"Rows": 60000, "Columns": 60000}, "too large"),
    ],
)
def test_a_refusal_names_its_cause(tmp_path, tags, cause):
    with pytest.raises(ShapeSegError, match=cause):
        read(tmp_path, ct_slices(CT, **tags))


def test_one_slice_and_an_empty_folder_are_refused(tmp_path):
    with pytest.raises(ShapeSegError, match="no DICOM"):
        read_scan(tmp_path)
    with pytest.raises(ShapeSegError, match=r"single 2D slice.*give the folder"):
        read_scan(write_dicom(tmp_path, ct_slices(CT)) / "IM3")


def test_slices_shifted_sideways_are_refused(tmp_path):
    slices = ct_slices(CT)
    for dataset in slices[6:]:
        dataset.ImagePositionPatient[0] += 8
    with pytest.raises(ShapeSegError, match="shifted sideways"):
        read(tmp_path, slices)


@pytest.mark.parametrize("tag", ["InstanceNumber", "AcquisitionTime"])
def test_a_counter_or_clock_that_wraps_round_does_not_split_a_volume(tmp_path, tag):
    slices = ct_slices(CT)
    for k, dataset in enumerate(slices):
        setattr(dataset, tag, f"{(k + 6) % 12 + 10}")
    assert_same(read(tmp_path, slices).volume, CT)


def test_end_slices_that_lost_their_header_are_not_dropped_silently(tmp_path):
    slices = ct_slices(CT)
    del slices[0].Rows, slices[-1].ImagePositionPatient, slices[-1].ImageOrientationPatient
    scan = read(tmp_path, slices)
    assert_same(scan.volume, CT.crop(np.s_[1:-1, :, :]))
    assert "2 damaged" in scan.warnings[0]


@makes_links
def test_linked_folders_are_followed_once_and_never_upwards(tmp_path):
    study, slices = tmp_path / "study", ct_slices(CT)
    write_dicom(tmp_path / "another patient", ct_slices(small_ct(seed=1), series=3))
    write_dicom(study, slices[:5])
    links = {"rest": write_dicom(tmp_path / "store", slices[5:]), "itself": study, "up": tmp_path}
    for name, target in links.items():
        (study / name).symlink_to(target)
    scan = read_scan(study)
    assert_same(scan.volume, CT)
    assert not scan.warnings


@makes_links
def test_a_broken_link_to_an_end_slice_is_reported(tmp_path):
    (write_dicom(tmp_path, ct_slices(CT)[1:]) / "first").symlink_to("gone")
    assert "1 damaged" in read_scan(tmp_path).warnings[0]


def test_a_series_uid_for_each_slice_still_gives_each_patients_series(tmp_path):
    def anonymised(volume, **tags):
        slices = ct_slices(volume, **tags)
        for dataset in slices:
            dataset.SeriesInstanceUID, dataset.StudyInstanceUID = uid.generate_uid(), uid.generate_uid()
        return slices

    scan = read(tmp_path, anonymised(CT))
    assert_same(scan.volume, CT)
    assert not scan.warnings
    with pytest.raises(ShapeSegError, match="3 CT volumes"):
        read(tmp_path, anonymised(small_ct(seed=1), series=3) + anonymised(moved(CT, 12), PatientID="another"))
    assert_same(read_scan(tmp_path, series="3").volume, small_ct(seed=1))


def test_a_disc_whose_names_are_shown_in_lower_case_is_read_from_its_index(tmp_path):
    write_dicom(tmp_path / "images", ct_slices(CT))
    (tmp_path / "dicomdir").write_bytes(bytes(128) + b"DICM")
    assert_same(read_scan(tmp_path / "dicomdir").volume, CT)


def test_deflated_files_read_as_plain_ones(tmp_path):
    for dataset in (slices := ct_slices(CT)):
        dataset.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    assert_same(read(tmp_path, slices).volume, CT)


def test_a_compression_without_a_decoder_is_not_called_damage(tmp_path):
    for dataset in (slices := ct_slices(CT)):
        compress(dataset, uid.RLELossless).file_meta.TransferSyntaxUID = uid.MPEG2MPML
    with pytest.raises(ShapeSegError, match=r"can't be decoded \(MPEG2.*export it uncompressed"):
        read(tmp_path, slices)
