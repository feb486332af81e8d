"""A small CT that is the same under no flip or turn, and the DICOM files that scanners would make of it."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import CTImageStorage, EnhancedCTImageStorage, ExplicitVRLittleEndian, generate_uid

from shapeseg.io.itk import LPS_TO_RAS, to_image
from shapeseg.volume import Volume

STUDY, FRAME_OF_REFERENCE = generate_uid(entropy_srcs=["study"]), generate_uid(entropy_srcs=["frame"])
PATIENT_NAME, PATIENT_ID = "Müller^Zoë", "MRN-40471"
_MACROS = {
    "PlanePositionSequence": ["ImagePositionPatient"],
    "PixelValueTransformationSequence": ["RescaleSlope", "RescaleIntercept"],
    "FrameContentSequence": ["TemporalPositionIndex"],
}
_SHARED_MACROS = {
    "PlaneOrientationSequence": ["ImageOrientationPatient"],
    "PixelMeasuresSequence": ["PixelSpacing", "SliceThickness"],
}


def small_ct(slices=12, seed=0):
    """Air, fat, muscle and a bone. Values rise evenly from slice to slice, so interpolating between them is exact."""
    k, j, i = np.indices((slices, 28, 32))
    radius = np.hypot((i - 17) / 14, (j - 13) / 11)
    voxels = np.select([np.hypot(i - 12, j - 18) < 2, radius < 0.7, radius < 1], [600, 40, -100], -1000)
    voxels += 2 * k + np.random.default_rng(seed).integers(0, 12, (28, 32))
    ijk_to_lps = np.array([[0.75, 0, 0, -20.5], [0, 0.5, 0, 31], [0, 0, 2.5, -300.25], [0, 0, 0, 1]])
    return Volume(voxels.astype(np.int16), LPS_TO_RAS @ ijk_to_lps)


def save(volume, path, compress=False):
    sitk.WriteImage(to_image(volume), str(path), compress)
    return path


def assert_same(found, expected, tolerance_hu=0):
    found, expected = found.upright(), expected.upright()
    np.testing.assert_allclose(found.ijk_to_ras, expected.ijk_to_ras, atol=1e-3)
    np.testing.assert_allclose(found.voxels, expected.voxels, atol=tolerance_hu)


def ct_slices(volume, *, series=2, intercept=-1024, **tags):
    """A dataset for each k."""
    ijk_to_lps, spacing_mm = LPS_TO_RAS @ volume.ijk_to_ras, volume.spacing_mm
    slices = []
    for k, plane in enumerate(volume.voxels):
        dataset = Dataset()
        dataset.update(
            {
                "SpecificCharacterSet": "ISO_IR 192",
                "SOPClassUID": CTImageStorage,
                "SOPInstanceUID": generate_uid(),
                "StudyInstanceUID": STUDY,
                "FrameOfReferenceUID": FRAME_OF_REFERENCE,
                "SeriesInstanceUID": generate_uid(entropy_srcs=[str(series)]),
                "SeriesNumber": series,
                "InstanceNumber": k + 1,
                "Modality": "CT",
                "PatientName": PATIENT_NAME,
                "PatientID": PATIENT_ID,
                "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
                "ImagePositionPatient": (ijk_to_lps @ [0, 0, k, 1])[:3].round(4).tolist(),
                "ImageOrientationPatient": (ijk_to_lps[:3, :2] / spacing_mm[:2]).T.ravel().round(7).tolist(),
                "PixelSpacing": spacing_mm[1::-1].round(6).tolist(),
                "SliceThickness": round(spacing_mm[2], 4),
                "Rows": plane.shape[0],
                "Columns": plane.shape[1],
                "SamplesPerPixel": 1,
                "PhotometricInterpretation": "MONOCHROME2",
                "BitsAllocated": 16,
                "BitsStored": 16,
                "HighBit": 15,
                "PixelRepresentation": 1,
                "RescaleSlope": 1,
                "RescaleIntercept": intercept,
                **tags,
            }
        )
        dataset.add_new("PixelData", "OW", (plane.astype(int) - intercept).astype("<i2").tobytes())
        dataset.file_meta = FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        slices.append(dataset)
    return slices


def write_dicom(folder, slices):
    """Under names without an extension, whose order says nothing."""
    folder.mkdir(parents=True, exist_ok=True)
    first = len(list(folder.iterdir()))
    for number, dataset in zip(np.random.default_rng(0).permutation(len(slices)), slices, strict=True):
        dataset.save_as(folder / f"IM{first + number}", enforce_file_format=True)
    return folder


def enhanced(slices):
    """One multi-frame dataset. It uses up the slices."""

    def groups(dataset, macros):
        item = Dataset()
        for sequence, keywords in macros.items():
            macro = Dataset()
            for keyword in filter(dataset.__contains__, keywords):
                macro.add(dataset.pop(keyword))
            setattr(item, sequence, [macro])
        return item

    whole = slices[0]
    whole.SOPClassUID, whole.NumberOfFrames = EnhancedCTImageStorage, len(slices)
    whole.PerFrameFunctionalGroupsSequence = [groups(dataset, _MACROS) for dataset in slices]
    whole.SharedFunctionalGroupsSequence = [groups(whole, _SHARED_MACROS)]
    whole.PixelData = b"".join(dataset.PixelData for dataset in slices)
    return whole


def compress(dataset, codec):
    """Losslessly and in place: "JPEG" and "JPEG2000" by GDCM, or a transfer syntax that pydicom encodes."""
    if isinstance(codec, pydicom.uid.UID):
        dataset.compress(codec, generate_instance_uid=False)
        return dataset
    with TemporaryDirectory() as folder:
        path = str(Path(folder, "packed.dcm"))
        sitk.WriteImage(sitk.GetImageFromArray(dataset.pixel_array), path, True, compressor=codec)
        packed = pydicom.dcmread(path)
    assert packed.file_meta.TransferSyntaxUID.is_compressed
    dataset["PixelData"] = packed["PixelData"]
    dataset.file_meta.TransferSyntaxUID = packed.file_meta.TransferSyntaxUID
    return dataset


def ct_around(labels):
    """Blood in fat, which is enough for measuring a mask."""
    return Volume(np.where(labels.voxels > 0, 45, -90).astype(np.int16), labels.ijk_to_ras)
