"""Both jobs, with the shipped networks, on phantoms made by code."""

from pathlib import Path

from shapeseg.aorta.phantom import aneurysm_phantom
from shapeseg.chest.phantom import chest_phantom
from shapeseg.io.folder import staged
from shapeseg.io.itk import to_image, write_image
from shapeseg.jobs.aorta import measure_aorta, segment_aorta, write_aorta
from shapeseg.jobs.chest import fit_chest, write_chest


def run_demo(folder: Path) -> float:
    """Writes `aorta/` and `chest/`, and returns the true maximum diameter of the aneurysm in millimetres."""
    phantom = aneurysm_phantom()
    aorta = segment_aorta(phantom.scan)
    sheet = measure_aorta(aorta).sheet
    chest = fit_chest(chest_phantom()[0])
    with staged(folder / "aorta") as aorta_folder, staged(folder / "chest") as chest_folder:
        write_aorta(aorta_folder, aorta, sheet, name="Aneurysm phantom")
        write_image(aorta_folder / "phantom.nrrd", to_image(phantom.scan))
        write_chest(chest, chest_folder, name="Chest phantom")
    return phantom.max_diameter_mm
