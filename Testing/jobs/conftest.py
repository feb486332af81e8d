import json
from types import SimpleNamespace

import pytest

from analytic_aorta import Aorta
from ct_files import ct_around, save
from shapeseg.cli import main


@pytest.fixture
def shapeseg(capfd):
    """Runs the command. A failure must be one line on stderr, and a success none."""

    def run(*words):
        status = main([str(word) for word in words])
        out, err = capfd.readouterr()
        assert len(err.splitlines()) == status, err
        assert "unexpectedly" not in err
        return SimpleNamespace(status=status, out=out, err=err)

    return run


@pytest.fixture(scope="session")
def drawn(tmp_path_factory):
    """An aneurysm of known size: its scan, its mask, and their results with a confirmed renal point."""
    folder, aorta = tmp_path_factory.mktemp("drawn"), Aorta(tilt_deg=10)
    labels = aorta.mask((1.0, 1.0, 2.0))
    scan, mask = save(ct_around(labels), folder / "<script>ct.nii.gz"), save(labels, folder / "mask.nrrd")
    renal = ",".join(f"{value:.1f}" for value in aorta.at(aorta.renal_s) - [2, 0, 0])
    options = ["--mask", str(mask), "--renal", renal]
    assert renal.startswith("-")
    assert main(["aorta", str(scan), *options, "-o", str(folder / "results")]) == 0
    record = json.loads((folder / "results/measurements.json").read_text())
    return SimpleNamespace(
        aorta=aorta, labels=labels, scan=scan, mask=mask, options=options, results=folder / "results", record=record
    )
