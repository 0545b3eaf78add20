import ipaddress
import socket
import subprocess
import sys
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import psutil
import pytest

from tests.support import refusal, scored, start, state_of, wait_until

pytestmark = pytest.mark.skipif(not find_spec("ray"), reason="needs the ray extra")


def is_loopback(text):
    address = ipaddress.ip_address(text)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def test_a_local_cluster_stays_on_loopback_and_gives_the_same_history(tmp_path, config, unbroken):
    process = start("search", "--config", config, "--ray", "local", "--workers", 2, "--out", "run")
    wait_until(lambda: scored(tmp_path / "run") >= 1, process)
    addresses, driver = set(), psutil.Process(process.pid)
    for each in (driver, *driver.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            assert "dashboard.py" not in " ".join(each.cmdline())
            addresses |= {
                end.ip for link in each.net_connections("tcp") for end in (link.laddr, link.raddr) if end
            }
    errors = process.communicate()[1]
    assert process.returncode == 0, errors
    assert addresses and all(map(is_loopback, addresses)), addresses
    assert state_of(tmp_path / "run") == state_of(unbroken)


def test_a_search_outlives_one_of_two_nodes(tmp_path, config, unbroken):
    command = [sys.executable, Path(__file__).with_name("two_nodes.py"), config, "run"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=240)
    assert result.returncode == 0, result.stderr
    assert "stopping a node with 1 actor" in result.stdout
    for ours, plain in zip(state_of(tmp_path / "run").history, state_of(unbroken).history, strict=True):
        condition = plain.scores["ntk_condition"]
        assert ours.genome == plain.genome
        assert ours.scores == {"custom": pytest.approx(-condition, rel=0.01)}


def test_a_dead_address_is_refused(config):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        assert "No Ray cluster answers" in refusal("search", "--config", config, "--ray", address)
