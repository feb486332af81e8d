"""The sheet's rows, empty: what each value is called and how it is defined."""

from shapeseg.aorta.sheet import Row

DIAMETER, NECK, HOSTILE = "Maximum diameter", "Proximal neck", "Hostile neck"
SAC, ILIACS, CALCIUM = "Sac and bifurcation", "Common iliacs", "Wall calcium"
NECK_LEVELS_MM = (0, 5, 10, 15)
NECK_DIAMETERS = {
    "diameter": ("diameter", "The mean of the major and the minor diameter."),
    "major": ("major diameter", "The section's longest wall-to-wall distance."),
    "minor": ("minor diameter", "The section's width at right angles to its major diameter."),
}


def neck_key(kind: str, level_mm: int) -> str:
    return f"neck_{kind}_at_{level_mm}_mm" if level_mm else f"neck_{kind}_mm"


def _group(group: str, *rows: tuple[str, str, str, str]) -> list[Row]:
    return [Row(key, label, group, unit, definition) for key, label, unit, definition in rows]


def _iliac(side: str) -> list[Row]:
    name = side.capitalize()
    return _group(
        ILIACS,
        (f"{side}_iliac_max_diameter_mm", f"{name} maximum diameter", "mm", "The longest chord of any section."),
        (f"{side}_iliac_landing_diameter_mm", f"{name} landing diameter", "mm", "The mean over the last 15 mm."),
        (f"{side}_iliac_length_mm", f"{name} length", "mm", "Along the centerline, bifurcation to internal iliac."),
        (
            f"renal_to_{side}_iliac_mm",
            f"{name} length from renal",
            "mm",
            "Along the centerline, to the internal iliac.",
        ),
        (f"{side}_iliac_tortuosity_index", f"{name} tortuosity", "", "Length over the straight distance."),
    )


# fmt: off
ROWS = (
    *_group(
        DIAMETER,
        ("max_diameter_mm", "Abdominal maximum diameter", "mm",
         "The longest outer-wall distance on any section normal to the centerline."),
        ("minor_diameter_mm", "Minor diameter", "mm", "The widest section's width at right angles to its calliper."),
        ("equivalent_diameter_mm", "Equivalent diameter", "mm", "Of a circle with the widest section's area."),
        ("axial_diameter_mm", "Axial diameter", "mm",
         "The longest distance on an axial plane. It overreads a tilted vessel; use it only against older reports."),
        ("thoracic_max_diameter_mm", "Thoracic maximum diameter", "mm",
         "The maximum diameter above the estimated level of the diaphragm."),
    ),
    *(
        Row(neck_key(kind, level), f"Neck {name} " + (f"{level} mm below" if level else "at renal"), NECK, "mm", text)
        for kind, (name, text) in NECK_DIAMETERS.items()
        for level in NECK_LEVELS_MM
    ),
    *_group(
        NECK,
        ("neck_length_mm", "Neck length", "mm",
         "From the renal level to where the mean diameter stays 10% wider for 5 mm, or to the point placed there."),
        ("neck_conicity_mm", "Conicity", "mm", "The diameter 10 mm below the renal level minus that at it."),
        ("suprarenal_angle_deg", "Suprarenal angle α", "°",
         "Between the 20 mm above the renal level and the neck. Straight is 0°."),
        ("infrarenal_angle_deg", "Infrarenal angle β", "°", "Between the neck and the next 30 mm. Straight is 0°."),
        ("c_arm_cranial_deg", "C-arm cranial angle", "°",
         "The beam normal to the neck, at LAO 0°, for a supine patient. Negative is caudal."),
    ),
    *_group(
        HOSTILE,
        ("hostile_neck", "Any hostile feature", "", "Yes if any flag below is. A neck is never cleared."),
        ("neck_is_short", "Shorter than 15 mm", "", "By the neck length."),
        ("neck_is_wide", "Wider than 28 mm", "", "By the neck diameter at the renal level."),
        ("neck_is_angled", "Angled over 60°", "", "By the infrarenal angle."),
        ("neck_is_conical", "Reverse taper over 2 mm", "", "By the conicity."),
        ("neck_is_calcified", "Calcium on over 50%", "", "By the neck's calcified circumference."),
    ),
    *_group(
        SAC,
        ("sac_volume_ml", "Sac volume", "ml", "Inside the outer wall, from the renal level to the bifurcation."),
        ("renal_to_bifurcation_mm", "Renal to bifurcation", "mm", "Along the centerline."),
        ("aortic_tortuosity_index", "Aortic tortuosity", "",
         "Length over the straight distance, from the renal level to the bifurcation."),
        ("bifurcation_diameter_mm", "Bifurcation diameter", "mm",
         "The smallest mean diameter in the last 10 mm before the aorta widens into the iliacs."),
    ),
    *_iliac("right"),
    *_iliac("left"),
    *_group(
        CALCIUM,
        ("calcium_volume_mm3", "Calcium volume", "mm³", "Foci from 130 HU and 1 mm² in the mask and a 2 mm rim."),
        ("agatston_score_au", "Agatston score", "AU", "Scaled to 3 mm slices. It is defined for 120 kV."),
        ("neck_calcium_percent", "Calcified neck circumference", "%", "On the neck's most calcified section."),
    ),
)
# fmt: on
