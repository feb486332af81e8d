import os
import signal
import subprocess
import sys

import numpy as np
import pytest

from ct_files import save, small_ct
from shapeseg.cli import main
from shapeseg.volume import Volume


def test_help_imports_nothing_heavy():
    run = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "shapeseg", "--help"], capture_output=True, text=True
    )
    assert run.returncode == 0
    assert "{demo,aorta,chest,compare}" in run.stdout
    imported = {line.split("|")[-1].strip() for line in run.stderr.splitlines()}
    assert "shapeseg.cli" in imported
    assert not imported & {"torch", "numpy", "SimpleITK", "vtkmodules", "pydicom"}


@pytest.mark.parametrize(
    "words",
    [
        "",
        "aorta ct.nii",
        "aorta ct.nii -o out --renal 1,2",
        "aorta ct.nii -o out --renal 1,5,2,5,3,5",
        "aorta ct.nii -o out --renal 1,2,nan",
        "aorta ct.nii -o out --renal",
        "aorta a.nii b.nii -o out --mask m.nii",
        "chest film.png -o out --mask m.nii",
        "compare a b --days -3",
    ],
)
def test_wrong_usage_is_status_2(words):
    with pytest.raises(SystemExit, match=r"^2$"):
        main(words.split())


def test_a_refusal_is_one_line_and_no_files(shapeseg, tmp_path):
    ct = small_ct()
    (damaged := tmp_path / "two\nlines.mha").write_text("NDims = 3\n")
    causes = {
        damaged: "damaged",
        tmp_path / "absent.nii": "does not exist",
        save(Volume(ct.voxels + 1024, ct.ijk_to_ras), tmp_path / "stored.nii"): "offset of 1024",
        save(ct.crop(np.s_[:1, :, :]), tmp_path / "slice.nrrd"): "2D",
    }
    for path, cause in causes.items():
        assert cause in shapeseg("aorta", path, "-o", tmp_path / "out").err
    assert "not a PNG" in shapeseg("chest", __file__, "-o", tmp_path / "out").err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("option", "cause"), [(["--model", __file__], "not a ShapeSeg model"), (["--device", "x"], "'x'")]
)
def test_a_wrong_model_or_device_is_named(shapeseg, drawn, tmp_path, option, cause):
    assert cause in shapeseg("aorta", drawn.scan, *option, "-o", tmp_path).err


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_cancelling_is_one_line(tmp_path, stop):
    os.mkfifo(scan := tmp_path / "slow.nii")
    command = [sys.executable, "-m", "shapeseg", "aorta", scan, "--mask", scan, "-o", tmp_path / "out"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process, scan.open("wb"):
        process.send_signal(stop)
        assert (process.communicate()[1], process.returncode) == ("shapeseg: Cancelled.\n", 1)
    assert not (tmp_path / "out").exists()
