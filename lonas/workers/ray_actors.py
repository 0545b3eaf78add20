"""Workers as Ray actors, on one machine or many."""

import logging
import os
import socket
import sys
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any
from unittest import mock

from lonas.errors import LonasError, missing_extra
from lonas.workers.pool import Service, Setup, WorkerDied

LOOPBACK = "127.0.0.1"
# Ray reads these as it is imported. The second, despite its name, binds it to loopback on Linux too.
LOCAL_ENVIRONMENT = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


@contextmanager
def without_api_server() -> Iterator[None]:
    """Keep Ray from starting its dashboard process.

    With the dashboard and usage statistics both off, that process still runs, and asks the clouds'
    metadata addresses where it is. Ray has no setting for this. The patch fails if the method goes.
    """
    with mock.patch("ray._private.node.Node.start_api_server"):
        yield


def _require_listener(address: str) -> None:
    """Ray retries a dead address for many minutes."""
    host, _, port = address.rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise LonasError(f"--ray takes 'local', 'auto' or HOST:PORT, not '{address}'.")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
    except OSError as error:
        raise LonasError(f"No Ray cluster answers at {address}: {error}.") from None


@contextmanager
def ray_connection(address: str, cpus: int) -> Iterator[None]:
    if "://" in (os.environ.get("RAY_ADDRESS", "") if address == "auto" else address):
        raise LonasError(
            "lonas does not work through Ray Client (ray://). Run it on a node of the cluster, "
            "with --ray HOST:PORT of the head node, usually port 6379."
        )
    if address not in ("local", "auto"):
        _require_listener(address)
    if (
        address == "local"
        and "ray" in sys.modules
        and sys.modules["ray"]._private.ray_constants.ENABLE_RAY_CLUSTER
    ):
        raise LonasError(
            "Ray was imported before lonas could bind it to loopback. Pass your cluster's address."
        )
    with mock.patch.dict(os.environ, LOCAL_ENVIRONMENT if address == "local" else {}):
        try:
            import ray
        except ImportError:
            raise missing_extra("--ray", "ray") from None
        if ray.is_initialized():  # The caller's own connection, which stays open.
            yield
            return
        quiet: dict[str, Any] = {"log_to_driver": False, "logging_level": logging.ERROR}
        try:
            if address == "local":
                with without_api_server():
                    ray.init(
                        "local", num_cpus=cpus, include_dashboard=False, _node_ip_address=LOOPBACK, **quiet
                    )
            else:
                ray.init(address, **quiet)
        except ConnectionError as error:
            raise LonasError(f"Cannot join the Ray cluster at {address}: {error}") from None
        try:
            yield
        finally:
            ray.shutdown()


def gpu_share(workers: int, wanted: bool | None) -> float:
    """The part of a GPU that each actor asks for. `wanted` is None to use GPUs if the cluster has any."""
    import ray

    gpus = int(ray.cluster_resources().get("GPU", 0))
    if wanted and not gpus:
        raise LonasError("--device cuda needs a CUDA GPU, and the Ray cluster has none. Use --device cpu.")
    return 0 if wanted is False or not gpus else int(1000 / -(-workers // gpus)) / 1000


class RayWorker:
    """An actor that finds no room in the cluster waits for some, while the others work."""

    def __init__(self, setup: Setup, number: int, cpus: int, gpus: float) -> None:
        self._setup, self._number = setup, number
        self._resources = {"num_cpus": cpus, "num_gpus": gpus}

    def start(self) -> Future[Any]:
        import ray

        actor_class: Any = ray.remote(Service)
        self._actor = actor_class.options(scheduling_strategy="SPREAD", **self._resources).remote()
        return _as_future(self._actor.prepare.remote(self._setup, self._number))

    def submit(self, task: Any) -> Future[Any]:
        return _as_future(self._actor.do.remote(task))

    def stop(self) -> None:
        import ray

        ray.kill(self._actor)


def _as_future(reference: Any) -> Future[Any]:
    from ray.exceptions import RayError, RayTaskError

    future: Future[Any] = Future()

    def settle(done: Future[Any]) -> None:
        error = done.exception()
        if error is None:
            future.set_result(done.result())
        elif isinstance(error, RayTaskError):
            future.set_exception(error.cause)
        else:
            future.set_exception(WorkerDied(type(error).__name__) if isinstance(error, RayError) else error)

    reference.future().add_done_callback(settle)
    return future
