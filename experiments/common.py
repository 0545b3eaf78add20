"""What every experiment shares: its result file, timing, and the table of Reg genomes."""

import argparse
import csv
import json
import os
import platform
import re
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import psutil
import torch

from lonas.runtime.hardware import choose_device, has_fast_bfloat16, synchronize
from lonas.storage.files import write_atomically

RESULTS = Path("results")
# Resumable work in progress, which git ignores.
WORK = RESULTS / "runs" / "experiments"
_used_origins: dict[str, dict[str, Any]] = {}


def parser(description: str | None) -> argparse.ArgumentParser:
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("--device", default="auto", type=choose_device)
    return arguments


def hardware(device: torch.device) -> dict[str, Any]:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return {
        "cpu": names[0] if names else platform.processor(),
        "cpu_bfloat16": has_fast_bfloat16(torch.device("cpu")),
        "threads": torch.get_num_threads(),
        "gpu": torch.cuda.get_device_name(device) if device.type == "cuda" else None,
    }


def _git(*words: str) -> str:
    command = ["git", "-C", str(Path(__file__).parents[1]), *words]
    return subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL).strip()


def _commit() -> str | None:
    """Of the checkout that this code lies in, if it is one. New results do not make it dirty."""
    with suppress(OSError, subprocess.CalledProcessError):
        changed = _git("diff", "--name-only", "HEAD", "--", ":!results")
        return _git("describe", "--always") + "-dirty" * bool(changed)
    return None


def provenance(device: torch.device) -> dict[str, Any]:
    threads = [f"{name}={os.environ[name]}" for name in ("OMP_NUM_THREADS",) if name in os.environ]
    # Results are committed, so they hold no path of one machine.
    project = RESULTS.resolve().parent
    words = [
        os.path.relpath(word, project) if Path(word).is_absolute() else word for word in sys.orig_argv[1:]
    ]
    return {
        "command": shlex.join([*threads, "python", *words]),
        "commit": _commit(),
        "versions": {
            "python": platform.python_version(),
            "torch": torch.__version__,
            "deap": version("deap"),
        },
        "hardware": hardware(device),
    }


def _rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _rounded(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_rounded(each) for each in value]
    return float(f"{value:.5g}") if isinstance(value, float) else value


def write_result(name: str, device: torch.device, figures: dict[str, Any]) -> None:
    origin = provenance(device)
    if origins := list(
        _used_origins.values()
    ):  # Today's versions and hardware may only have added the steps up.
        origin = {"command": origin["command"]} | (origins[0] if len(origins) == 1 else {"origins": origins})
    text = json.dumps(_rounded(origin | figures), indent=1, ensure_ascii=False)
    # A list or object of plain values goes on one line.
    text = re.sub(r"[\[{][^\[\]{}]{0,400}[\]}]", lambda flat: re.sub(r"\n *", " ", flat[0]), text)
    write_atomically(RESULTS / f"{name}.json", f"{text}\n".encode())
    print(f"Wrote {RESULTS / name}.json")


class Step(NamedTuple):
    """A figure, and the versions and hardware that measured it."""

    value: Any
    origin: dict[str, Any]

    def used(self) -> Any:
        """Return the figure, and credit its origin in this process's result file."""
        _used_origins[json.dumps(self.origin, sort_keys=True)] = self.origin
        return self.value


def stored_step(name: str, compute: Callable[[], Any]) -> Step:
    """Compute a step once, so that a stopped experiment carries on. Delete WORK to start again."""
    path = WORK / "steps" / f"{name}.json"
    if not path.exists():
        origin = provenance(choose_device())
        write_atomically(
            path, json.dumps([compute(), {key: origin[key] for key in ("versions", "hardware")}]).encode()
        )
    return Step(*json.loads(path.read_text()))


def remembered(name: str, compute: Callable[[], Any]) -> Any:
    return stored_step(name, compute).used()


def seconds_for(work: Callable[[], object], device: torch.device) -> float:
    synchronize(device)
    began = time.perf_counter()
    work()
    synchronize(device)
    return time.perf_counter() - began


def lonas_command(*arguments: object) -> list[str]:
    return [sys.executable, "-m", "lonas", *map(str, arguments)]


class Usage(NamedTuple):
    seconds: float
    peak_mb: float
    unpageable_mb: list[float]
    """Resident memory with no file behind it, five times a second."""


def measured(command: list[str]) -> Usage:
    """Run a command as a user would, from start-up to exit."""
    began, samples = time.perf_counter(), []
    with tempfile.TemporaryFile() as output:
        process = psutil.Popen(command, stdout=output)
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            memory = process.memory_info()
            if memory.rss:
                samples.append((memory.rss - getattr(memory, "shared", 0)) / 1e6)
            time.sleep(0.2)
    if ended[1]:
        raise SystemExit(f"Failed: {shlex.join(command)}")
    return Usage(time.perf_counter() - began, ended[2].ru_maxrss * 1024 / 1e6, samples)


def read_rows(path: Path) -> list[dict[str, str]]:
    with path.open(newline="") as file:
        return list(csv.DictReader(file))
