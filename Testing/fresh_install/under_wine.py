"""A pytest plugin that lets the tests' own calls of SimpleITK make their inputs under a name that isn't ASCII.

The engine calls neither function, so this hides no fault of its own.
"""

import tempfile
from pathlib import Path

import pytest
import SimpleITK as sitk

from shapeseg.io.file_names import name_for_itk


@pytest.fixture(scope="session", autouse=True)
def _any_name_for_the_tests():
    assert not tempfile.gettempdir().isascii()

    def read(path, *more, real=sitk.ReadImage, **options):
        is_series = isinstance(path, tuple)
        with name_for_itk(Path(path[0] if is_series else path)) as name:
            return real(path if is_series else name, *more, **options)

    def write(image, path, *more, real=sitk.WriteImage, **options):
        # libtiff takes only a relative name here.
        with pytest.MonkeyPatch.context() as patch, name_for_itk(Path(path)) as name:
            patch.chdir(Path(path).parent)
            real(image, Path(path).name if name.endswith(".tif") else name, *more, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sitk, "ReadImage", read)
        patch.setattr(sitk, "WriteImage", write)
        yield
