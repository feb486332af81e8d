"""A small CT in every format, and seeded ways to damage a file."""

from ct_files import compress, ct_slices, save, small_ct, write_dicom

FORMATS = [".nii", ".nii.gz", ".nrrd", "packed.nrrd", ".mha", "packed.mha", "dicom", "JPEG", "JPEG2000"]
CHECKSUMMED = (".nii.gz", "packed.nrrd", "packed.mha")


def clean(folder, form):
    """What to read, and a file in it to damage."""
    if "." in form:
        return (save(small_ct(), folder / f"ct{form}", compress=form in CHECKSUMMED),) * 2
    slices = ct_slices(small_ct(), PixelRepresentation=0)
    write_dicom(folder, slices[:5] + slices[6:])
    write_dicom(folder, [slices[5] if form == "dicom" else compress(slices[5], form)])
    return folder, folder / "IM11"


def cut(content, rng):
    return content[: rng.integers(len(content) - 1)]


def scribbled(low, high):
    def damage(content, rng):
        for place in rng.integers(low, high or len(content), 3):
            content[place] ^= rng.integers(1, 256)
        return content

    return damage
