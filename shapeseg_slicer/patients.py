"""Whose image a node is, as far as the DICOM module has told the scene."""

import hmac
import secrets
from contextlib import suppress
from datetime import date

import slicer

from shapeseg.io.dicom_study import Study
from shapeseg_slicer.nodes import Node

SECRET_SETTING = "ShapeSeg/PseudonymSecret"


def study_of(node: Node) -> Study:
    """From the patient and the study under which the node stands in the Data module."""
    hierarchy, names = slicer.mrmlScene.GetSubjectHierarchyNode(), slicer.vtkMRMLSubjectHierarchyConstants
    if not (item := hierarchy.GetItemByDataNode(node)):
        return Study()
    day = None
    with suppress(ValueError):
        day = date.fromisoformat(hierarchy.GetAttributeFromItemAncestor(item, names.GetDICOMStudyDateAttributeName()))
    return Study(hierarchy.GetAttributeFromItemAncestor(item, names.GetDICOMPatientIDAttributeName()).strip(), day)


def pseudonym_of(node: Node) -> str:
    """The same for all of one patient's images, and empty if the patient is not known.

    Patient IDs are few enough to try them all against a plain hash, so the key stays in this user's settings.
    """
    if not (patient_id := study_of(node).patient_id):
        return ""
    settings = slicer.app.userSettings()
    if not (secret := settings.value(SECRET_SETTING)):
        settings.setValue(SECRET_SETTING, secret := secrets.token_hex(32))
    return f"patient_{hmac.new(secret.encode(), patient_id.encode(), 'sha256').hexdigest()[:16]}"
