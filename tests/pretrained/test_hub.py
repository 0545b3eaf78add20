"""Downloads, from a stand-in for the hub on this machine."""

import hashlib
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest

import lonas
from lonas.network import hub as lonas_hub
from lonas.network.origin import DEFAULT_DONOR
from lonas.spaces.pretrained.donor import _donor
from lonas.training.time_budget import TimeBudget
from tests.support import invoke, shorten_fits

huggingface_hub = pytest.importorskip("huggingface_hub")
REVISION = lonas_hub.PINNED[DEFAULT_DONOR][0]


@pytest.fixture
def hub(donor, tmp_path, monkeypatch):
    """It serves the tiny donor in the default one's place, after the errors in `failures`."""
    files = {path.name: path.read_bytes() for path in donor.iterdir()}
    state = SimpleNamespace(files=files, requests=[], failures=[], delay=0)

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            state.requests.append(self.path)
            time.sleep(state.delay)
            content = files.get(self.path.rpartition("/")[2], b"")
            self.send_response(state.failures.pop() if state.failures else 200 if content else 404)
            self.send_header("X-Repo-Commit", REVISION)
            self.send_header("ETag", f'"{hashlib.sha256(content).hexdigest()}"')
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            return content

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    address, constants = f"http://127.0.0.1:{server.server_port}", huggingface_hub.constants
    monkeypatch.setattr(constants, "ENDPOINT", address)
    monkeypatch.setattr(
        constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}"
    )
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    digest = hashlib.sha256(files["model.safetensors"]).hexdigest()
    monkeypatch.setitem(lonas_hub.PINNED, DEFAULT_DONOR, (REVISION, digest))
    _donor.cache_clear()
    yield state
    _donor.cache_clear()
    server.shutdown()
    server.server_close()


def fetch(*arguments):
    return lonas_hub.folder_of(DEFAULT_DONOR, "donor", *arguments) / "model.safetensors"


def test_the_pinned_revision_arrives_after_a_503_off_the_clock_and_then_needs_no_network(hub):
    hub.failures, clock = [503], TimeBudget(60, time.monotonic())
    began, spent = time.monotonic(), clock.spent
    assert fetch(clock.paused).read_bytes() == hub.files["model.safetensors"]
    assert clock.spent - spent < (time.monotonic() - began) / 2
    assert all(REVISION in path for path in hub.requests if "/resolve/" in path)
    hub.requests.clear()
    assert lonas_hub.pretrained_model(DEFAULT_DONOR, "donor") and not hub.requests


def test_a_damaged_cache_is_fetched_again_and_a_wrong_download_is_refused(hub):
    whole = (path := fetch()).read_bytes()
    path.write_bytes(damaged := whole[:-70_000] + bytes(70_000))
    assert fetch().read_bytes() == whole
    path.write_bytes(damaged)
    hub.failures = [403] * 9
    with pytest.raises(lonas.LonasError, match=f"{path.parent} is damaged"):
        fetch()
    hub.failures, hub.files["model.safetensors"] = [], damaged
    with pytest.raises(lonas.LonasError, match="SHA-256"):
        fetch()


def test_a_fit_says_that_it_had_no_donor_and_fits_again_once_there_is_one(hub, photos, monkeypatch):
    shorten_fits(monkeypatch, 4)
    hub.failures, command = (
        [403] * 99,
        ("fit", photos, "--format", "tflite", "--out", "run", "--image-size", 48),
    )
    assert "had no donor" in invoke(*command).stdout and "had no donor" in invoke(*command).stdout
    assert "had no donor" in Path("run/report.html").read_text() and not Path("run/earlier-1").exists()
    hub.failures = []
    said = invoke(*command).stdout
    assert (
        "Trained pretrained:" in said and "no donor" not in said and Path("run/earlier-1/fit.json").exists()
    )
