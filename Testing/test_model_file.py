import json

import pytest
import torch
from safetensors.torch import save_file

from shapeseg.errors import ShapeSegError
from shapeseg.model_file import load_model, read_tensors, save_model, shipped_model, write_tensors
from shapeseg.tensors import pick_device


@pytest.fixture
def a_model(tmp_path):
    path = tmp_path / "model.safetensors"
    save_model(path, torch.nn.Linear(3, 2), kind="aorta", architecture={"inputs": 3}, preprocessing={}, training={})
    return path


def load(path, kind="aorta"):
    return load_model(path, kind=kind, build=lambda header: torch.nn.Linear(header["architecture"]["inputs"], 2))


def test_a_model_is_rebuilt_from_its_own_header(a_model):
    assert torch.equal(load(a_model).weight, read_tensors(a_model)[0]["weight"].float())


def test_a_model_without_a_checksum_still_loads(a_model):
    tensors, header = read_tensors(a_model)
    save_file(tensors, a_model, {key: json.dumps(value) for key, value in header.items()})
    assert torch.equal(load(a_model).bias, tensors["bias"])


def test_a_model_for_the_other_job_is_named_as_such(a_model):
    with pytest.raises(ShapeSegError, match="for the aorta, not for the chest"):
        load(a_model, "chest")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path, tensors, header: path.unlink(), "does not exist"),
        (lambda path, tensors, header: path.write_bytes(path.read_bytes()[:-9]), "damaged"),
        (lambda path, tensors, header: path.write_bytes(path.read_bytes()[:-3] + b"abc"), "damaged"),
        (lambda path, tensors, header: torch.save(tensors, path), "not a ShapeSeg model"),
        (lambda path, tensors, header: write_tensors(path, tensors, {}), "not a ShapeSeg model"),
        (lambda path, tensors, header: write_tensors(path, tensors, header | {"format_version": 99}), "newer"),
        (lambda path, tensors, header: write_tensors(path, tensors | {"bias": torch.ones(2) / 0}, header), "numbers"),
    ],
)
def test_a_damaged_or_foreign_file_is_refused(a_model, damage, message):
    damage(a_model, *read_tensors(a_model))
    with pytest.raises(ShapeSegError, match=message):
        load(a_model)


def test_an_absent_device_is_refused_with_those_that_there_are():
    with pytest.raises(ShapeSegError, match="has cpu"):
        pick_device("cuda:99")


def test_the_shipped_weights_stay_under_20_mb():
    assert sum(path.stat().st_size for path in shipped_model("aorta").parent.iterdir()) < 20e6
