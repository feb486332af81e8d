import numpy as np
import pytest

from shapeseg.aorta.labels import AORTA
from shapeseg.aorta.measure import measure
from shapeseg.aorta.phantom import aneurysm_phantom
from shapeseg.aorta.segment import segment
from shapeseg.aorta.sheet import Landmarks
from shapeseg.aorta.trace import trace


@pytest.fixture(scope="module")
def phantom():
    return aneurysm_phantom(65)


def test_the_phantom_has_the_sac_that_it_states_and_no_contrast(phantom):
    sheet = measure(trace(phantom.labels, phantom.scan), Landmarks(phantom.renal_ras))
    assert sheet["max_diameter_mm"].value == pytest.approx(phantom.max_diameter_mm, abs=0.7)
    assert sheet.not_measured.keys() == {"hostile_neck"}
    assert sheet["calcium_volume_mm3"].value > 500
    assert not sheet.warnings


def test_the_shipped_network_finds_its_aorta_and_renal_level(phantom):
    found = segment(phantom.scan)
    ours, true = found.labels.voxels == AORTA, phantom.labels.voxels == AORTA
    assert 2 * np.sum(ours & true) / (ours.sum() + true.sum()) > 0.93
    assert found.renal_ras[2] == pytest.approx(phantom.renal_ras[2], abs=5)
