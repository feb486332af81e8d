"""A few steps of each training, on real data and the installed wheel. `newest.sh` and `windows.sh` run these."""

import csv
import math
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from safetensors.torch import save

from shapeseg import fit_chest
from shapeseg.aorta.model import AortaModel
from shapeseg.chest.backbone import CutResNet

TRAIN = Path(__file__).resolve().parents[2] / "Training/train.py"
NAME = "Zoë 图"


def train(task, data, run, *options):
    words = [task, "--data", data, "-o", run, "--steps=3", "--validations=1", *options]
    return subprocess.run([sys.executable, TRAIN, *words], capture_output=True, text=True, errors="replace")


def model_of(done, run):
    assert done.returncode == 0, done.stdout + done.stderr
    *_, last = csv.DictReader((run / "log.csv").read_text("utf-8").splitlines())
    assert last["step"] == "3"
    assert math.isfinite(float(last["loss"]))
    assert (run / "overlays.png").is_file()
    assert (run / "curves.png").is_file()
    return run / "model.safetensors"


def copy_cases(source, target, names):
    """The first takes a name that isn't ASCII."""
    for name, new_name in zip(names, [NAME, *names[1:]], strict=True):
        for path in source.rglob(f"{name}[._]*"):
            (folder := target / path.parent.relative_to(source)).mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, folder / path.name.replace(name, new_name))
    return target


@pytest.fixture(scope="module")
def films(data, tmp_path_factory):
    names = sorted(path.stem for path in (data / "chest/train/landmarks").glob("WS*"))[:4]
    folder = copy_cases(data / "chest/train", tmp_path_factory.mktemp("films"), names)
    (folder / "resnet").write_bytes(save(CutResNet(3, (2, 2, 2)).state_dict()))
    return folder


@pytest.mark.parametrize("options", [["--from=shipped"], ["--network=unet"]], ids=["fine-tuning", "paper"])
def test_the_aorta_trains(data, tmp_path, options):
    scans = copy_cases(data / "aorta", tmp_path / "scans", ["hcc_007_nc", "hcc_009_nc"])
    model = AortaModel.load(model_of(train("aorta", scans, tmp_path / NAME, *options), tmp_path / NAME))
    assert bool(model.architecture.paper) == ("--network=unet" in options)


def test_the_chest_trains(films, tmp_path):
    model = model_of(train("chest", films, tmp_path / NAME, "--from=shipped"), tmp_path / NAME)
    tuned, shipped = (fit_chest(films / f"images/{NAME}.png", model=one).landmarks for one in (model, None))
    assert tuned == pytest.approx(shipped, abs=15)


def test_the_chest_papers_network_trains_or_is_refused_with_the_cause(films, tmp_path):
    done = train("chest", films, tmp_path, "--preset=paper", "--scale=small", "--imagenet", films / "resnet")
    importing = subprocess.run([sys.executable, "-c", "import torch_geometric.nn"], capture_output=True, text=True)
    if importing.returncode:
        assert (done.returncode, len(done.stderr.splitlines())) == (1, 1), done.stderr
        assert importing.stderr.splitlines()[-1].partition(". Did you mean")[0] in done.stderr
    else:
        assert fit_chest(films / f"images/{NAME}.png", model=model_of(done, tmp_path)).landmarks.shape == (166, 2)
