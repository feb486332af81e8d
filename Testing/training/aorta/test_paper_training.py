import csv
import json
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
import torch
from hypothesis import given
from hypothesis import strategies as st

from shapeseg import segment_aorta
from shapeseg.volume import Volume
from shapeseg_training.aorta.dataset import Case, read_cases, standardise, write_cache
from shapeseg_training.aorta.folder import read_folder
from shapeseg_training.aorta.paper.regions import cut_region, draw_batch, ellipses_only
from shapeseg_training.aorta.paper.reproduction import ROWS, deal_folds
from shapeseg_training.aorta.paper.scales import SCALES
from shapeseg_training.aorta.paper.task import PaperTask
from shapeseg_training.aorta.pseudo_labels import ON_OUTLINE
from shapeseg_training.cli import main
from shapeseg_training.metrics import dice

CPU = torch.device("cpu")
SCANS = ("hcc_007_nc", "hcc_009_nc", "tcga_342605_nc")


@pytest.fixture(scope="module")
def cases(data):
    return [
        standardise(entry) for entry in read_folder(data / "aorta", "Tr", lambda entry: entry) if entry.name in SCANS
    ]


@pytest.fixture(scope="module")
def cache(cases, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cache")
    write_cache(cases, folder)
    return str(folder)


@pytest.mark.parametrize("row", ROWS)
def test_the_loss_of_every_row_falls(cases, row):
    torch.manual_seed(0)
    task = PaperTask(cases[:2], cases[2:], ROWS[row], "small", CPU)
    optimizer = torch.optim.Adam(task.network.parameters(), 0.003)
    batch, losses = task.batch(np.random.default_rng(0))[:, :4], []
    for _ in range(6):
        optimizer.zero_grad()
        (loss := task.loss(batch)).backward()
        optimizer.step()
        losses.append(loss.item())
    assert losses[-1] < 0.97 * losses[0]
    assert all(parameter.grad is not None for parameter in task.network.parameters())


@pytest.mark.parametrize("backbone", ["unet", "vnet"])
def test_the_papers_augmentation_moves_image_and_labels_together(cases, backbone):
    scale = SCALES["paper"]
    lit = replace(cases[0], scan=Volume((cases[0].labels > 0) * np.int16(400) - 125, cases[0].scan.ijk_to_ras))
    window = scale.design(backbone, "ma").window
    image, vessel, pseudo = draw_batch([cut_region(lit, scale, 1.0, CPU)], window, True, np.random.default_rng(0))
    assert image.shape[2:] == window
    assert image.numel() == 16 * 256 * 256
    assert dice(image > (image.min() + image.max()) / 2, vessel > 0.5) > 0.98
    assert dice(pseudo > ON_OUTLINE, vessel > 0.5) > 0.95


def test_a_trained_network_outlines_another_patient_in_the_product(data, cache, tmp_path):
    options = ["--network=unet", "--scale=small", "--steps=120", "--validations=1", "--validation=hcc_009"]
    assert main(["aorta", "--data", cache, "-o", str(tmp_path), *options]) == 0
    found = segment_aorta(data / "aorta/imagesTr/hcc_009_nc_0000.nii.gz", model=tmp_path / "model.safetensors")
    true = sitk.ReadImage(data / "aorta/labelsTr/hcc_009_nc.nii.gz")
    assert dice(sitk.GetArrayFromImage(found.mask) == 1, sitk.GetArrayFromImage(true) == 1) > 0.7
    assert any("research network" in warning for warning in found.warnings)


def test_ellipses_keep_nothing_else_of_a_mask(cases):
    case = cases[2]
    labels = np.zeros_like(case.labels)
    labels[:, 100:120, 100:130] = 1
    sparse = ellipses_only(replace(case, labels=labels), 5)
    assert len(sparse.labels) == len(sparse.scan.voxels) == 5
    assert not sparse.labels[:, 100, 100].any()
    assert sparse.labels[:, 110, 100:130].all()


def test_marks_on_single_thin_slices_are_enough_for_ellipses(data, tmp_path):
    for kind, ending in (("images", "_0000.nii.gz"), ("labels", ".nii.gz")):
        image = sitk.ReadImage(data / "aorta" / f"{kind}Tr" / f"hcc_009_nc{ending}")
        image.SetSpacing((1, 1, 0.5))
        if kind == "labels":
            image[:, :, :3], image[:, :, 4:9], image[:, :, 10:] = 0, 0, 0
        (tmp_path / f"{kind}Tr").mkdir()
        sitk.WriteImage(image, tmp_path / f"{kind}Tr" / f"thin{ending}")
    (case,) = read_cases(tmp_path, keep_slices=True)
    assert np.array_equal(ellipses_only(case, 5).scan.voxels, case.scan.voxels[[3, 9]])


@given(
    patients=st.lists(st.integers(0, 30), min_size=3, max_size=40).filter(lambda p: len(set(p)) > 2),
    seed=st.integers(0, 99),
)
def test_every_scan_is_tested_once_and_no_patient_is_on_two_sides(patients, seed):
    one = np.ones((1, 1, 1), np.uint8)
    cases = [Case(str(n), str(p), Volume(one * (n % 3) * 100, np.eye(4)), one, None) for n, p in enumerate(patients)]
    folds = deal_folds(cases, seed)
    assert sorted(case.name for _, _, test in folds for case in test) == sorted(case.name for case in cases)
    for fold in folds:
        groups = [{case.patient for case in part} for part in fold]
        assert all(groups)
        assert sum(map(len, groups)) == len(set(patients))


def test_reproduce_writes_its_table_and_trains_nothing_twice(cache, tmp_path, capsys):
    command = ["reproduce", "aorta", "--data", cache, "-o", str(tmp_path), "--scale=small", "--steps=1", "--rows"]
    assert main([*command, "unet-plain"]) == 0
    written = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.safetensors")}
    assert main([*command, "unet-plain", "unet-ma"]) == 0
    assert len(written) == 6
    assert written == {path: path.stat().st_mtime_ns for path in written}
    plain, attended = csv.DictReader((tmp_path / "table.csv").read_text().splitlines())
    scans = [scan for path in tmp_path.glob("unet-ma/*/test.json") for scan in json.loads(path.read_text()).values()]
    assert (attended["Network"], attended["repeats"]) == ("U-Net + MA", "3")
    assert float(attended["hd_mm"]) == pytest.approx(np.mean([scan["hd_mm"] for scan in scans]), rel=1e-4)
    assert float(attended["gain"]) == pytest.approx(float(attended["dice"]) - float(plain["dice"]), abs=1e-3)
    assert (tmp_path / "convergence.png").exists()
    assert main([*command, "unet-plain", "--steps=2"]) == 1
    assert "other steps" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--network=vnet", "--ellipses=5"], "2D network"),
        (["--supervision=ds"], "need --network"),
        (["--network=unet", "--from=model.safetensors"], "don't go with --network"),
    ],
)
def test_options_that_would_be_ignored_are_refused(tmp_path, capsys, options, cause):
    assert main(["aorta", "--data", str(tmp_path), "-o", str(tmp_path / "run"), *options]) == 1
    assert cause in capsys.readouterr().err
