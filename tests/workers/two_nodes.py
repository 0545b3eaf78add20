"""Search on a Ray cluster of two nodes on loopback, and stop one in mid-search. Run by test_ray.py."""

import os
import sys

from lonas.workers.ray_actors import LOCAL_ENVIRONMENT, LOOPBACK, without_api_server

os.environ.update(LOCAL_ENVIRONMENT)

import psutil
from ray.cluster_utils import Cluster

import lonas
from lonas.runtime.progress import listening

NODE = {"num_cpus": 1, "num_gpus": 0, "node_ip_address": LOOPBACK, "object_store_memory": 10**8}


def actors_of(node):
    raylet = psutil.Process(node.all_processes["raylet"][0].process.pid)
    return [child for child in raylet.children() if "Service" in " ".join(child.cmdline())]


with without_api_server():
    cluster = Cluster(initialize_head=True, head_node_args={**NODE, "include_dashboard": False})
    second = cluster.add_node(**NODE)


def by_condition(module, images):
    """It ranks as the default fitness does, and has to travel from this script."""
    return -lonas.ntk_condition(module, images)


def stop_a_node(progress):
    if progress.done >= 10 and second in cluster.worker_nodes:
        print(f"stopping a node with {len(actors_of(second))} actor")
        cluster.remove_node(second, allow_graceful=False)


try:
    with listening(stop_a_node):
        lonas.search(
            config=sys.argv[1], out=sys.argv[2], ray=cluster.address, workers=2, fitness=by_condition
        )
finally:
    cluster.shutdown()
