"""`fit --pareto`."""

import shutil
from itertools import pairwise
from pathlib import Path

import pytest

import lonas
from lonas.fitting import run
from tests.support import as_json, invoke, picture, refusal, shorten_fits, write_classes

pytest.importorskip("ai_edge_litert")
LIMITS = {"target": "cortex-m4", "max_latency": 40, "max_flash": "30kB"}


def test_a_front_that_is_stopped_carries_on_and_each_member_is_a_whole_fit(tmp_path, monkeypatch, caplog):
    shorten_fits(monkeypatch, 5)
    caplog.set_level("INFO", "lonas")
    photos, real = write_classes(tmp_path / "photos"), run.write_export

    def stopping(folder, *rest, **named):
        if folder.name == "member-2":
            raise KeyboardInterrupt
        return real(folder, *rest, **named)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(run, "write_export", stopping)
        lonas.fit(photos, "front", pareto=True, **LIMITS)
    assert "Member 2 of 3" in caplog.text and "Carrying on" not in caplog.text
    assert len({each.read_bytes() for each in Path("front").rglob("split-*.json")}) == 1
    first = Path("front/member-1/model.tflite").stat().st_mtime_ns
    assert "lonas resume front" in refusal("show", "front")
    moved = Path(shutil.move(photos, tmp_path / "moved"))
    result = lonas.resume("front", dataset=moved)
    assert result.export.stat().st_mtime_ns == first and result.export == result.front[0].export
    latencies = [each.latency for each in result.front]
    assert len(latencies) == 3 and latencies[0] <= 40 and latencies[0] > 6 * latencies[2]
    assert all(slower > 2 * faster for slower, faster in pairwise(latencies))
    assert all(each.flash <= 30_000 for each in result.front) and result.within_limits
    assert [each["genome"] for each in as_json("show", "front")["front"]] == [
        each.genome for each in result.front
    ]
    assert "member-3/model.tflite" in invoke("resume", "front").stdout
    assert Path("front/report.html").read_text().count("<svg") == 1
    assert len(as_json("compare", *(each.folder for each in result.front))) == 3
    assert lonas.predict(result.front[2].export, moved / "red")
    assert lonas.export("front/member-3", "fast.tflite", dataset=moved).exists()

    picture((200, 30, 30), 99).save(moved / "red/new.png")
    again = lonas.fit(moved, "front", pareto=True, **LIMITS)
    assert Path("front/earlier-1/member-3/model.tflite").exists() and again.export.stat().st_mtime_ns > first


def test_a_front_cannot_start_from_an_earlier_model():
    assert "Give one of them" in refusal("fit", "--pareto", "--init", "earlier")
