"""Holds a local Ray cluster. Each line of input adds a one-core node; the reply is the address and its raylet's id."""

import sys

if __name__ == "__main__":
    from ray.cluster_utils import Cluster

    cluster = Cluster()
    for _ in sys.stdin:
        node = cluster.add_node(
            num_cpus=1,
            num_gpus=0,
            resources={"TPU": 0},
            object_store_memory=80_000_000,
            node_ip_address="127.0.0.1",
            include_dashboard=False,
        )
        print(cluster.address, node.all_processes["raylet"][0].process.pid, flush=True)
