"""A graphics card that can't be used costs time and a warning, and nothing else."""

import numpy as np
import pytest
import torch

from failing_card import FULL, TOO_OLD, failing_card
from shapeseg import fit_chest
from shapeseg.chest.phantom import chest_phantom
from shapeseg.devices import has_native_bfloat16, with_cpu_fallback
from shapeseg.io.chest_results import chest_record
from shapeseg.notices import CPU_INSTEAD
from shapeseg_training.chest import commands
from shapeseg_training.cli import main


def convolve(device):
    ones = torch.ones(1, 1, 3, 3).to(device)
    return device.type, torch.conv2d(ones, ones).item()


@pytest.mark.parametrize("name", [None, "cuda", "cuda:0"])
@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (TOO_OLD, "is too old"),
        (FULL, "ran out of memory"),
        (RuntimeError("CUDA error: out of memory"), "ran out of memory"),
        (RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"), "of memory"),
        (RuntimeError("cuDNN error: CUDNN_STATUS_EXECUTION_FAILED"), "failed (cuDNN error: CUDNN_STATUS_EXEC"),
        (RuntimeError("GET was unable to find an engine to execute this computation"), "failed (GET"),
        (torch.cuda.DeferredCudaCallError("CUDA call failed lazily at initialization with error: x"), "lazily"),
    ],
)
def test_the_cpu_takes_over_and_the_cause_is_named(name, error, cause):
    with failing_card(error):
        result, (warning,) = with_cpu_fallback(name, convolve)
    assert result == ("cpu", 9)
    assert warning.startswith(CPU_INSTEAD)
    assert cause in warning


def test_a_card_that_works_is_used_without_a_warning():
    with failing_card(FULL, after_convolutions=1):
        assert with_cpu_fallback(None, convolve) == (("cuda", 9), ())


def test_an_error_that_is_not_the_cards_is_passed_on():
    with failing_card(RuntimeError("Cancelled by the user")), pytest.raises(RuntimeError, match="Cancelled"):
        with_cpu_fallback(None, convolve)


def test_a_chest_fit_that_runs_out_of_memory_midway_gives_the_cpus_values_undoubted():
    film = chest_phantom()[0]
    with failing_card(FULL, after_convolutions=20):
        found = fit_chest(film)
    expected = fit_chest(film, device="cpu")
    assert np.array_equal(found.landmarks, expected.landmarks)
    record = chest_record(found)
    assert record == chest_record(expected) | {"warnings": [*found.warnings]}
    assert ["ran out of memory" in warning for warning in record["warnings"]] == [True]


def test_training_leaves_a_card_that_is_too_old_and_stops_on_one_that_fills_up(monkeypatch, capsys):
    devices = []
    monkeypatch.setattr(commands, "evaluate", lambda given: devices.append(convolve(torch.device(given.device))[0]))
    words = ["evaluate", "chest", "--data", "films", "--device", "cuda"]
    with failing_card(TOO_OLD):
        assert main(words) == 0
    assert devices == ["cpu"]
    assert "is too old" in capsys.readouterr().err
    with failing_card(FULL, after_convolutions=1):
        assert main(words) == 1
    assert "smaller batch" in capsys.readouterr().err


@pytest.mark.parametrize(("capability", "native"), [((6, 1), False), ((7, 5), False), ((8, 0), True), ((12, 0), True)])
def test_emulated_bfloat16_does_not_count(monkeypatch, capability, native):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
    assert has_native_bfloat16(torch.device("cuda")) == native
    assert not has_native_bfloat16(torch.device("cpu"))
