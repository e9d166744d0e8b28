"""Builds a memory on a Ray cluster: one `cbdt build --shard` per GPU, then `cbdt merge`.

Every node needs cbdt, and must see the current folder, the corpus and the memory at the same paths.
"""

import argparse
import os
import subprocess

import ray


def run(command: list[str], folder: str) -> None:
    # cbdt must not outlive a worker that is killed, or it would share its GPU with the retry.
    subprocess.run(["setpriv", "--pdeathsig", "KILL", *command], cwd=folder, check=True)


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__, usage="%(prog)s [OPTIONS] MEMORY -- BUILD_FLAGS")
    options.add_argument("memory")
    options.add_argument("flags", nargs="+", help="those of cbdt build, without --out and --shard")
    options.add_argument("--address", default="auto", help="the cluster's [default: the one that runs here]")
    options.add_argument("--workers", type=int, help="[default: one per GPU, or without GPUs one per node]")
    options.add_argument("--retries", type=int, default=10, help="per worker, after a crash or a lost node")
    options.add_argument("--cbdt", default="cbdt", help="the program")
    arguments = options.parse_args()

    ray.init(address=arguments.address)
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
    gpus = int(sum(node.get("GPU", 0) for node in nodes))
    workers = arguments.workers or gpus or len(nodes)
    nodes = [node for node in nodes if node.get("GPU") or not gpus]
    # As many cores as the least equipped node has for each of its workers.
    cpus = max(1, int(min(node["CPU"] / node.get("GPU", max(1, workers / len(nodes))) for node in nodes)))
    task = ray.remote(num_cpus=cpus, max_retries=arguments.retries, retry_exceptions=True)(run)

    build = [arguments.cbdt, "build", *arguments.flags, "--out", arguments.memory, "--threads", str(cpus)]
    shares = ([*build, "--shard", f"{index}/{workers}"] for index in range(workers))
    ray.get([task.options(num_gpus=min(gpus, 1)).remote(share, os.getcwd()) for share in shares])
    ray.get(task.remote([arguments.cbdt, "merge", arguments.memory], os.getcwd()))


if __name__ == "__main__":
    main()
