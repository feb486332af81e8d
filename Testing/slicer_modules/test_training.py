"""From a corrected outline to a model of one's own, without leaving Slicer."""

import json
import sys

import numpy as np
import pytest
import slicer

from shapeseg.errors import ShapeSegError
from shapeseg.io.aorta_training import export_scan
from shapeseg.io.scan import read_volume
from shapeseg.volume import Volume
from shapeseg_slicer.nodes import points_of, volume_node
from shapeseg_slicer.patients import SECRET_SETTING, pseudonym_of
from shapeseg_slicer.training import Training
from shapeseg_training.aorta.folder import read_folder
from shapeseg_training.start import start
from slicer_harness import app
from slicer_harness.scenes import erase_the_top, file_under, open_panel, press, rigid_transform


def test_corrected_scans_are_added_and_train_a_model_that_the_module_then_runs(data, user, tmp_path):
    panel, user.path = open_panel("AortaMA"), tmp_path / "für Training"
    scan, labels = (
        read_volume(data / "aorta" / name).crop((slice(12), slice(None), slice(None)))
        for name in ("imagesTr/hcc_009_nc_0000.nii.gz", "labelsTr/hcc_009_nc.nii.gz")
    )
    export_scan(user.path, Volume(scan.voxels + 20, scan.ijk_to_ras), labels, patient="earlier")
    volume = volume_node(scan, "Doe^Jane")
    volume.SetAndObserveTransformNodeID(rigid_transform([0, 0, 4], [0, 0, 100]).GetID())
    file_under(volume, "MRN-4711")
    result = panel.logic.run(volume)
    press(panel, panel.export)
    assert [entry.renal_z_mm for entry in read_folder(user.path, "Tr", lambda entry: entry)] == [None, None]
    erase_the_top(result.node("segmentation"))
    assert not panel.export.enabled
    press(panel, panel.measure_again)
    result.place("renal", result.sheet.vessels.aorta.points_ras[5])
    press(panel, panel.export)

    _, corrected = sorted(read_folder(user.path, "Tr", lambda entry: entry), key=lambda entry: entry.patient)
    assert corrected.renal_z_mm == pytest.approx(points_of(result.node("renal"))[0, 2], abs=0.06)
    assert corrected.patient == pseudonym_of(volume)
    scan, labels = corrected.read()
    np.testing.assert_array_equal(scan.voxels, slicer.util.arrayFromVolume(volume))
    np.testing.assert_array_equal(labels.voxels, result.inputs().labels.voxels)
    np.testing.assert_allclose(labels.ijk_to_ras, result.inputs().labels.ijk_to_ras, atol=1e-6)
    for path in filter(lambda path: path.is_file(), user.path.rglob("*")):
        assert not any(word in path.name.encode() + path.read_bytes() for word in (b"Doe^Jane", b"MRN-"))

    training = panel.logic.train(user.path, tmp_path / "run", "--steps", 1)
    assert training.running
    assert training.window.visible
    training.wait()
    assert training.window.value == 100
    assert "model.safetensors" in training.window.labelText
    assert json.loads((tmp_path / "run/settings.json").read_text())["start"] == "aorta.safetensors"
    assert (tmp_path / "run/overlays.png").is_file()

    panel.model.currentPath = str(tmp_path / "run/model.safetensors")
    assert "own model" in panel.advanced.text
    press(panel, panel.run)
    assert panel.error.text == ""
    assert panel.logic.current is not result
    assert panel.logic.current.sheet.vessels.aorta.length_mm > 30


def test_the_stop_button_ends_the_child_process(tmp_path):
    training = Training("aorta", "--data", tmp_path, "-o", tmp_path / "run")
    training.window.close()
    with pytest.raises(ShapeSegError, match=r"^Training was stopped"):
        training.wait()


def test_a_pseudonym_is_one_patients_and_cannot_be_made_without_the_secret():
    nodes = [app.scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode") for _ in range(4)]
    for node, patient_id in zip(nodes, "AAB", strict=False):
        file_under(node, patient_id)
    first, again, other, unknown = map(pseudonym_of, nodes)
    assert first == again != other
    assert unknown == ""
    slicer.app.userSettings().remove(SECRET_SETTING)
    assert pseudonym_of(nodes[0]) != first


def test_a_folder_name_reaches_the_command_whole_and_a_refusal_is_not_taken_for_a_kill(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ShapeSegError, match="Müller 测试") as refusal:
        Training("aorta", "--data", "Müller 测试", "-o", "run").wait()
    assert "memory" not in str(refusal.value)


def test_a_killed_run_gets_the_hint_about_memory(tmp_path, monkeypatch):
    (tmp_path / "torch.py").write_text("import os\nos.kill(os.getpid(), 9)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(ShapeSegError, match="run out of memory"):
        Training("aorta", "--data", tmp_path, "-o", tmp_path / "run").wait()


def test_slicers_interpreter_is_told_to_install_through_its_launcher(tmp_path, monkeypatch, capsys):
    (tmp_path / "PythonSlicer").touch(0o755)
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python-real"))
    monkeypatch.delitem(sys.modules, "shapeseg_training.cli", raising=False)
    monkeypatch.setitem(sys.modules, "torch", None)
    assert start(["aorta", "--help"]) == 1
    assert f'"{tmp_path / "PythonSlicer"}" -m pip install torch' in capsys.readouterr().err
