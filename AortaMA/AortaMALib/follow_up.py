"""Growth since an earlier result of the same patient."""

from slicer.i18n import tr as _

from AortaMALib.result import MeasuredAorta, line_of
from shapeseg.aorta.growth import compare
from shapeseg.errors import ShapeSegError
from shapeseg_slicer.patients import study_of
from shapeseg_slicer.result import Line


def follow_up(
    earlier: MeasuredAorta, later: MeasuredAorta, *, days: int, same_patient: bool
) -> tuple[list[Line], list[str]]:
    """The lines and their warnings. With `days` at 0 the interval comes from the scans' dates, if they have any."""
    first, second = study_of(earlier.anchor()), study_of(later.anchor())
    if earlier is later:
        raise ShapeSegError(_("Pick the segmentation of another, earlier scan to compare with."))
    if not same_patient and first.is_another_patient_than(second):
        raise ShapeSegError(
            _("The two scans have different patient IDs; tick 'Same patient' if they are of one person.")
        )
    if not days and first.day and second.day:
        days = (second.day - first.day).days
        if days < 0:
            raise ShapeSegError(_("The earlier scan is dated after this one; select the later scan at the top."))
    growth = compare(earlier.current_sheet(), later.current_sheet(), days or None)
    group = _("Since {name}").format(name=earlier.title)
    # No key, as these rows have no section to show.
    return [line_of(row)._replace(group=group, key="") for row in growth.rows], list(growth.warnings)
