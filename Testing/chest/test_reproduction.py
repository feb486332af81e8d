"""JSRT's and SCR's files, written here as their owners lay them out, and the table made from them."""

import csv
import os

import numpy as np
import pytest

from shapeseg import ShapeSegError
from shapeseg.chest.phantom import chest_phantom
from shapeseg.chest.structures import STRUCTURES
from shapeseg_training.chest import jsrt, reproduction, reproduction_report
from shapeseg_training.chest.dataset import read_cases
from shapeseg_training.cli import main

FILM, TRUTH = chest_phantom()
LANDMARKS = (2 * TRUTH + 0.5).round(2)
SPLIT = {"train": ["JPCLN001", "JPCLN002", "JPCNN001"], "test": ["JPCNN002"]}


def pfs(landmarks, structures=STRUCTURES):
    blocks = []
    for structure in structures:
        points = [f"  {{ {x}, {y} }}" for x, y in landmarks[structure.span]]
        for label, shown in ((f"{structure.title.lower()} fixed", points[:3]), (structure.title.lower(), points)):
            blocks.append(f"{{\n  [Label={label}]\n  [LineMode=ClosedContour]\n" + ",\n".join(shown) + "\n}")
    return ";\n; Array sets\n;\n\n" + ",\n\n".join(blocks) + "\n"


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.setattr(jsrt, "PAPER_SPLIT", SPLIT)
    folder = tmp_path / "downloads"
    for part in ("All247images", "fold1/landmarks", "fold1/points"):
        (folder / part).mkdir(parents=True)
    (4095 - FILM.pixels).repeat(4, axis=0).repeat(4, axis=1).astype(">u2").tofile(tmp_path / "raw")
    for name in SPLIT["train"] + SPLIT["test"]:
        os.link(tmp_path / "raw", folder / f"All247images/{name}.IMG")
        (folder / f"fold1/landmarks/{name}.pfs").write_text(pfs(LANDMARKS))
        (folder / f"fold1/points/{name}.pfs").write_text(pfs(LANDMARKS[:160]))
    return folder


def test_the_split_is_the_papers():
    train, test = jsrt.PAPER_SPLIT.values()
    assert (len(train), train[-1], len(test), test[-1]) == (160, "JPCNN006", 87, "JPCNN093")


def test_the_films_come_out_bones_bright_under_their_landmarks(source, tmp_path):
    jsrt.convert(source, tmp_path / "films")
    (case,) = read_cases(tmp_path / "films/test", lambda case: case)
    assert np.array_equal(case.film.pixels[::2, ::2], 4 * FILM.pixels)
    assert case.given_px == pytest.approx(LANDMARKS)
    assert case.number("pixel_mm_estimate") == 0.35


@pytest.mark.parametrize(("newline", "encoding"), [("\r\n", "utf-8-sig"), ("\r", "latin-1")])
def test_landmarks_read_the_same_after_an_editor(tmp_path, newline, encoding):
    (tmp_path / "a.pfs").write_text(pfs(LANDMARKS).upper(), encoding, newline=newline)
    assert jsrt.read_pfs(tmp_path / "a.pfs") == pytest.approx(LANDMARKS)


def test_every_faulty_file_is_named_at_once(source, tmp_path):
    images, tables = source / "All247images", source / "fold1/landmarks"
    swapped = np.fromfile(images / "JPCLN001.IMG", ">u2").astype("<u2")
    for name in SPLIT["train"]:
        (images / f"{name}.IMG").unlink()
    swapped.tofile(images / "jpcln001.img")
    (images / "JPCLN002.IMG").write_bytes(b"cut short")
    (tables / "JPCLN001.pfs").write_text(pfs(LANDMARKS, STRUCTURES[:4]))
    (tables / "JPCLN002.pfs").write_text(pfs(2 * LANDMARKS))
    (tables / "JPCNN002.pfs").unlink()
    with pytest.raises(ShapeSegError) as refusal:
        jsrt.convert(source, tmp_path / "films")
    faults = "bytes swapped", "for: left clavicle", "has 9 bytes", "outside SCR's", "missing", "17 landmarks for left_"
    for line, fault in zip(str(refusal.value).splitlines()[1:], faults, strict=True):
        assert fault in line


def test_one_command_gives_the_table_and_a_second_repeats_no_work(source, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(reproduction, "ROWS", {name: reproduction.ROWS[name] for name in ("mean-shape", "nnunet")})
    monkeypatch.setattr(reproduction, "OCCLUSIONS", reproduction_report.OCCLUSIONS[-1:])
    output = tmp_path / "table"
    command = [
        "reproduce",
        "chest",
        "--scale=small",
        "--seeds=1",
        "--steps=1",
        f"--data={source}",
        f"--output={output}",
    ]
    assert main(command) == 0
    table, blanked = (
        {row["Method"]: row for row in csv.DictReader((output / name).read_text().splitlines())}
        for name in ("table.csv", "occlusion_dice.csv")
    )
    assert float(table["Mean shape"]["surface_mm"]) < 0.01 < float(table["nnU-Net"]["surface_mm"])
    assert float(table["Shipped model (another budget)"]["dice"]) > 80
    assert [float(blanked[name]["dice_at_1"]) for name in ("Mean shape", "Shipped model (another budget)")] == [100, 0]
    assert (output / "occlusion.png").exists()

    monkeypatch.setattr(reproduction, "_score", None)
    assert main(command) == 0
    assert main([*command, "--steps", "2"]) == 1
    assert "other steps" in capsys.readouterr().err
