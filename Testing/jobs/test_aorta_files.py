"""`shapeseg aorta` on a given mask, where every number and coordinate is known."""

import json
import resource
import shutil
import subprocess
import sys
from dataclasses import replace

import highdicom
import numpy as np
import pytest
import SimpleITK as sitk
from vtkmodules.vtkFiltersCore import vtkFeatureEdges, vtkMassProperties
from vtkmodules.vtkIOGeometry import vtkSTLReader

from ct_files import PATIENT_ID, assert_same, ct_around, ct_slices, enhanced, save, write_dicom
from shapeseg import ShapeSegError, measure_aorta
from shapeseg.io.itk import to_image, to_volume
from shapeseg.jobs.aorta import AortaResult
from shapeseg.volume import Volume
from sick_shapes import forked, limb

FILES = {"aorta.seg.nrrd", "aorta.stl", "centerline.mrk.json", "measurements.json", "report.html"}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_the_measurements_are_flat_and_right(drawn):
    record = drawn.record
    assert set(contents(drawn.results)) == FILES
    for key in ("max_diameter_mm", "neck_diameter_mm", "neck_length_mm", "infrarenal_angle_deg", "sac_volume_ml"):
        assert record[key] == pytest.approx(drawn.aorta.truth[key], abs=2, rel=0.02)
    assert {key for key, value in record.items() if isinstance(value, list | dict)} == {"warnings", "not_measured"}
    assert {key for key, value in record.items() if value is None} == set(record["not_measured"])
    assert (record["format_version"], record["renal_confirmed"]) == (1, True)


def test_the_api_gives_what_the_command_gives(drawn):
    measured = measure_aorta(to_image(drawn.labels), scan=drawn.scan, renal_ras=json.loads(f"[{drawn.options[3]}]"))
    assert measured.items() <= drawn.record.items()
    assert measure_aorta(drawn.mask).max_diameter_mm == drawn.record["max_diameter_mm"]
    assert "neck_length_mm" in measure_aorta(drawn.mask)["not_measured"]


def test_the_segmentation_is_on_the_scans_grid(drawn):
    scan, written = sitk.ReadImage(str(drawn.scan)), sitk.ReadImage(str(drawn.results / "aorta.seg.nrrd"))
    for part in ("GetSize", "GetSpacing", "GetOrigin", "GetDirection"):
        assert getattr(written, part)() == getattr(scan, part)()
    np.testing.assert_array_equal(sitk.GetArrayFromImage(written), drawn.labels.voxels)
    assert "SCT^15825003^Aorta" in written.GetMetaData("Segment0_Tags")


def test_the_surface_is_watertight_and_in_lps(drawn):
    reader, edges, mass = vtkSTLReader(), vtkFeatureEdges(), vtkMassProperties()
    reader.SetFileName(str(drawn.results / "aorta.stl"))
    edges.FeatureEdgesOff()
    for step in (edges, mass):
        step.SetInputConnection(reader.GetOutputPort())
        step.Update()
    assert edges.GetOutput().GetNumberOfLines() == 0
    inside_lps = drawn.labels.to_ras(np.argwhere(drawn.labels.voxels)[:, ::-1]) * [-1, -1, 1]
    assert mass.GetVolume() == pytest.approx(len(inside_lps) * drawn.labels.voxel_mm3, rel=0.03)
    bounds = np.column_stack([inside_lps.min(axis=0), inside_lps.max(axis=0)]).ravel()
    np.testing.assert_allclose(reader.GetOutput().GetBounds(), bounds, atol=2)


def test_the_centerline_is_in_lps(drawn):
    curves = json.loads((drawn.results / "centerline.mrk.json").read_text())["markups"]
    assert [curve["type"] for curve in curves] == ["Curve"] * 3
    points_ras = np.array([point["position"] for point in curves[0]["controlPoints"]]) * [-1, -1, 1]
    assert np.linalg.norm(points_ras[:, None] - drawn.aorta.centerline, axis=2).min(axis=1).mean() < 1


def test_markup_in_a_file_name_stays_text(drawn):
    report = (drawn.results / "report.html").read_text()
    assert "&lt;script&gt;ct" in report
    assert "<script" not in report


def test_a_mask_is_measured_on_a_scan_that_is_no_ct(drawn, shapeseg, tmp_path):
    run = shapeseg("aorta", drawn.mask, "--mask", drawn.results / "aorta.seg.nrrd", "-o", tmp_path)
    assert f"Maximum diameter: {drawn.record['max_diameter_mm']} mm" in run.out
    assert run.out.count("Only the mask was used") == 1


def test_the_segmenters_doubt_stands_beside_every_value(drawn):
    measured = measure_aorta(AortaResult(drawn.labels, warnings=("Unsure.",)))
    assert all("Unsure." in row.note for row in measured.sheet.rows if row.value is not None)
    assert (measured.max_diameter_mm_note, measured.warnings) == ("Unsure.", ["Unsure."])


@pytest.mark.parametrize("point", ["1,2,3", [1, 2], [1, 2, np.nan], {}])
def test_a_renal_point_that_is_not_three_numbers_is_refused(drawn, point):
    with pytest.raises(ShapeSegError, match="three numbers"):
        measure_aorta(drawn.labels, renal_ras=point)


def test_a_mask_corrected_in_place_is_not_overwritten(drawn, shapeseg, tmp_path):
    mask = shutil.copy(drawn.mask, tmp_path / "aorta.seg.nrrd")
    assert shapeseg("aorta", drawn.scan, "--mask", mask, *drawn.options[2:], "-o", tmp_path).status == 0
    assert contents(tmp_path) == contents(drawn.results) | {"aorta.seg.nrrd": drawn.mask.read_bytes()}


def test_a_mask_over_fat_is_doubted(drawn):
    scan = ct_around(drawn.labels)
    shifted = Volume(np.roll(scan.voxels, 25, axis=2), scan.ijk_to_ras)
    assert "another scan" in measure_aorta(drawn.labels, scan=shifted).warnings[0]


def test_a_renal_point_outside_the_aorta_is_refused(drawn, shapeseg, tmp_path):
    run = shapeseg("aorta", drawn.scan, "--mask", drawn.mask, "--renal=90,0,-45", "-o", tmp_path / "out")
    assert "outside the aorta" in run.err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("limit_bytes", [3000, 300_000])
def test_a_full_disk_leaves_earlier_results_whole(drawn, tmp_path, limit_bytes):
    folder = shutil.copytree(drawn.results, tmp_path / "results")
    run = subprocess.run(
        [sys.executable, "-B", "-m", "shapeseg", "aorta", drawn.scan, *drawn.options, "-o", folder],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit_bytes, limit_bytes)),
        capture_output=True,
        text=True,
    )
    assert (run.returncode, run.stderr.count("\n")) == (1, 1)
    assert "can't be written" in run.stderr
    assert contents(folder) == contents(drawn.results)


def test_the_external_iliacs_are_in_every_file(shapeseg, tmp_path):
    labels = forked(limb(1, common_mm=35, length_mm=60), limb(-1, common_mm=35, length_mm=60), (1, 1, 3))
    scan, mask = write_dicom(tmp_path / "scan", ct_slices(ct_around(labels))), save(labels, tmp_path / "mask.nrrd")
    out = tmp_path / "out"
    assert shapeseg("aorta", scan, "--mask", mask, "-o", out).status == 0
    written = sitk.ReadImage(str(out / "aorta.seg.nrrd"))
    np.testing.assert_array_equal(sitk.GetArrayFromImage(written), labels.voxels)
    assert "SCT^113269004^External iliac artery~SCT^7771000^Left" in written.GetMetaData("Segment4_Tags")
    segment = highdicom.seg.segread(out / "aorta.seg.dcm").SegmentSequence[3]
    assert (segment.SegmentLabel, segment.segmented_property_type.value) == ("Right external iliac artery", "113269004")
    assert len(json.loads((out / "centerline.mrk.json").read_text())["markups"]) == 5
    reader = vtkSTLReader(file_name=str(out / "aorta.stl"))
    reader.Update()
    assert reader.GetOutput().GetBounds()[4] == pytest.approx(-55, abs=3)


@pytest.mark.parametrize("multi_frame", [False, True])
def test_dicom_gives_a_dicom_seg_and_no_other_file_names_the_patient(drawn, shapeseg, tmp_path, multi_frame):
    slices = ct_slices(ct_around(drawn.labels))[::-1]
    scan = write_dicom(tmp_path / "scan", [enhanced(slices)] if multi_frame else slices)
    assert "Warning" not in shapeseg("aorta", scan, *drawn.options, "-o", tmp_path / "out").out
    files = contents(tmp_path / "out")
    assert {name for name, content in files.items() if PATIENT_ID.encode() in content} == {"aorta.seg.dcm"}

    segmentation = highdicom.seg.segread(tmp_path / "out/aorta.seg.dcm")
    stored = segmentation.get_volume(combine_segments=True)
    ijk_to_ras = np.diag([-1, -1, 1, 1]) @ stored.affine[:, [2, 1, 0, 3]]
    drawn_k = np.flatnonzero(drawn.labels.voxels.any(axis=(1, 2)))
    assert_same(Volume(stored.array, ijk_to_ras), drawn.labels.crop(np.s_[drawn_k[0] : drawn_k[-1] + 1, :, :]))
    assert segmentation.SegmentSequence[2].SegmentLabel == "Left common iliac artery"
    assert segmentation.PatientName == "Müller^Zoë"

    shapeseg("aorta", drawn.scan, *drawn.options, "-o", tmp_path / "out")
    assert set(contents(tmp_path / "out")) == FILES


def test_a_highdicom_that_does_not_load_costs_only_its_file(drawn, shapeseg, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "shapeseg.io.dicom_seg", None)
    scan = write_dicom(tmp_path / "scan", ct_slices(ct_around(drawn.labels)))
    assert "needs highdicom" in shapeseg("aorta", scan, *drawn.options, "-o", tmp_path / "out").out
    assert set(contents(tmp_path / "out")) == FILES


def test_a_tilted_gantry_with_a_missing_slice_gives_the_true_diameter(drawn, shapeseg, tmp_path):
    fine = to_image(drawn.aorta.mask())
    ijk_to_ras = drawn.labels.ijk_to_ras.copy()
    ijk_to_ras[1:3, 1] = np.cos(0.35), np.sin(0.35)
    ijk_to_ras[2, 3] -= 30
    grid = to_image(Volume(np.zeros(np.add(drawn.labels.voxels.shape, [20, 8, 0]), np.uint8), ijk_to_ras))
    labels = to_volume(sitk.Resample(fine, grid, interpolator=sitk.sitkNearestNeighbor))
    slices = ct_slices(ct_around(labels))
    scan = write_dicom(tmp_path / "scan", slices[:50] + slices[51:])
    shapeseg("aorta", scan, "--mask", save(to_volume(fine), tmp_path / "m.mha"), *drawn.options[2:], "-o", tmp_path)
    record = json.loads((tmp_path / "measurements.json").read_text())
    assert record["max_diameter_mm"] == pytest.approx(drawn.aorta.sac_mm, abs=1)
    assert ["interpolation" in warning for warning in record["warnings"]] == [True]
    for key in ("max_diameter_mm", "neck_length_mm", "bifurcation_diameter_mm", "calcium_volume_mm3"):
        assert record["warnings"][0] in record[f"{key}_note"]
    assert "interpolation" in shapeseg("compare", tmp_path, drawn.results).out.split("Volume change")[1].split("\n")[0]
    np.testing.assert_allclose(
        to_volume(sitk.ReadImage(str(tmp_path / "aorta.seg.nrrd"))).ijk_to_ras, ijk_to_ras, atol=1e-3
    )


def test_growth_takes_its_dates_from_dicom_and_checks_the_patient(drawn, shapeseg, tmp_path):
    visits = {"first": (55, "20240101", "A"), "second": (61, "20250101", "A"), "other": (61, "20250101", "B")}
    for name, (sac_mm, day, patient) in visits.items():
        labels = replace(drawn.aorta, sac_mm=sac_mm).mask((1.5, 1.5, 3.0))
        scan = write_dicom(tmp_path / "scans" / name, ct_slices(ct_around(labels), StudyDate=day, PatientID=patient))
        mask = save(labels, tmp_path / "mask.nrrd")
        shapeseg("aorta", scan, "--mask", mask, *drawn.options[2:], "-o", tmp_path / name)
    first, second, other = (tmp_path / name for name in visits)

    def growth(*words):
        assert shapeseg("compare", *words, "-o", tmp_path).status == 0
        return json.loads((tmp_path / "growth.json").read_text())

    assert growth(first, second)["diameter_growth_mm_per_year"] == pytest.approx(6, abs=0.7)
    assert growth(first, other, "--same-patient", "--days", 730)["diameter_growth_mm_per_year"] == pytest.approx(
        3, abs=0.4
    )
    assert "diameter_growth_mm_per_year" in growth(drawn.results, second)["not_measured"]
    assert "different patient IDs" in shapeseg("compare", first, other).err
    assert "earlier one first" in shapeseg("compare", second, first).err
    (second / "measurements.json").write_text("[]")
    assert "damaged" in shapeseg("compare", first, second).err
