from dataclasses import replace

import pytest

from analytic_aorta import Aorta, sheet_of
from shapeseg.aorta.growth import compare
from shapeseg.aorta.measure import measure

SMALL, LARGE = Aorta(sac_mm=48), Aorta(sac_mm=54, tilt_deg=12)


@pytest.fixture(scope="module")
def earlier():
    return sheet_of(SMALL)


@pytest.fixture(scope="module")
def later():
    return sheet_of(LARGE)


def suggested(sheet, renal_ras):
    return measure(sheet.vessels, replace(sheet.landmarks, renal_ras=renal_ras, renal_confirmed=False))


def test_growth_is_the_true_growth(earlier, later):
    growth = compare(earlier, later, 730.5)
    before_ml, after_ml = SMALL.truth["sac_volume_ml"], LARGE.truth["sac_volume_ml"]
    assert growth["diameter_change_mm"].value == pytest.approx(6, abs=0.3)
    assert growth["diameter_growth_mm_per_year"].value == pytest.approx(3, abs=0.2)
    assert growth["volume_change_ml"].value == pytest.approx(after_ml - before_ml, abs=1)
    assert growth["volume_change_percent"].value == pytest.approx(100 * (after_ml / before_ml - 1), abs=1)
    assert not growth.warnings


@pytest.mark.parametrize(("days", "cause"), [(None, "unknown"), (90, "six months")])
def test_there_is_no_yearly_rate_without_a_long_interval(earlier, later, days, cause):
    assert cause in compare(earlier, later, days)["diameter_growth_mm_per_year"].reason


def test_suggestions_that_differ_are_not_growth(earlier):
    growth = compare(suggested(earlier, SMALL.at(52)), suggested(earlier, SMALL.at(38)))
    assert growth["volume_change_ml"].value == 0
    assert growth["volume_change_ml"].unconfirmed


def test_a_shorter_scan_is_compared_over_what_both_show(earlier):
    mask = SMALL.mask((1, 1, 2))
    short = sheet_of(SMALL, mask.crop((slice(45, None), slice(None), slice(None))))
    growth = compare(earlier, short)
    assert growth["stretch_length_mm"].value == pytest.approx(98, abs=3)
    assert growth["volume_change_percent"].value == pytest.approx(0, abs=1)
    assert "can't be found" in compare(earlier, suggested(short, None))["diameter_change_mm"].reason
