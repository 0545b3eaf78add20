"""A fit and its files, after the photos, the model or the machine have changed."""

import shutil
from pathlib import Path

import pytest
import torch

import lonas
from lonas.deploy.exported import InRuntime
from lonas.runs.timetable import timetable_of_fit
from lonas.training.time_budget import TimeBudget
from tests.support import as_json, invoke, refusal, shorten_fits, stop_at, write_classes, write_scenes

pytest.importorskip("tflite_micro")
COMMAND = "fit", "photos", "--max-flash", "9kB", "--c-header", "--out", "run"
OPTIONS = {"max_flash": "9kB", "c_header": True}


@pytest.fixture(autouse=True, scope="module")
def _few_steps():
    with pytest.MonkeyPatch.context() as patch:
        shorten_fits(patch, 7)
        yield


@pytest.fixture(scope="module")
def finished(tmp_path_factory, _few_steps):
    home = tmp_path_factory.mktemp("finished")
    lonas.fit(write_classes(home / "photos"), home / "run", data_dir=home / "data", **OPTIONS)
    (home / "photos").rename(home / "moved")
    return home


@pytest.fixture
def run(finished):
    shutil.copytree(finished / "moved", "photos")
    return Path(shutil.copytree(finished / "run", "run"))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*") if path.is_file()}


def test_changed_photos_fit_again_and_the_earlier_fit_is_kept(run):
    before = contents(run)
    assert as_json(*COMMAND)["test_images"] == 6 and contents(run) == before
    (run / "notes.txt").write_text("mine")
    write_classes(Path("photos"), classes={"white": (220, 220, 220)})
    assert "run `lonas fit` again" in refusal("resume", run, "--dataset", "photos")
    assert as_json(*COMMAND)["test_images"] == 8 and "white" in (run / "model.labels.txt").read_text()
    assert contents(run / "earlier-1") == before and (run / "notes.txt").exists()


def test_a_move_that_was_killed_is_finished(run):
    before = contents(run)
    (run / "earlier-moving").mkdir()
    (run / "model.tflite").rename(run / "earlier-moving/model.tflite")
    invoke(*COMMAND)
    assert contents(run / "earlier-1") == before


def test_a_fit_whose_photos_have_moved_is_finished_by_resume():
    with stop_at("Train", 2), pytest.raises(KeyboardInterrupt):
        lonas.fit(write_classes(Path("photos")), "run", **OPTIONS)
    Path("photos").rename("moved")
    assert "--dataset" in refusal("resume", "run")
    assert "Bad value for threads" in refusal("resume", "run", "--dataset", "moved", "--threads", 0)
    assert lonas.resume("run", dataset="moved").export.exists() and lonas.evaluate("run").images == 6


def test_the_report_leads_with_the_result_and_comes_back_if_lost(run):
    (run / "report.html").unlink()
    said, page = invoke("resume", run).stdout, (run / "report.html").read_text()
    order = [
        "on 6 test images (95% interval",
        "Costs and limits",
        "Some mistakes",
        "What to do next",
        "bytes of flash",
    ]
    assert sorted(order, key=page.index) == order
    assert " 50k  params, limit set by fit" in said and as_json(*COMMAND)["max_params"] == 50_000


def test_export_keeps_the_fits_format_and_names_its_files(run):
    before = contents(run)
    for flags in ([], ["--c-header"]):
        said = invoke("export", run, "--dataset", "photos", *flags).stdout
        assert all(
            name in said for name in ("model.tflite:", "model.h", "model.labels.txt", "model.tflite.json")
        )
        assert contents(run) == before
    assert not as_json("export", run, "--no-int8", "--dataset", "photos")["int8"]
    assert (run / "model.h").read_bytes() != before["model.h"]


@pytest.mark.parametrize("name", ["x.h", "x.labels.txt", "x.tflite", "x.tflite.json"])
def test_export_replaces_only_its_own_files(run, name):
    command, theirs = (
        ("export", run, "--out", "fw/x.tflite", "--c-header", "--dataset", "photos"),
        Path("fw", name),
    )
    theirs.parent.mkdir()
    theirs.write_text("mine")
    assert name in refusal(*command) and contents(theirs.parent) == {name: b"mine"}
    invoke(*command, "--force")
    invoke(*command)
    if not name.endswith("json"):
        theirs.write_bytes(theirs.read_bytes() + b"an edit")
        assert "--force" in refusal(*command)


def test_a_full_disk_leaves_every_file_of_an_export_as_it_was(run):
    resource, before = pytest.importorskip("resource"), contents(run)
    lonas.export(run, dataset="photos")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before["model.h"]), limits[1]))
    try:
        with pytest.raises(lonas.LonasError, match=r"Cannot write .*model\.h"):
            lonas.export(run, int8=False, dataset="photos")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents(run) == before and not list(run.glob("*.partial"))


def test_an_outdated_or_damaged_export_is_called_so(run):
    first = as_json(*COMMAND)
    lonas.retrain(run, 1, dataset="photos")
    invoke("report", run)
    assert "is outdated" in invoke("show", run).stdout and "is outdated" in (run / "report.html").read_text()
    assert as_json(*COMMAND)["epochs"] == first["epochs"] and "is outdated" in invoke(*COMMAND).stdout
    content = bytearray((run / "model.tflite").read_bytes())
    content[len(content) // 2] ^= 1
    (run / "model.tflite").write_bytes(content)
    assert "checksum" in refusal("predict", run / "model.tflite", "photos")
    assert as_json("show", run)["exports"][0]["status"] == "damaged"


def test_no_class_name_breaks_a_line_of_the_labels():
    names = {"a\u2028b": (40, 40, 40), "c\u2029\x85d": (200, 200, 200)}
    lonas.retrain("lean:conv4", 1, "run", dataset=write_classes(Path("photos"), 3, names))
    assert len(lonas.export("run", "m.tflite").with_suffix(".labels.txt").read_text().splitlines()) == 2


def test_a_late_fit_cuts_its_search_and_a_model_at_chance_fails(monkeypatch):
    monkeypatch.setattr(TimeBudget, "is_past", lambda clock, seconds: True)
    write_scenes(Path("photos"), 25)
    result = invoke(*COMMAND, "--image-size", 12, code=1)
    for words in ("search scored one network", "better than chance"):
        assert words in result.stdout
    assert not list(Path("run").glob("training-*"))
    assert len(timetable_of_fit(Path("run")).epoch_seconds) == 7


@pytest.mark.parametrize("name", ["report.html", "training.json"])
def test_a_users_own_file_is_never_replaced(run, name):
    (theirs := Path("docs", name)).parent.mkdir()
    theirs.write_text("mine")
    assert name in refusal("fit", "photos", "--max-flash", "9kB", "--out", "docs")
    shutil.copy(theirs, run)
    again = ("report", run) if name == "report.html" else ("retrain", "lean:conv4", "--out", "docs")
    assert name in refusal(*again) and theirs.read_text() == (run / name).read_text() == "mine"


def test_every_figure_is_the_exported_files(run, monkeypatch):
    with monkeypatch.context() as patch:  # A file that takes every image for the first class.
        patch.setattr(
            "lonas.deploy.exporting.InRuntime",
            lambda *given: torch.nn.Sequential(InRuntime(*given), Biased()),
        )
        lonas.export(run, dataset="photos")
    invoke("report", run)
    said, page = invoke(*COMMAND, code=1).stdout, (run / "report.html").read_text()
    for text in (said, page):
        assert "green 0% (0 of 2), red 0% (0 of 2), blue 100% (2 of 2)" in text and text.count("33.33%") == 2
    assert page.count("taken for blue") == 4 and "too few distinct test images" in said
    (row,) = as_json("compare", run)
    assert (row["measured"], round(row["test_accuracy"]), round(row["balanced_accuracy"])) == (
        "model.tflite",
        33,
        33,
    )
    assert row["flash"] == (run / "model.tflite").stat().st_size and row["ram"] and row["latency"]


class Biased(torch.nn.Module):
    def forward(self, logits):
        return logits + torch.tensor([100, 0, 0])
