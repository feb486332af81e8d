"""The reports as a parser reads them, and as a real browser prints them."""

import re
import shutil
import subprocess
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest

from analytic_aorta import Aorta, sheet_of
from shapeseg.aorta.measure import measure
from shapeseg.aorta.phantom import aneurysm_phantom
from shapeseg.aorta.sheet import UNCONFIRMED, Landmarks
from shapeseg.aorta.trace import trace
from shapeseg.chest.film import Pose
from shapeseg.chest.phantom import chest_phantom
from shapeseg.chest.result import ChestResult
from shapeseg.report.aorta import aorta_report
from shapeseg.report.chest import chest_report

MARKUP = '<script>alert("é")</script>'


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, name, attributes):
        self.tags.append(name)
        self.links += [value for key, value in attributes if key in ("href", "src")]

    def handle_data(self, text):
        self.text += text


@pytest.fixture(scope="module")
def aorta():
    phantom = aneurysm_phantom(85)
    return measure(trace(phantom.labels, phantom.scan), Landmarks(phantom.renal_ras, False)), phantom.scan


@pytest.fixture(scope="module")
def chest():
    film, landmarks = chest_phantom()
    return ChestResult(film, landmarks, np.full(len(landmarks), 2.0), Pose())


def printed_pages(html, folder):
    browser = shutil.which("chromium") or pytest.skip("chromium is not installed")
    (folder / "report.html").write_text(html)
    options = ["--headless", "--no-sandbox", "--disable-background-networking", f"--user-data-dir={folder / 'profile'}"]
    subprocess.run([browser, *options, "--print-to-pdf=report.pdf", "report.html"], cwd=folder, check=True, timeout=60)
    return len(re.findall(rb"/Type\s*/Page\b", (folder / "report.pdf").read_bytes()))


def test_the_aorta_report_shows_every_value_and_note(aorta):
    sheet, scan = aorta
    page = Parsed(aorta_report(sheet, scan, name="phantom", warnings=["From the reader."]))
    for row in sheet.rows:
        assert all(text in page.text for text in (row.text, row.reason, *row.doubts))
    assert all(text in page.text for text in (UNCONFIRMED, "renal (unconfirmed)", "From the reader.", "research use"))
    assert page.tags.count("svg") == 3


def test_reports_are_self_contained_and_keep_names_as_text(aorta, chest):
    pages = aorta_report(*aorta, name=MARKUP, warnings=[MARKUP]), chest_report(chest, name=MARKUP)
    for page in map(Parsed, pages):
        assert "script" not in page.tags
        assert MARKUP in page.text
        assert page.links
        assert all(link.startswith("data:image/") for link in page.links)


def test_a_mask_alone_gets_a_report_that_names_a_hostile_neck():
    text = Parsed(aorta_report(sheet_of(Aorta(neck_mm=30)), None, name="")).text
    assert "Hostile neck: wider than 28 mm." in text
    assert "unconfirmed" not in text


def test_a_turned_negative_film_is_shown_in_its_usual_view(chest):
    pixels = chest.film.pixels
    turned = replace(
        chest,
        film=replace(chest.film, pixels=-np.rot90(pixels, -1).astype(float)),
        landmarks=np.c_[len(pixels) - 1 - chest.landmarks[:, 1], chest.landmarks[:, 0]],
        pose=Pose(quarter_turns=1, negative=True),
    )
    first, second = (chest_report(result, name="") for result in (chest, turned))
    assert re.findall(' d="([^"]*)"', first) == re.findall(' d="([^"]*)"', second)
    assert f"{chest.cardiothoracic_ratio:.2f}" in Parsed(second).text


def test_the_aorta_prints_on_two_pages_even_with_many_warnings(aorta, tmp_path):
    warnings = [f"Warning {number} fills a line." for number in range(8)]
    assert printed_pages(aorta_report(*aorta, name="phantom", warnings=warnings), tmp_path) == 2


def test_a_short_vessels_tall_figure_stays_on_the_first_page(tmp_path):
    pdftotext = shutil.which("pdftotext") or pytest.skip("pdftotext is not installed")
    mask = Aorta().mask((1, 1, 2))
    short = mask.crop(np.s_[-45:, :, :])
    sheet = measure(trace(short, doubts=["A doubt that fills a line and a half. " * 5]))
    assert printed_pages(aorta_report(sheet, None, name=""), tmp_path) == 2
    pages = subprocess.check_output([pdftotext, tmp_path / "report.pdf", "-"], text=True).split("\f")
    assert ["The aorta straightened" in page for page in pages[:2]] == [True, False]


def test_a_doubt_about_every_value_is_marked_at_each_and_written_once_a_page():
    sheet = measure(trace(Aorta().mask((1, 1, 2)), doubts=["Unsure."]))
    text = Parsed(aorta_report(sheet, None, name="")).text.partition("footer {")[2]
    assert text.count("Unsure.") == 2
    assert text.count("*") == 1 + sum(row.value is not None for row in sheet.rows)
    assert f"{sheet['max_diameter_mm'].text} mmIn doubt" in text


def test_the_chest_prints_on_one_page(chest, tmp_path):
    assert printed_pages(chest_report(chest, name="phantom"), tmp_path) == 1
