"""How results.tar.xz and models.tar.xz were made, from phantoms. It runs only on the code of release 0.2.0:

PYTHONPATH=RELEASE:RELEASE/Training:RELEASE/Testing python store_files.py
"""

import json
import shutil
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from PIL import Image
from torch.nn import functional

from ct_files import ct_slices, save, write_dicom
from shapeseg import __version__, fit_chest, segment_aorta
from shapeseg.aorta.grid import Grid, resample
from shapeseg.aorta.model import AortaModel, Architecture, Preprocessing
from shapeseg.aorta.phantom import RENAL_S, aneurysm_phantom
from shapeseg.chest.network import ChestNetwork
from shapeseg.chest.phantom import chest_phantom
from shapeseg.chest.shape_model import shape_model
from shapeseg.cli import main
from shapeseg.jobs.chest import write_chest
from shapeseg.model_file import save_model
from shapeseg.volume import Volume
from shapeseg_training.chest.baselines.model import Baseline
from shapeseg_training.chest.methods import load_method

TRANSFORMER = (8, 1, 2, 16)
AORTA_PAPER = {
    "unet": ("ma", (16, 16), {"widths": (4, 8)}),
    "attention-unet": ("ds", (16, 16), {"widths": (4, 8)}),
    "transunet": (
        "plain",
        (16, 16),
        {"widths": (16, 32), "blocks": (1,), "decoder_widths": (4, 8, 8), "transformer": TRANSFORMER},
    ),
    "vnet": ("ma", (4, 16, 16), {"widths": (4, 8), "depths": (1, 2), "kernel": 3}),
    "transbts": ("ma", (4, 16, 16), {"widths": (8, 16), "blocks": (1, 1), "transformer": TRANSFORMER}),
}
PAPER = {"preset": "paper", "view_px": 64, "neighbours": 4}
CHEST = {
    "cascade": {"preset": "cascade", "width": 8},
    "transformer-displacement": PAPER | {"depth": 2},
    "pointnet-heatmap": PAPER | {"depth": 2, "points": "pointnet", "head": "heatmap", "identities": True},
    "transformer-shape": PAPER | {"depth": 1, "head": "shape", "shapes": 3},
}
BASELINES = {"lr-aspp": {"view_px": 64}, "nnunet": {"view_px": 32, "features": 2}}


def store_results(folder, scratch):
    for name, sac_mm, day in (("earlier", 48, "20240110"), ("later", 55, "20250110")):
        phantom = aneurysm_phantom(sac_mm)
        series = write_dicom(scratch / name, ct_slices(phantom.scan, StudyDate=day, PatientName="Phantom"))
        renal = ["--renal", ",".join(map(str, phantom.renal_ras))] if name == "later" else []
        assert main(["aorta", str(series), *renal, "-o", str(folder / name)]) == 0
        # A megabyte each, and nothing of ours reads them.
        (folder / name / "aorta.stl").unlink()
    (folder / "chest").mkdir()
    write_chest(fit_chest(chest_phantom()[0]), folder / "chest")
    growth = ["compare", str(folder / "earlier"), str(folder / "later"), "-o", str(folder / "growth")]
    assert main(growth) == 0


def plain_scan():
    """So plain that a tiny network learns it: bright vessels, in tissue whose value tells the level and the side."""
    labels = aneurysm_phantom().labels
    heights = ((np.arange(len(labels.voxels)) * labels.spacing_mm[2] - RENAL_S) / 60).clip(-1, 1)[:, None, None]
    hu = np.broadcast_to(np.rint(30 * heights), labels.voxels.shape).astype(np.int16)
    fork = np.flatnonzero((labels.voxels > 1).any(axis=(1, 2)))[-1] + 1
    hu[:fork, :, :172], hu[:fork, :, 172:] = -120, 100
    hu[labels.voxels > 0] = 270
    hu[:, :50] = hu[:, 190:] = hu[..., :105] = hu[..., 245:] = -1000
    hu[:, 50:60, 105:245] = -100
    targets = [labels.voxels == label for label in (1, 2, 3)] + [np.broadcast_to(heights, hu.shape)]
    return Volume(hu, labels.ijk_to_ras), [Volume(one.astype("f4"), labels.ijk_to_ras) for one in targets]


def learn(network, pixel_mm, scan, targets, box):
    grid = Grid.covering(scan, 2 * pixel_mm).box(*map(np.array, box))
    image = Preprocessing().normalise(resample(scan, grid.halved_pixels(), window=(-125, 275)))[None, None]
    *shares, heights = (resample(target, grid) for target in targets)
    vessel, parts = sum(shares).clamp(0, 1), torch.stack(shares).argmax(dim=0)
    optimiser = torch.optim.Adam(network.parameters())
    rates = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.08, total_steps=300)
    for _ in range(300):
        outputs, inside = network(image)[0][0], vessel > 0.2
        loss = 10 * functional.binary_cross_entropy_with_logits(outputs[0], (vessel > 0.5).float())
        loss = loss + functional.cross_entropy(outputs[1:4, inside].T, parts[inside])
        optimiser.zero_grad()
        (loss + functional.l1_loss(outputs[4, inside], heights[inside])).backward()
        optimiser.step()
        rates.step()


@torch.no_grad()
def scrambled(network):
    """The weights repeat, so that the file packs well. No tensor keeps a start of zeros."""
    for name, tensor in network.named_parameters():
        values = (2 * torch.rand(101) - 1).repeat(tensor.numel() // 101 + 1)[: tensor.numel()].view(tensor.shape)
        scale = 1.7 / tensor[0].numel() ** 0.5 if tensor.ndim > 1 else 0.1
        tensor.copy_(scale * values + (tensor.ndim == 1 and name.endswith("weight")))
    return network


def store_aorta_models(folder, recorded):
    scan, targets = plain_scan()
    save(scan, folder / "scan.nrrd", compress=True)
    model = AortaModel(Architecture(locator_widths=(6, 8), outliner_widths=(6, 8)), Preprocessing())
    learn(model.locator, 3.0, scan, targets, ((0, 6, 15), (48, 34, 43)))
    learn(model.outliner, 1.0, scan, targets, ((4, 46, 66), (60, 82, 106)))
    model.save(folder / "aorta.safetensors", {})
    for name, (supervision, window, layers) in AORTA_PAPER.items():
        paper = {"backbone": name, "supervision": supervision, "window": window, "pixel_mm": 2.0, "layers": layers}
        model = AortaModel(Architecture(locator_widths=(4, 8), paper=paper), Preprocessing())
        scrambled(model).save(folder / f"aorta-{name}.safetensors", {})

    image = recorded["aorta-input"] = torch.randn(4, 16, 16)
    with torch.no_grad():
        for path in folder.glob("aorta*.safetensors"):
            model = AortaModel.load(path)
            recorded[f"{path.stem}-locator"] = model.locator(image[None, None])[0][0]
            recorded[f"{path.stem}-outliner"] = (
                model.outliner.sweep(image)[None]
                if model.architecture.paper
                else model.outliner(image[None, None])[0][0]
            )
    found = segment_aorta(scan, model=folder / "aorta.safetensors")
    recorded["aorta-voxels"], recorded["aorta-renal_ras"] = (
        np.bincount(found.labels.voxels.ravel())[1:],
        found.renal_ras,
    )
    assert not found.warnings


@torch.no_grad()
def store_chest_models(folder, recorded):
    picture = Image.fromarray((chest_phantom()[0].pixels >> 4).astype(np.uint8)).reduce(2)
    picture.save(folder / "film.png")
    usual = torch.tensor(shape_model().mean).float() * 0.7
    for name, architecture in CHEST.items():
        model = scrambled(ChestNetwork(**architecture))
        # The survey takes any picture for an upright chest, and only its box depends on the picture.
        model.survey.head[-1].weight[:7] = 0
        model.survey.head[-1].bias[:7] = torch.tensor([9, 0, -9, 0, 0, 0, 0])
        if name != "cascade":
            model.regressor.usual_shape.copy_(usual)
            for shapes in (model.regressor.initial_shapes, model.regressor.training_shapes):
                shapes.copy_(usual + 0.05 * torch.randn(len(shapes), 1, 2) + 0.002 * torch.randn(shapes.shape))
        path = folder / f"chest-{name}.safetensors"
        save_model(path, model, kind="chest", architecture=model.architecture, preprocessing={}, training={})
        result = fit_chest(folder / "film.png", model=path)
        recorded[f"{path.stem}-landmarks"], recorded[f"{path.stem}-uncertainty"] = (
            result.landmarks,
            result.uncertainty_px,
        )
    for name, settings in BASELINES.items():
        scrambled(Baseline(name, **settings)).save(path := folder / f"baseline-{name}.safetensors", {})
        (found,) = load_method(path, torch.device("cpu"))(np.asarray(picture))
        recorded[f"{path.stem}-pixels"] = np.array([mask.sum() for mask in found.masks.values()])


def pack(folder):
    with tarfile.open(Path(__file__).with_name(f"{folder.name}.tar.xz"), "w:xz", preset=9) as archive:
        for path in sorted(filter(Path.is_file, folder.rglob("*"))):
            entry = tarfile.TarInfo(path.relative_to(folder).as_posix())
            entry.size = path.stat().st_size
            with path.open("rb") as file:
                archive.addfile(entry, file)
    shutil.rmtree(folder)


if __name__ == "__main__":
    assert __version__ == "0.2.0"
    torch.manual_seed(0)
    with TemporaryDirectory() as scratch:
        (models := Path(scratch, "models")).mkdir()
        outputs = {}
        store_chest_models(models, outputs)
        store_aorta_models(models, outputs)
        rounded = {name: np.array(values.tolist()).round(5).tolist() for name, values in outputs.items()}
        (models / "outputs.json").write_text(json.dumps(rounded))
        pack(models)
        store_results(Path(scratch, "results"), Path(scratch))
        pack(Path(scratch, "results"))
