"""Adding a scan and its corrected labels to a folder that `train.py aorta` reads."""

from hashlib import sha256
from pathlib import Path

import numpy as np

from shapeseg.io.case_table import with_case
from shapeseg.io.folder import staged
from shapeseg.io.itk import to_image, write_image
from shapeseg.volume import Volume

TABLE = "scans.csv"


def export_scan(
    folder: Path, scan: Volume, labels: Volume, *, renal_z_mm: float | None = None, patient: str = ""
) -> Path:
    """Returns the scan's new path. Exporting it again replaces its labels and its renal level.

    The files are named after the voxels, so neither a header nor a file name can identify the patient.
    """
    name = f"scan_{sha256(np.ascontiguousarray(scan.voxels).data).hexdigest()[:16]}"
    path = folder / "imagesTr" / f"{name}_0000.nrrd"
    # The table arrives first, as a spreadsheet may have locked it. The scan, which makes this a case, arrives last.
    with staged(path.parent) as scans, staged(folder / "labelsTr") as masks, staged(folder) as top:
        (top / TABLE).write_bytes(with_case(folder / TABLE, "scan", name, patient, {"renal_z_mm": renal_z_mm}))
        _write(masks / f"{name}.nrrd", labels)
        _write(scans / path.name, scan)
    return path


def _write(path: Path, volume: Volume) -> None:
    """As NRRD, since NIfTI would square up the axes of a tilted scan."""
    try:
        write_image(path, to_image(volume), compress=True)
    except RuntimeError as error:
        raise OSError("the disk may be full") from error
