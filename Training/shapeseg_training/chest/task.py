"""Training a chest model, as the trainer sees it."""

from collections.abc import Collection
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional

from shapeseg.chest.cascade import Cascade
from shapeseg.chest.network import VIEW_MARGINS, VIEW_SIZE, ChestNetwork
from shapeseg.chest.paper import INITIAL_SHAPES, PaperRegressor
from shapeseg.chest.structures import STRUCTURES
from shapeseg.chest.survey import SURVEY_SIZE, Glance, shrink
from shapeseg.chest.working_image import WORKING_SIZE
from shapeseg.model_file import save_model
from shapeseg.tensors import to_array, to_tensor
from shapeseg_training.chest import framing
from shapeseg_training.chest.appearance import clutter, disguise
from shapeseg_training.chest.draws import Draws
from shapeseg_training.chest.examples import Example, stacked
from shapeseg_training.chest.losses import Outlines, weighted_mean
from shapeseg_training.chest.objectives import CascadeObjective, PaperObjective, ShapeBatch, SurveyBatch, survey_loss
from shapeseg_training.chest.overlays import SHOWN, overlay, working_px
from shapeseg_training.chest.scores import split_outlines

# Validation scales each film so that its lungs span this, as in the SCR database.
LUNG_SPAN_MM = 286.0
# In fine-tuning, a refused validation film counts as this much more error.
REFUSAL_MM = 10.0
OWN_LABEL_WEIGHT = 0.4
# The network's own outline of a structure is used as a label if it expects to be this near the truth, on average.
OWN_LABEL_MAX_ERROR_MM = 5.25
Batch = tuple[ShapeBatch] | tuple[ShapeBatch, SurveyBatch]


@dataclass(frozen=True)
class Settings:
    batch_size: int
    relabel_every: int = 0
    """Steps between the network labelling, for itself, the structures and films that lack labels. 0 is never."""
    train_survey: bool = True
    fine_tuning: bool = False
    """Keeps the normalisation statistics, which a few films in small batches would spoil."""


class _Learner(nn.Module):
    """All that changes during a run, and so goes into a checkpoint."""

    landmarks: Tensor
    weights: Tensor
    steps: Tensor

    def __init__(self, model: ChestNetwork, examples: list[Example], fine_tuning: bool, device: torch.device) -> None:
        super().__init__()
        self.model, self._fine_tuning = model, fine_tuning
        paper = isinstance(model.regressor, PaperRegressor)
        self.objective = PaperObjective() if paper else CascadeObjective(fine_tuning=fine_tuning)
        self.register_buffer("landmarks", stacked(examples, "landmarks", device))
        self.register_buffer("weights", stacked(examples, "known", device).float())
        self.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        # Stays on the CPU, so that reading it doesn't wait for the device.
        self.register_buffer("steps", torch.zeros((), dtype=torch.int64))

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for module in self.modules():
            if self._fine_tuning and isinstance(module, nn.BatchNorm2d):
                module.eval()
        return self

    def forward(self, shapes: ShapeBatch, survey: SurveyBatch | None = None) -> Tensor:
        loss = self.objective(self.model.regressor, shapes)
        return loss + survey_loss(self.model.survey(survey.pictures), survey) if survey else loss


class ChestTask:
    def __init__(
        self,
        model: ChestNetwork,
        chests: list[Example],
        not_chests: list[Example],
        validation: list[Example],
        settings: Settings,
        device: torch.device,
        learnt: Collection[int] = (),
    ) -> None:
        """`learnt` has the checksums of the films that the model was trained on before."""
        self._settings, self._device = settings, device
        self._learnt = sorted({*learnt, *(example.checksum for example in chests if example.known.any())})
        self._needs_capture = device.type == "cuda" and isinstance(model.regressor, Cascade)
        self.network = _Learner(model, chests + not_chests, settings.fine_tuning, device)
        self._films = stacked(chests + not_chests, "values", device)
        self._known = self.network.weights > 0
        self._validation = [stacked(validation, name, device) for name in ("values", "landmarks", "known")]
        self._outlines = Outlines().to(device)
        self._labels = np.array([example.known.sum() for example in chests])
        self._not_chests = np.arange(len(chests), len(self._films))
        self._fullest = np.flatnonzero(self._labels == self._labels.max())
        if isinstance(model.regressor, PaperRegressor) and not settings.fine_tuning:
            fullest = to_tensor(self._fullest, device)
            shapes = self.network.landmarks[fullest]
            model.regressor.usual_shape.copy_(shapes.mean(dim=0))
            model.regressor.training_shapes.copy_(shapes[: len(model.regressor.training_shapes)])
            drawn = np.resize(self._fullest[to_array(torch.randperm(len(self._fullest)))], INITIAL_SHAPES)
            model.regressor.initial_shapes.copy_(self.network.landmarks[to_tensor(drawn, device)])

    def describe(self) -> dict[str, Any]:
        return {
            "architecture": self.network.model.architecture,
            "labelled_films": int((self._labels > 0).sum()),
            "unlabelled_films": int((self._labels == 0).sum()),
            "pictures_to_refuse": len(self._not_chests),
            "validation_films": len(self._validation[0]),
            **asdict(self._settings),
        }

    def batch(self, rng: np.random.Generator) -> Batch:
        step, every, size = int(self.network.steps), self._settings.relabel_every, self._settings.batch_size
        self.network.steps += 1
        if every and step and step % every == 0:
            self._relabel()
        # Films with more labels are drawn more often.
        odds = np.maximum(self._labels, 90 if every and step >= every else 0)
        drawn = rng.choice(len(odds), size, p=odds / odds.sum())
        fitted, others = (to_tensor(films, self._device) for films in (drawn, self._starts(drawn, rng)))
        landmarks, weights = self.network.landmarks, self.network.weights

        # Views for the regressor and for the survey are made in one go, which saves a GPU half its launches.
        paper, few = isinstance(self.network.objective, PaperObjective), max(1, size // 8)
        wanted = [] if paper else [(drawn, framing.close_frames)]
        if self._settings.train_survey:
            refused = rng.choice(self._not_chests, 2 * few if len(self._not_chests) else 0)
            wanted.append((np.append(rng.integers(len(odds), size=size), refused), framing.film_frames))
            wanted.append((rng.choice(self._fullest, few), framing.part_frames))
        if wanted:
            chosen = to_tensor(np.concatenate([films for films, _ in wanted]), self._device)
            frames = zip(*(draw(Draws(len(films), self._device)) for films, draw in wanted), strict=True)
            views = framing.frame(
                self._films[chosen, None].float(), landmarks[chosen], framing.Frames(*map(torch.cat, frames))
            )
            pictures = disguise(views)
        if paper:
            # The paper shows its network the whole film, unchanged.
            whole = functional.avg_pool2d(self._films[fitted, None].float(), WORKING_SIZE // VIEW_SIZE)
            shapes, first = ShapeBatch(whole, landmarks[fitted], weights[fitted], landmarks[others]), 0
        else:
            shapes = ShapeBatch(pictures[:size], views.landmarks[:size], weights[fitted], landmarks[others])
            first = size
        if not self._settings.train_survey:
            return (shapes,)
        surveyed = torch.cat([pictures[first:], clutter(Draws(few, self._device))])
        chests = slice(first, first + size)
        return shapes, _posed(shrink(surveyed), views.landmarks[chests], weights[chosen[chests], 0])

    def loss(self, batch: Batch) -> Tensor:
        if self._needs_capture:
            # A step is thousands of small kernels, which take longer to launch one by one than to run.
            self._needs_capture = False
            with torch.autocast("cuda", torch.bfloat16, enabled=torch.is_autocast_enabled(), cache_enabled=False):
                torch.cuda.make_graphed_callables(self.network, batch, allow_unused_input=True)  # type: ignore[arg-type]
        # A captured step writes every loss to the same place.
        return self.network(*batch).clone()

    def validate(self) -> dict[str, float]:
        films, truth, known = self._validation
        found, _ = self._locate(films)
        scale = _millimetres(truth)[:, None, None]
        found, truth = found * scale, truth * scale
        apart = (self._outlines.distance(found, truth) + self._outlines.distance(truth, found)) / 2
        figures = {
            f"{structure.name}_mm": float(weighted_mean(apart[:, structure.span], known[:, structure.span]))
            for structure in STRUCTURES
            if known[:, structure.span].any()
        }
        score = -float(np.mean(list(figures.values())))
        if self._settings.fine_tuning:
            glances = [self.network.model.survey(part[:, None].float()) for part in films.split(32)]
            figures["refused"] = float(torch.cat([glance.chest < 0 for glance in glances]).float().mean())
            score -= REFUSAL_MM * figures["refused"]
        return {"score": score, **figures}

    def overlays(self) -> list[Image.Image]:
        films = self._validation[0][:SHOWN].float()
        found = working_px(to_array(self._locate(films)[0]))
        return [overlay(film, split_outlines(shape)) for film, shape in zip(to_array(films), found, strict=True)]

    def save(self, path: Path, training: dict[str, Any]) -> None:
        model = self.network.model
        sizes = {"working": WORKING_SIZE, "survey": SURVEY_SIZE, "view": VIEW_SIZE, "view_margins": VIEW_MARGINS}
        training = {**training, "film_checksums": self._learnt}
        save_model(path, model, kind="chest", architecture=model.architecture, preprocessing=sizes, training=training)

    def _starts(self, drawn: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """For each film, another whose shape the paper's network starts from.

        Where they can, a batch's films pass their shapes on to each other. Their displacements then sum to zero,
        which takes most of the noise out of a small batch's gradient.
        """
        passed_on, picks = np.roll(drawn, 1), rng.choice(len(self._fullest), len(drawn))
        strangers = self._fullest[picks - (self._fullest[picks] == drawn)]
        return np.where(np.isin(passed_on, self._fullest) & (passed_on != drawn), passed_on, strangers)

    def _locate(self, films: Tensor) -> tuple[Tensor, Tensor]:
        model = self.network.model
        fits = [model.locate(part.float(), model.survey(part[:, None].float()).box) for part in films.split(32)]
        return torch.cat([landmarks for landmarks, _ in fits]), torch.cat([errors for _, errors in fits])

    def _relabel(self) -> None:
        chests = slice(len(self._labels))
        self.network.eval()
        tuning, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, False
        found, errors = self._locate(self._films[chests])
        torch.backends.cudnn.benchmark = tuning
        self.network.train()
        errors_mm = errors.mean(dim=2) * _millimetres(found)[:, None]
        sure = [
            (errors_mm[:, structure.span].mean(dim=1, keepdim=True) < OWN_LABEL_MAX_ERROR_MM).expand(
                -1, structure.count
            )
            for structure in STRUCTURES
        ]
        known, learner = self._known[chests], self.network
        learner.landmarks[chests] = torch.where(known[..., None], learner.landmarks[chests], found)
        learner.weights[chests] = torch.where(known, 1.0, OWN_LABEL_WEIGHT * torch.cat(sure, dim=1))


def _posed(pictures: Tensor, landmarks: Tensor, box_weights: Tensor) -> SurveyBatch:
    """Some of the pictures mirrored, turned or inverted. The first ones, which have landmarks, are the chests."""
    draws = Draws(len(pictures), pictures.device)
    mirrored, posed = draws.chance(0.25), draws.chance(0.55)
    negative, turns = posed & draws.chance(0.5), posed * draws.uniform(0, 3.999).long()
    pictures = torch.where(mirrored, pictures.flip(3), pictures)
    for quarter in (1, 2, 3):
        pictures = torch.where(turns == quarter, pictures.rot90(-quarter, (2, 3)), pictures)
    others = len(pictures) - len(landmarks)
    boxes = functional.pad(framing.lung_boxes(landmarks), (0, 0, 0, others), value=1.0)
    boxes[:, 0] *= 1 - 2 * mirrored.flatten()
    chest = functional.pad(torch.ones_like(box_weights), (0, others))
    truth = Glance(chest, negative.flatten().float(), mirrored.flatten().float(), turns.flatten(), boxes)
    upright = ((turns == 0) & ~negative).flatten()
    box_weights = functional.pad(box_weights, (0, others)) * upright
    return SurveyBatch(torch.where(negative, 1 - pictures, pictures), truth, box_weights)


def _millimetres(landmarks: Tensor) -> Tensor:
    """For each film, per unit of its working image."""
    return LUNG_SPAN_MM / 2 / framing.lung_boxes(landmarks)[:, 2]
