"""Fine-tunes the shipped chest model on five films of a made-up scanner, with the default settings.

`PYTHONPATH=Training python Testing/benchmarks/chest_adaptation.py DATA SCRATCH`, where DATA holds train/, test/
and lateral/.
"""

import shutil
import sys
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

from shapeseg_training.chest.evaluation import Evaluator, evaluate_folder
from shapeseg_training.cli import main

# Films with all five structures that the shipped model was validated on, and so never learnt.
FIVE = ("WS021", "WS025", "WS078", "WS097", "WS129")


def shifted(pixels):
    """Harsh edge enhancement, and the slanting bands that a stationary grid leaves on a digitised film."""
    grey = (pixels - pixels.mean()) / pixels.std()
    detail = grey - 0.9 * ndimage.gaussian_filter(grey, 10)
    rows, columns = np.indices(grey.shape)
    grey = detail / detail.std() + 0.9 * np.sin((rows + 0.3 * columns) / 2.5)
    return (128 + 40 * grey).clip(0, 255).astype(np.uint8)


def copy(source, names, folder, change):
    for path in (path for path in source.rglob("*.*") if path.stem in (*names, "films")):
        target = folder / path.relative_to(source)
        target.parent.mkdir(parents=True, exist_ok=True)
        if path.parent.name in ("images", "lateral"):
            Image.fromarray(change(np.asarray(Image.open(path).convert("L")))).save(target.with_suffix(".png"))
        else:
            shutil.copyfile(path, target)


if __name__ == "__main__":
    data, scratch = map(Path, sys.argv[1:])
    others = [path.stem for path in data.glob("test/images/WS*")]
    copy(data / "train", FIVE, scratch / "five", shifted)
    copy(data / "test", others, scratch / "shifted", shifted)
    copy(data / "test", others, scratch / "clean", np.asarray)
    copy(data / "lateral", [path.stem for path in data.glob("lateral/*.jpg")], scratch / "shifted laterals", shifted)
    if status := main(["chest", "--from", "shipped", "--data", str(scratch / "five"), "-o", str(scratch / "run")]):
        sys.exit(status)
    print("\n== shifted films, before, the network alone")
    evaluate_folder(scratch / "shifted", Evaluator(network_only=True))
    for films in (scratch / "shifted", scratch / "clean", data / "lateral", scratch / "shifted laterals"):
        for model in (None, scratch / "run" / "model.safetensors"):
            print(f"\n== {films.name} films, {'after' if model else 'before'}")
            evaluate_folder(films, Evaluator(model))
