"""An installed copy works outside the checkout. Its dependencies come from this environment."""

import os
import shutil
import subprocess
import sys

import pytest

import lonas
from tests.support import ROOT, state_of


def call(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_installed_copy_searches_and_reports(tmp_path, config, unbroken, route):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(ROOT / "lonas", source / "lonas")
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, source)
    pip, offline = [sys.executable, "-m", "pip"], ["--no-deps", "--no-build-isolation", "--no-index"]
    if route == "wheel":
        call(*pip, "wheel", *offline, source)
        requirement = next(tmp_path.glob("*.whl"))
    else:
        for step in ("init", "add .", "-c user.name=test -c user.email=test@example.com commit -m test"):
            call("git", *step.split(), cwd=source)
        requirement = f"git+{source.as_uri()}"
    call(*pip, "install", *offline, "--target", site, requirement)
    environment = {**os.environ, "PYTHONPATH": str(site)}
    assert call(sys.executable, "-c", "import lonas; print(lonas.__file__)", env=environment).startswith(
        str(site)
    )
    call(site / "bin/lonas", "search", "--config", config, "--out", "run", env=environment)
    call(site / "bin/lonas", "report", "run", env=environment)
    assert state_of(tmp_path / "run") == state_of(unbroken)


def test_every_public_name_resolves():
    assert all(callable(getattr(lonas, name)) for name in lonas.__all__)
