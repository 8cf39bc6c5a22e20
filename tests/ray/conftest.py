"""A Ray cluster of two nodes. scripts/test-ray runs these tests, in a network of their own."""

import os
import socket

import pytest
import ray
from ray.cluster_utils import Cluster

import tenon.ray


@pytest.fixture(scope="session", autouse=True)
def is_isolated():
    if [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))]:
        pytest.exit("Ray listens on every interface: run scripts/test-ray", returncode=1)
    assert os.environ["RAY_USAGE_STATS_ENABLED"] == "0"


@pytest.fixture(scope="module")
def cluster():
    """Each node has room for a worker of two cores, and for the tasks that feed it."""
    node = {"num_cpus": 3, "object_store_memory": 200 << 20}
    nodes = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
    nodes.add_node(**node)
    nodes.wait_for_nodes()
    tenon.ray.connect(nodes.address)
    ray.data.DataContext.get_current().enable_progress_bars = False
    yield nodes
    ray.shutdown()
    nodes.shutdown()
