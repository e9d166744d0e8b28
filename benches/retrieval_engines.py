"""The Python peers of the retrieval benchmark. Each build and each server is a process of its own."""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from common import THREADS, timed
from numpy.typing import NDArray

Vectors = NDArray[np.float32]
# (queries, k, breadth, threads) → ids
Searcher = Callable[[Vectors, int, int, int], Any]


@dataclass
class Peer:
    # Imported on demand and passed to the two functions, so that a process holds only one peer.
    module: str
    build: Callable[[Any, Vectors, str], None]
    load: Callable[[Any, str, int], Searcher]


def rabitq(kind: str, arguments: Callable[[Vectors], dict[str, int]]) -> Peer:
    def build(library: Any, vectors: Vectors, path: str) -> None:
        index = getattr(library, kind)(vectors.shape[1], seed=0, **arguments(vectors))
        index.add(vectors, num_threads=THREADS)
        index.save(path)

    def load(library: Any, path: str, _: int) -> Searcher:
        index = getattr(library, kind).load(path)
        return lambda queries, k, breadth, threads: index.search(queries, k, breadth, num_threads=threads)[0]

    return Peer("rabitqlib", build, load)


def faiss(description: str) -> Peer:
    def build(library: Any, vectors: Vectors, path: str) -> None:
        index = library.index_factory(vectors.shape[1], description, library.METRIC_INNER_PRODUCT)
        if hasattr(index, "hnsw"):
            index.hnsw.efConstruction = 200
        index.add(vectors)
        library.write_index(index, path)

    def load(library: Any, path: str, _: int) -> Searcher:
        index = library.read_index(path)

        def search(queries: Vectors, k: int, breadth: int, threads: int) -> Any:
            library.omp_set_num_threads(threads)
            if hasattr(index, "hnsw"):
                index.hnsw.efSearch = breadth
            return index.search(queries, k)[1]

        return search

    return Peer("faiss", build, load)


def build_hnswlib(library: Any, vectors: Vectors, path: str) -> None:
    index = library.Index("ip", vectors.shape[1])
    index.init_index(len(vectors), M=16, ef_construction=200)
    index.add_items(vectors, num_threads=THREADS)
    index.save_index(path)


def load_hnswlib(library: Any, path: str, dimension: int) -> Searcher:
    index = library.Index("ip", dimension)
    index.load_index(path)

    def search(queries: Vectors, k: int, breadth: int, threads: int) -> Any:
        index.set_ef(breadth)
        return index.knn_query(queries, k, num_threads=threads)[0]

    return search


def build_usearch(library: Any, vectors: Vectors, path: str) -> None:
    settings = {"metric": "ip", "dtype": "f16", "connectivity": 16, "expansion_add": 200}
    index = library.Index(ndim=vectors.shape[1], **settings)
    index.add(np.arange(len(vectors)), vectors, threads=THREADS)
    index.save(path)


def load_usearch(library: Any, path: str, _: int) -> Searcher:
    index = library.Index.restore(path, view=True)

    def search(queries: Vectors, k: int, breadth: int, threads: int) -> Any:
        index.expansion_search = breadth
        return np.atleast_2d(index.search(queries, k, threads=threads).keys)

    return search


PEERS = {
    "SymphonyQG": rabitq("SymqgIndex", lambda _: {}),
    "rabitq-IVF": rabitq("IvfIndex", lambda vectors: {"num_clusters": int(2 * len(vectors) ** 0.5)}),
    "rabitq-HNSW": rabitq("HnswIndex", lambda _: {}),
    "faiss-flat": faiss("Flat"),
    "faiss-HNSW": faiss("HNSW16"),
    "hnswlib": Peer("hnswlib", build_hnswlib, load_hnswlib),
    "usearch": Peer("usearch.index", build_usearch, load_usearch),
}


def serve(name: str, path: str, dimension: int, k: int, ids: Path) -> None:
    """Speaks the protocol of `serve` in native.rs."""
    library = import_module(PEERS[name].module)
    search, seconds = timed(lambda: PEERS[name].load(library, path, dimension))
    print(json.dumps({"load_seconds": seconds}), flush=True)
    for line in sys.stdin:
        file, breadth, batch = json.loads(line)
        queries = np.load(file)
        calls = [(queries, THREADS)] if batch else [(query[None], 1) for query in queries]
        runs = [timed(partial(search, rows, k, int(breadth), threads)) for rows, threads in calls]
        np.save(ids, np.concatenate([found for found, _ in runs]).astype(np.int64))
        print(json.dumps([seconds for _, seconds in runs]), flush=True)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["build", name, vectors, path]:
            PEERS[name].build(import_module(PEERS[name].module), np.load(vectors), path)
        case ["serve", name, path, dimension, k, ids]:
            serve(name, path, int(dimension), int(k), Path(ids))
