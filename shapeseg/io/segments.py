"""The name, colour and terminology of each structure, for files and for Slicer's nodes alike."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from shapeseg.aorta.labels import (
    AORTA,
    EXTERNAL_ILIAC_OF,
    LEFT_EXTERNAL_ILIAC,
    LEFT_ILIAC,
    RIGHT_EXTERNAL_ILIAC,
    RIGHT_ILIAC,
)
from shapeseg.chest.structures import STRUCTURES


class Code(NamedTuple):
    """A SNOMED CT concept."""

    value: str
    meaning: str


ANATOMICAL_STRUCTURE = Code("123037004", "Anatomical Structure")
_RIGHT, _LEFT = Code("24028007", "Right"), Code("7771000", "Left")
_GENERAL_LIST = "Segmentation category and type - 3D Slicer General Anatomy list"
_DICOM_LIST = "Segmentation category and type - DICOM master list"


@dataclass(frozen=True)
class Segment:
    name: str
    rgb: tuple[int, int, int]
    structure: Code
    side: Code | None = None
    context: str = _GENERAL_LIST

    @property
    def colour(self) -> tuple[float, ...]:
        """From 0 to 1."""
        return tuple(round(channel / 255, 6) for channel in self.rgb)

    @property
    def terminology(self) -> str:
        """As `vtkSegment.SetTerminology` takes it."""
        codes = (ANATOMICAL_STRUCTURE, self.structure, self.side)
        fields = [f"SCT^{code.value}^{code.meaning}" if code else "^^" for code in codes]
        return "~".join([self.context, *fields, "Anatomic codes - DICOM master list", "^^", "^^"])


_ILIAC, _EXTERNAL = Code("73634005", "Common iliac artery"), Code("113269004", "External iliac artery")
AORTA_SEGMENTS = {
    AORTA: Segment("Aorta", (224, 97, 76), Code("15825003", "Aorta")),
    RIGHT_ILIAC: Segment("Right common iliac artery", (240, 165, 80), _ILIAC, _RIGHT, _DICOM_LIST),
    LEFT_ILIAC: Segment("Left common iliac artery", (190, 105, 175), _ILIAC, _LEFT, _DICOM_LIST),
    RIGHT_EXTERNAL_ILIAC: Segment("Right external iliac artery", (235, 215, 110), _EXTERNAL, _RIGHT, _DICOM_LIST),
    LEFT_EXTERNAL_ILIAC: Segment("Left external iliac artery", (135, 125, 215), _EXTERNAL, _LEFT, _DICOM_LIST),
}
CHEST_SEGMENTS = {
    part.name: Segment(part.title, part.colour, Code(*part.snomed), Code(*part.side) if part.side else None)
    for part in STRUCTURES
}
_AORTA_WORDS = {"aorta", "aortic", "aorto", "aneurysm", "aaa"}
# All of these lie inside the outer wall. With any other word, as in "portal thrombus", they are another organ's.
_PART_WORDS = {"lumen", "true", "false", "thrombus", "mural", "intraluminal", "ilt", "wall", "outer", "sac"}
_PART_WORDS |= {"calcium", "calcification", "calcifications"}
_NEIGHBOUR_WORDS = {"valve", "vein", "vena", "internal", "bone", "crest", "lymph", "node", "nodes", "fat"}
_EXTERNAL_WORDS = {"external", "ext", "eia", "reia", "leia"}
_ILIAC_WORDS = {"iliac", "cia", "rcia", "lcia", "eia", "reia", "leia"}
_SIDE_WORDS = {RIGHT_ILIAC: {"right", "r", "rcia", "reia"}, LEFT_ILIAC: {"left", "l", "lcia", "leia"}}


def aorta_label_named(name: str) -> int | None:
    """What another tool's segment is to us: "aorta" or "iliac_artery_left", but not "iliac_vena_left"."""
    words = {word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}
    if words & _NEIGHBOUR_WORDS:
        return None
    if words & _ILIAC_WORDS and not words & {"aorta", "aorto"}:
        side = next((label for label, names in _SIDE_WORDS.items() if words & names), None)
        return EXTERNAL_ILIAC_OF[side] if side and words & _EXTERNAL_WORDS else side
    if words & _EXTERNAL_WORDS:
        return None
    return AORTA if words & _AORTA_WORDS or (words and words <= _PART_WORDS) else None
