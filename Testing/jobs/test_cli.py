import os
import resource
import signal
import struct
import subprocess
import sys
from functools import partial

import numpy as np
import pytest

from ct_files import ct_slices, save, small_ct, write_dicom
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
    # A shell's background jobs ignore SIGINT, and so would this child.
    heeding = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=heeding) as process, scan.open("wb"):
        process.send_signal(stop)
        assert (process.communicate()[1], process.returncode) == ("shapeseg: Cancelled.\n", 1)
    assert not (tmp_path / "out").exists()


def test_a_pattern_is_expanded_where_the_shell_left_it(shapeseg, tmp_path):
    (folder := tmp_path / "site [1]").mkdir()
    for name in ("a.nii", "b.nii", "c.txt"):
        (folder / name).touch()
    assert "2 of 2 inputs failed" in shapeseg("aorta", folder / "*.nii", "-o", tmp_path / "out").err
    assert "*.mha' does not exist" in shapeseg("aorta", folder / "*.mha", "-o", tmp_path / "out").err


@pytest.mark.parametrize("job", ["aorta", "chest"])
def test_the_limits_hold_under_a_memory_cap(tmp_path, job):
    source = write_dicom(tmp_path / "dicom", ct_slices(small_ct(), Rows=60_000, Columns=60_000, Modality="CR")) / "IM0"
    if job == "aorta":
        content = bytearray((source := save(small_ct(), tmp_path / "ct.nii")).read_bytes())
        struct.pack_into("<3h", content, 42, 2000, 2000, 2000)
        source.write_bytes(content)
    cap = partial(resource.setrlimit, resource.RLIMIT_DATA, (10**9, 10**9))
    command = [sys.executable, "-m", "shapeseg", job, source, "-o", tmp_path / "out"]
    run = subprocess.run(
        command, capture_output=True, text=True, preexec_fn=cap, env=os.environ | {"OMP_NUM_THREADS": "1"}
    )
    assert (run.returncode, "the limit is" in run.stderr) == (1, True), run.stderr


def test_a_cohort_goes_on_when_nobody_reads_its_output(tmp_path):
    command = [sys.executable, "-m", "shapeseg", "chest", "a.png", "b.png", "-o", tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        process.stdout.close()
        assert "2 of 2 inputs failed" in process.stderr.read()
