"""An aorta mask that someone else made, as our labels on the scan's grid."""

import numpy as np
import SimpleITK as sitk
from scipy.ndimage import affine_transform, binary_dilation

from shapeseg.aorta.labels import AORTA, LABELS
from shapeseg.errors import ShapeSegError
from shapeseg.io.itk import ijk_to_ras_of, view_pixels
from shapeseg.io.scan import ImageSource, as_path, check_volume
from shapeseg.io.segments import aorta_label_named
from shapeseg.io.volume_file import read_with_metadata
from shapeseg.volume import Volume

_IS_SEGMENTATION = "Segment0_Name"
_SAME_GRID_VOXELS = 0.01
_SOME_OUTSIDE, _ALL_OUTSIDE = 0.02, 0.9
_SHORTEST_BORDER_MM, _SHORTEST_LAYER_MM, _END_MM = 15.0, 30.0, 10.0


def read_mask(source: ImageSource) -> Volume:
    """uint8 labels, never empty. A Slicer segmentation is read by its segments' names, anything else by its values."""
    subject, tags = "The mask", {}
    if isinstance(source, sitk.Image):
        tags = {key: source.GetMetaData(key) for key in source.GetMetaDataKeys()}
        if _IS_SEGMENTATION in tags and source.GetDimension() == 3:
            source = Volume(view_pixels(source), ijk_to_ras_of(source))
    elif not isinstance(source, Volume):
        path = as_path(source)
        subject = f"The mask '{path.name}'"
        source, tags = read_with_metadata(path, layered=True)
    if isinstance(source, Volume) and _IS_SEGMENTATION in tags:
        labels = check_volume(_from_segments(source, tags, subject), subject)
    else:
        labels = _from_values(check_volume(source, subject), subject)
    if not labels.voxels.any():
        raise ShapeSegError(f"{subject} is empty.")
    return labels


def _from_segments(mask: Volume, tags: dict[str, str], subject: str) -> Volume:
    keys = [key.removesuffix("_Name") for key in tags if key.startswith("Segment") and key.endswith("_Name")]
    labels_of = {key: label for key in keys if (label := aorta_label_named(tags[f"{key}_Name"]))}
    if AORTA not in labels_of.values() and len(keys) > 1:
        names = ", ".join(f"'{tags[f'{key}_Name']}'" for key in keys[:8])
        raise ShapeSegError(f"{subject} has several segments ({names}) and none is named 'aorta'; rename that one.")
    layers = mask.voxels.reshape(*mask.voxels.shape[:3], -1)
    voxels = np.zeros(layers.shape[:3], np.uint8)
    drawn = [k for k, plane in enumerate(layers) if plane.any()]
    for key, label in sorted((labels_of or {keys[0]: AORTA}).items(), key=lambda entry: entry[1]):
        try:
            layer, value = layers[..., int(tags[f"{key}_Layer"])], int(tags[f"{key}_LabelValue"])
        except (KeyError, ValueError, IndexError) as error:
            raise ShapeSegError(f"{subject} is damaged: a segment has no layer or label value.") from error
        for k in drawn:
            voxels[k][layer[k] == value] = label
    return Volume(voxels, mask.ijk_to_ras)


def _from_values(mask: Volume, subject: str) -> Volume:
    voxels, values = np.zeros(mask.voxels.shape, np.uint8), set()
    for plane in mask.voxels:
        values.update(np.unique(plane[plane != 0]).tolist())
        if len(values) > 1 and not values <= set(LABELS):
            raise ShapeSegError(
                f"{subject} has values from {min(values):g} to {max(values):g}, but a mask has one value, "
                "or 1 for the aorta, 2 and 3 for the right and left common iliac, and 4 and 5 for the external ones."
            )
    for plane, labels in zip(mask.voxels, voxels, strict=True):
        if plane.any():
            labels[:] = plane if len(values) > 1 else plane > 0
    result = Volume(voxels, mask.ijk_to_ras)
    if any(_is_a_layer(result.upright(), value) for value in values - {AORTA} if AORTA in values):
        raise ShapeSegError(
            f"{subject} has values that lie side by side like lumen and thrombus, not end to end like the aorta (1) "
            "and its iliacs (2 to 5); give all that is inside the outer wall one value."
        )
    return result


def _is_a_layer(upright: Volume, value: float) -> bool:
    """It runs along the aorta's label for a long way. An iliac may too, but only from well below to partway up."""
    levels: dict[float, list[int]] = {AORTA: [], value: []}
    alongside = 0
    for k, plane in enumerate(upright.voxels):
        if not plane.any():
            continue
        aorta, other = plane == AORTA, plane == value
        levels[AORTA] += [k] * bool(aorta.any())
        levels[value] += [k] * bool(other.any())
        if aorta.any() and other.any():
            touching = np.count_nonzero(aorta & binary_dilation(other))
            alongside += touching * upright.spacing_mm[:2].mean() > _SHORTEST_BORDER_MM
    slice_mm = upright.spacing_mm[2]
    below_mm = (levels[AORTA][0] - levels[value][0]) * slice_mm
    short_of_top_mm = (levels[AORTA][-1] - levels[value][-1]) * slice_mm
    return bool(alongside * slice_mm > _SHORTEST_LAYER_MM and min(below_mm, short_of_top_mm) < _END_MM)


def onto_grid(labels: Volume, scan: Volume) -> tuple[Volume, tuple[str, ...]]:
    """The nearest label at each of the scan's voxels, and a warning if that loses part of the mask."""
    mask_to_scan, shift = np.linalg.solve(scan.ijk_to_ras, labels.ijk_to_ras), np.eye(4)
    shift[:3, 3] = mask_to_scan[:3, 3].round()
    start_kji, shape = shift[2::-1, 3].astype(int), labels.voxels.shape
    is_a_box = (np.abs(mask_to_scan - shift) @ [*shape[::-1], 1]).max() < _SAME_GRID_VOXELS
    if is_a_box and shape == scan.voxels.shape and not start_kji.any():
        return Volume(labels.voxels, scan.ijk_to_ras), ()

    placed = Volume(np.zeros(scan.voxels.shape, np.uint8), scan.ijk_to_ras)
    # Slicer keeps a segmentation as a box of its scan's voxels.
    if is_a_box and (start_kji >= 0).all() and (start_kji + shape <= scan.voxels.shape).all():
        placed.voxels[tuple(map(slice, start_kji, start_kji + shape))] = labels.voxels
        return placed, ()
    return placed, _resample(labels, placed)


def _resample(labels: Volume, target: Volume) -> tuple[str, ...]:
    inside_ijk = target.to_ijk(labels.to_ras(np.transpose(np.nonzero(labels.voxels))[:, ::-1]))
    size_ijk = np.array(target.voxels.shape[::-1])
    share_outside = np.mean(((inside_ijk < -1) | (inside_ijk > size_ijk)).any(axis=1))
    if share_outside > _ALL_OUTSIDE:
        raise ShapeSegError(f"The mask does not belong to this scan: {share_outside:.0%} of it lies outside the scan.")
    margin = labels.spacing_mm.max() / target.spacing_mm + 1
    low, high = np.clip([inside_ijk.min(axis=0) - margin, inside_ijk.max(axis=0) + margin + 1], 0, size_ijk).astype(int)
    box = target.crop(tuple(map(slice, low[::-1], high[::-1])))
    box_to_mask = np.linalg.inv(labels.ijk_to_ras) @ box.ijk_to_ras
    affine_transform(labels.voxels.T, box_to_mask, output=box.voxels.T, order=0, mode="grid-constant")
    cut = (f"{share_outside:.0%} of the mask lies outside the scan and was left out.",)
    return cut if share_outside > _SOME_OUTSIDE else ()
