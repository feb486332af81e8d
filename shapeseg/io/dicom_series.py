"""From loose slices to the stacks that are CT volumes, and the choice of one."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from shapeseg.errors import ShapeSegError
from shapeseg.io.dicom_frames import PASS_TAGS, Frame

MIN_SLICES = 3
SAME_PLACE_MM = 0.02
_SAME_AXES_MM = 1e-3
_MAX_LISTED = 20


@dataclass(frozen=True, eq=False)
class Stack:
    """Parallel slices from one pass, in order along their normal, no two in the same place."""

    id: str
    frames: list[Frame]

    def __str__(self) -> str:
        step_mm = np.median(np.diff(depths_mm(self.frames)))
        facts = [self.frames[0].description, f"{len(self.frames)} slices {step_mm:.3g} mm apart"]
        return f"{self.id} ({', '.join(filter(None, facts))})"


def depths_mm(frames: list[Frame]) -> np.ndarray:
    normal = np.cross(*frames[0].axes_lps)
    return np.array([frame.position_lps for frame in frames]) @ normal / (np.linalg.norm(normal) or 1)


def find_stacks(frames: list[Frame]) -> list[Stack]:
    """A stack's id is its series number, with .1, .2 and so on where several share one."""
    # Some anonymisers and exporters make up a series UID for each file.
    return _stacks(frames) or _stacks([replace(frame, series_uid=frame.visit + frame.description) for frame in frames])


def _stacks(frames: list[Frame]) -> list[Stack]:
    # A file copied twice is one slice. Some anonymisers give every slice the same UID.
    unique = {(frame.uid, frame.series_uid, frame.index, frame.passes, *frame.position_lps): frame for frame in frames}
    parts = [
        [part[index] for index in np.argsort(depths_mm(part))]
        for parallel in _parallel_sets(list(unique.values()))
        for part in _rejoined(_split_passes(parallel))
        if len(part) >= MIN_SLICES
    ]
    parts.sort(key=lambda part: (part[0].series_number.zfill(12), part[0].series_uid))
    totals, seen = Counter(part[0].series_number for part in parts), Counter[str]()
    stacks = []
    for part in parts:
        seen[number := part[0].series_number] += 1
        stacks.append(Stack(number if totals[number] == 1 else f"{number}.{seen[number]}", part))
    return stacks


def choose_stack(stacks: list[Stack], series: str | None, subject: str) -> Stack:
    """`series` is a stack's id, its series number or its SeriesInstanceUID."""
    matches = [
        stack
        for stack in stacks
        if series in (None, stack.id, stack.frames[0].series_number, stack.frames[0].series_uid)
    ]
    if len(matches) == 1:
        return matches[0]
    choices = matches or stacks
    listing = "; ".join([*map(str, choices[:_MAX_LISTED]), *["…"] * (len(choices) > _MAX_LISTED)])
    problem = f"holds {len(matches)} CT volumes" if matches else f"has no CT volume '{series}'"
    raise ShapeSegError(f"{subject} {problem}; choose one with --series: {listing}.")


def _parallel_sets(frames: list[Frame]) -> list[list[Frame]]:
    by_series: dict[tuple[object, ...], list[list[Frame]]] = defaultdict(list)
    for frame in frames:
        sets = by_series[frame.series_uid, frame.series_number, frame.shape]
        for members in sets:
            if np.abs(members[0].axes_lps - frame.axes_lps).max() < _SAME_AXES_MM:
                members.append(frame)
                break
        else:
            sets.append([frame])
    return [members for sets in by_series.values() for members in sets]


def _rejoined(parts: list[list[Frame]]) -> list[list[Frame]]:
    """Runs of slices that lie end to end on one grid are one volume, though a clock or a counter wrapped round."""
    frames = [frame for part in parts for frame in part]
    if len(parts) == 1:
        return parts
    order = np.argsort(depths_mm(frames))
    steps_mm = np.diff(depths_mm(frames)[order])
    usual_mm = np.median(steps_mm)
    seams = np.count_nonzero(np.diff(np.repeat(range(len(parts)), list(map(len, parts)))[order]))
    on_one_grid = max(0.8 * usual_mm, SAME_PLACE_MM) < steps_mm.min() and steps_mm.max() < 2.2 * usual_mm
    return [frames] if on_one_grid and seams <= len(frames) / 5 else parts


def _split_passes(frames: list[Frame], level: int = 0) -> list[list[Frame]]:
    """Contrast phases often share a series, at repeated or interleaved positions."""
    if level == len(PASS_TAGS):
        return _split_repeats(frames)
    sweeps = _sweeps(frames, level)
    # Tags that an anonymiser shuffled, or that count position by position, give many short sweeps.
    in_stacks = sum(len(sweep) for sweep in sweeps if len(sweep) >= MIN_SLICES and _is_even(sweep))
    believable = len(sweeps) == 1 or (in_stacks >= 0.9 * len(frames) and len(frames) >= 4 * len(sweeps))
    # A tag that has one value in each sweep needs no such proof.
    named = len({frame.passes[level] for frame in frames}) == len(sweeps) <= len(frames) / MIN_SLICES
    return [part for sweep in (sweeps if believable or named else [frames]) for part in _split_passes(sweep, level + 1)]


def _sweeps(frames: list[Frame], level: int) -> list[list[Frame]]:
    """Blocks of slices that share a tag's value are one sweep for as long as the table keeps moving the same way."""
    depth_mm = dict(zip(frames, depths_mm(frames), strict=True))
    sweeps: list[list[Frame]] = []
    last_low = last_high = heading = 0.0
    for _, group in groupby(sorted(frames, key=lambda frame: frame.passes[level]), lambda frame: frame.passes[level]):
        block = sorted(group, key=depth_mm.__getitem__)
        low, high = depth_mm[block[0]], depth_mm[block[-1]]
        # Neighbouring blocks of a step-and-shoot scan may share the slice where they meet.
        slack = SAME_PLACE_MM if high - low > SAME_PLACE_MM else -SAME_PLACE_MM
        move = float(low > last_high - slack) - float(high < last_low + slack)
        if sweeps and move != 0 and heading in (0, move):
            seam_mm = last_high if move > 0 else last_low
            sweeps[-1] += [frame for frame in block if abs(depth_mm[frame] - seam_mm) > SAME_PLACE_MM]
            heading = move
        else:
            sweeps.append(block)
            heading = 0
        last_low, last_high = low, high
    return sweeps


def _is_even(frames: list[Frame]) -> bool:
    steps_mm = np.diff(np.sort(depths_mm(frames)))
    return bool(np.mean(np.isclose(steps_mm, np.median(steps_mm), rtol=0.2)) > 0.8)


def _split_repeats(frames: list[Frame]) -> list[list[Frame]]:
    """The first slice taken at each position, then the second, and so on."""
    all_depths_mm = depths_mm(frames)
    order = np.argsort(all_depths_mm)
    parts: dict[int, list[Frame]] = defaultdict(list)
    for place in np.split(order, np.flatnonzero(np.diff(all_depths_mm[order]) > SAME_PLACE_MM) + 1):
        for rank, frame in enumerate(sorted((frames[index] for index in place), key=lambda f: (f.passes, f.index))):
            parts[rank].append(frame)
    return list(parts.values())
