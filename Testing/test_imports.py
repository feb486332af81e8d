"""Imports point one way: modules → shapeseg_slicer → shapeseg, and Training → shapeseg."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
SLICER = ["slicer", "qt", "ctk", "PySide6", "shapeseg_slicer", "AortaMALib", "ChestShapeRegressionLib"]
TORCH = ["torch", "torch_geometric", "safetensors"]
FILES = ["shapeseg.io", "shapeseg.jobs", "shapeseg.report", "SimpleITK", "pydicom"]
FORBIDDEN = {
    "shapeseg": [*SLICER, "shapeseg_training", "torch_geometric"],
    "shapeseg/aorta": ["shapeseg.chest", *FILES],
    "shapeseg/chest": ["shapeseg.aorta", *FILES],
    "shapeseg/io": ["shapeseg.jobs", "shapeseg.report", *TORCH],
    "shapeseg/report": ["shapeseg.jobs", *TORCH],
    "shapeseg_slicer": ["AortaMALib", "ChestShapeRegressionLib", "shapeseg_training", *TORCH],
    "AortaMA": ["ChestShapeRegressionLib", "shapeseg.chest", "shapeseg_training", *TORCH],
    "ChestShapeRegression": ["AortaMALib", "shapeseg.aorta", "shapeseg_training", *TORCH],
    "Training": SLICER,
}


def imports(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("folder", FORBIDDEN)
def test_imports_point_one_way(folder):
    found = [(path.name, name) for path in (ROOT / folder).rglob("*.py") for name in imports(path)]
    assert found
    banned = tuple(f"{package}." for package in FORBIDDEN[folder])
    assert [(file, name) for file, name in found if f"{name}.".startswith(banned)] == []


def test_reading_measuring_and_writing_need_no_torch():
    modules = "shapeseg.jobs.compare, shapeseg.jobs.chest, shapeseg.report.aorta, shapeseg.io.dicom_volume"
    assert (
        subprocess.run([sys.executable, "-c", f"import sys, {modules}; sys.exit('torch' in sys.modules)"]).returncode
        == 0
    )


def test_no_array_reaches_torch_by_a_way_that_torch_2_2_and_numpy_2_lack():
    sources = [path for folder in ("shapeseg", "Training") for path in (ROOT / folder).rglob("*.py")]
    assert [path.name for path in sources if re.search(r"\.numpy\(|from_numpy", path.read_text("utf-8"))] == []


def test_only_one_module_gives_itk_a_file_name():
    """Any other would fail on names that aren't ASCII."""
    sources = [path for folder in FORBIDDEN for path in (ROOT / folder).rglob("*.py")]
    by_name = re.compile(r"sitk\.(ReadImage|WriteImage|Image(File|Series)(Reader|Writer))\(")
    assert {path.name for path in sources if by_name.search(path.read_text("utf-8"))} == {"itk.py"}
