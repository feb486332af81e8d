"""Adding a film and its corrected curves to a folder that `train.py chest` reads."""

from hashlib import sha256
from pathlib import Path

import numpy as np
from PIL import Image

from shapeseg.chest.film import Film, Pose
from shapeseg.io.case_table import with_case
from shapeseg.io.folder import staged
from shapeseg.io.landmark_table import write_landmarks


def export_film(folder: Path, film: Film, landmarks_px: np.ndarray, pose: Pose, *, patient: str = "") -> Path:
    """Writes the film upright, bones bright, and returns its path. Exporting it again replaces its landmarks.

    The files are named after their pixels, so neither a header nor a file name can identify the patient.
    """
    grey = pose.upright(film.pixels).astype(np.float32) * (-1 if pose.negative else 1)
    pixels = np.ascontiguousarray(((grey - grey.min()) * (65535 / np.ptp(grey))).round().clip(0, 65535), np.uint16)
    name = f"film_{sha256(pixels.data).hexdigest()[:16]}"
    # The list of films arrives first, as a spreadsheet may have locked it.
    with staged(folder / "landmarks") as tables, staged(folder / "images") as images, staged(folder) as top:
        if patient:
            (top / "films.csv").write_bytes(with_case(folder / "films.csv", "id", name, patient, {}))
        Image.fromarray(pixels).save(images / f"{name}.png", compress_level=3)
        write_landmarks(tables / f"{name}.csv", pose.to_upright(landmarks_px, film.pixels.shape))
    return folder / "images" / f"{name}.png"
