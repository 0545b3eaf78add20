import resource
import signal
import subprocess
import sys

import pytest

import lonas
from tests.support import TINY, as_json, invoke, refusal, scored, start, state_of, tiny_config, wait_until

LONGER = {"generations": 12, "draws": 3, "fitness": "blend"}


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    return state_of(lonas.search(out=tmp_path_factory.mktemp("longer"), **TINY | LONGER).folder)


@pytest.fixture
def search(tmp_path):
    return ["search", "--config", tiny_config(tmp_path / "longer.toml", **LONGER), "--out", tmp_path / "run"]


def test_sigkill_in_the_first_population_and_later(tmp_path, search, expected):
    run = tmp_path / "run"
    for command, count in ((search, 2), (["resume", run], 12)):
        process = start(*command)
        wait_until(lambda count=count: scored(run) >= count, process)
        process.kill()
        process.communicate()
        assert count <= scored(run) < len(expected.history)
    (run / ".checkpoint.json.partial").write_text('{"format": "lon')  # What a kill in mid-write leaves.
    invoke("resume", run)
    assert state_of(run) == expected


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_live_run_can_be_read_but_not_written_and_stops_cleanly(tmp_path, search, expected, number):
    run, process = tmp_path / "run", start(*search)
    wait_until(lambda: scored(run) >= 3, process)
    process.send_signal(signal.SIGSTOP)
    assert len(as_json("show", run)["history"]) >= 3
    invoke("report", run)
    assert "Not finished" in (run / "report.html").read_text()
    assert "in use by another" in refusal("resume", run)
    process.send_signal(number)
    process.send_signal(signal.SIGCONT)
    errors = process.communicate()[1]
    assert process.returncode == 128 + number
    assert f"lonas resume {run}" in errors and "Traceback" not in errors
    assert "not finished" in refusal("retrain", run)
    invoke("resume", run)
    assert state_of(run) == expected


def test_a_write_that_runs_out_of_room_loses_nothing(tmp_path, search, expected):
    process = start(*search, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000)))
    errors = process.communicate()[1]
    assert process.returncode == 2
    assert "Cannot write" in errors and "Traceback" not in errors
    assert scored(tmp_path / "run") > 0
    invoke("resume", tmp_path / "run")
    assert state_of(tmp_path / "run") == expected


def test_ctrl_c_while_the_command_loads():
    command = [sys.executable, "-X", "importtime", "-m", "lonas", "search"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "typer" in line)
        process.send_signal(signal.SIGINT)
        errors = process.stderr.read()
    assert process.returncode == 130 and "Stopped" in errors and "Traceback" not in errors


def test_a_stop_that_a_library_turns_into_an_error_is_still_a_stop():
    program = """
import signal, pydantic, typer
from lonas.cli.terminal import running

class Interrupted(pydantic.BaseModel):
    @pydantic.model_serializer
    def serialise(self):
        signal.raise_signal(signal.SIGTERM)

def command():
    with running():
        Interrupted().model_dump_json()

typer.run(command)
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr) == (128 + signal.SIGTERM, "Stopped.\n")
