"""Top-k latency against the number of vectors, beside the ANN libraries. Writes JSON and a plot."""

import argparse
import hashlib
import json
import os
import resource
import shutil
import subprocess
import sys
from bisect import bisect_left
from pathlib import Path
from typing import Any

import numpy as np
from common import CACHE, ROOT, THREADS, binary, parser, print_table, software_vectors, timed
from numpy.typing import NDArray
from retrieval_engines import PEERS, Vectors
from retrieval_plot import plot

ENGINES = ["cbdt", *PEERS, "hnsw_rs"]
PEER_SCRIPT = [sys.executable, str(Path(__file__).with_name("retrieval_engines.py"))]
TARGET_RECALL = 0.99
# Slow engines answer fewer queries: about this many seconds' worth per measurement.
SECONDS_PER_PASS = 1.0
PASSES = 3
Result = dict[str, Any]


def unit(vectors: NDArray[Any]) -> Vectors:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True), dtype=np.float32)


def nearest(vectors: Vectors, queries: Vectors, k: int) -> NDArray[np.int64]:
    """Exact, and in no order."""
    blocks = (queries[start : start + 100] @ vectors.T for start in range(0, len(queries), 100))
    return np.concatenate([np.argpartition(-block, k - 1, axis=1)[:, :k] for block in blocks])


def sized(real: Vectors, size: int) -> Vectors:
    """A seeded sample of the real vectors, or all of them and derived ones.

    A derived vector is a real one plus 0.7 × the difference between another real one and one of
    its 16 nearest neighbours: a real sentence with a real edit.
    """
    random = np.random.default_rng(0)
    if size <= len(real):
        return real[np.sort(random.choice(len(real), size, replace=False))]
    anchors = random.choice(len(real), min(len(real), 8192), replace=False)
    neighbours = nearest(real, real[anchors], 17)
    others = [
        (anchor, other) for anchor, row in zip(anchors, neighbours, strict=True) for other in row if other != anchor
    ]
    edits = real[[other for _, other in others]] - real[[anchor for anchor, _ in others]]
    vectors = np.empty((size, real.shape[1]), np.float32)
    vectors[: len(real)] = real
    for start in range(len(real), size, 50_000):
        count = min(50_000, size - start)
        bases = real[random.integers(len(real), size=count)]
        vectors[start : start + count] = unit(bases + 0.7 * edits[random.integers(len(edits), size=count)])
    return vectors


def build(engine: str, vectors: Path, folder: Path, minutes: float) -> Result | None:
    """Builds the index once. The allowance is CPU time, so a busy machine does not shorten it."""
    record = folder.with_suffix(".json")
    ours = (ROOT / f"indexer/src/index/{name}.rs" for name in ("build", "codes", "graph", "order", "ranking", "walker"))
    builder = hashlib.sha256(b"".join(map(Path.read_bytes, ours))).hexdigest() if engine == "cbdt" else None
    known: Result = json.loads(record.read_text()) if record.exists() else {}
    is_current = bool(known) and known.get("builder") == builder
    if is_current and known["finished"]:
        return known
    if minutes <= (known["minutes"] if is_current else 0):
        return None
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    if engine == "cbdt":
        command = [binary("cbdt"), "index", "build", str(vectors), "--out", str(folder / "index")]
    elif engine == "hnsw_rs":
        command = [binary("native"), "hnsw-build", str(vectors), str(folder)]
    else:
        command = [*PEER_SCRIPT, "build", engine, str(vectors), str(folder / "index")]
    limit = int(60 * minutes * THREADS)
    process = subprocess.Popen(command, stdout=sys.stderr)
    resource.prlimit(process.pid, resource.RLIMIT_CPU, (limit, limit))
    (_, status, usage), seconds = timed(lambda: os.wait4(process.pid, 0))
    cpu_seconds = usage.ru_utime + usage.ru_stime
    if status != 0 and cpu_seconds < 0.95 * limit:
        raise RuntimeError(f"{engine} failed to build {vectors}")
    known = {
        "finished": status == 0,
        "minutes": minutes,
        "builder": builder,
        "build_seconds": seconds,
        "build_cpu_seconds": cpu_seconds,
        "build_peak_bytes": usage.ru_maxrss * 1024,
        "bytes": sum(file.stat().st_size for file in folder.iterdir()),
    }
    record.write_text(json.dumps(known))
    return known if known["finished"] else None


class Server:
    """One engine in a process of its own, started with its files out of the page cache if `cold`."""

    def __init__(self, engine: str, folder: Path, dimension: int, k: int, cold: bool) -> None:
        for file in folder.iterdir() if cold else ():
            with file.open("rb") as handle:
                os.fsync(handle.fileno())
                os.posix_fadvise(handle.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        self.queries, self.ids = folder.parent / "queries.npy", folder.parent / "ids.npy"
        if engine == "cbdt":
            command = [binary("native"), "search", str(folder / "index")]
        elif engine == "hnsw_rs":
            command = [binary("native"), "hnsw-search", str(folder)]
        else:
            command = [*PEER_SCRIPT, "serve", engine, str(folder / "index"), str(dimension)]
        pipe = subprocess.PIPE
        self.process = subprocess.Popen([*command, str(k), str(self.ids)], stdin=pipe, stdout=pipe, text=True)
        self.load_seconds = self.answer()["load_seconds"]

    def answer(self) -> Any:
        assert self.process.stdout
        return json.loads(next(line for line in self.process.stdout if line.startswith(("{", "["))))

    def search(self, queries: Vectors, setting: object, batch: bool = False) -> tuple[NDArray[np.int64], list[float]]:
        np.save(self.queries, queries)
        print(json.dumps([str(self.queries), str(setting), batch]), file=self.process.stdin, flush=True)
        seconds = self.answer()
        return np.load(self.ids), seconds

    def private_bytes(self) -> int:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split("RssAnon:")[1].split()[0]) * 1024

    def close(self) -> None:
        self.process.kill()
        self.process.communicate()


def recall(found: NDArray[np.int64], vectors: Vectors, queries: Vectors, bars: Vectors) -> float:
    """A result counts if it is as near as the true k-th, so that equal vectors are interchangeable."""
    hits = (
        np.sum(vectors[np.unique(ids[ids >= 0])] @ query >= bar - 1e-6)
        for ids, query, bar in zip(found, queries, bars, strict=False)
    )
    return float(sum(hits) / found.size)


def measure(engine: str, folder: Path, vectors: Vectors, queries: Vectors, bars: Vectors, k: int, how: str) -> Result:
    server = Server(engine, folder, vectors.shape[1], k, cold=False)
    setting: object = how if engine == "cbdt" else 0
    if engine not in ("cbdt", "faiss-flat"):
        # The narrowest search that reaches the target, to within 9%.
        first = 1 if engine == "rabitq-IVF" else k
        breadths = sorted({round(first * 2 ** (step / 8)) for step in range(88 if first == 1 else 41)})

        def suffices(breadth: int) -> bool:
            return recall(server.search(queries[:200], breadth, batch=True)[0], vectors, queries, bars) >= TARGET_RECALL

        setting = breadths[bisect_left(breadths, True, hi=len(breadths) - 1, key=suffices)]
    count = max(20, int(SECONDS_PER_PASS / min(server.search(queries[[0, 1, 0, 1]], setting)[1])))
    # The first pass warms the caches.
    batches = [server.search(queries[: max(count, 200)], setting, batch=True) for _ in range(PASSES)]
    found, (batch_seconds,) = min(batches, key=lambda batch: batch[1])
    seconds = min((server.search(queries[:count], setting)[1] for _ in range(PASSES)), key=sum)
    result = {
        "setting": setting,
        "recall": recall(found, vectors, queries, bars),
        "queries": len(seconds),
        "p50_ms": 1e3 * np.median(seconds),
        "p99_ms": 1e3 * np.percentile(seconds, 99),
        "batch_ms_per_query": 1e3 * batch_seconds / len(found),
        "attach_ms": 1e3 * server.load_seconds,
        "private_bytes": server.private_bytes(),
    }
    server.close()
    server = Server(engine, folder, vectors.shape[1], k, cold=True)
    cold = server.search(queries[:20], setting)[1]
    server.close()
    return result | {
        "cold_first_answer_ms": 1e3 * (server.load_seconds + cold[0]),
        "cold_p50_ms": 1e3 * np.median(cold),
    }


def run(arguments: argparse.Namespace) -> list[Result]:
    real = unit(np.load(arguments.vectors or software_vectors(arguments.data, "train")))
    queries = unit(np.load(arguments.queries or software_vectors(arguments.data, "dev")))
    engines, results = list(arguments.engines), []
    for size in arguments.sizes or sorted({1_000, 10_000, len(real), 1_000_000}):
        work = CACHE / "retrieval" / f"{hashlib.sha256(real.tobytes()).hexdigest()[:16]}-{size}"
        work.mkdir(parents=True, exist_ok=True)
        path = work / "vectors.npy"
        if not path.exists():
            np.save(work / "partial.npy", sized(real, size))
            (work / "partial.npy").rename(path)
        built = {engine: build(engine, path, work / engine, arguments.minutes) for engine in engines}
        for engine in (engine for engine, record in built.items() if record is None):
            print(f"{engine} did not build {size:,} vectors in {arguments.minutes:g} minutes", file=sys.stderr)
            engines.remove(engine)
        if arguments.build_only:
            continue
        vectors, k = np.load(path, mmap_mode="r"), min(arguments.k, size)
        truth = zip(nearest(vectors, queries, k), queries, strict=True)
        bars = np.array([(vectors[ids] @ query).min() for ids, query in truth])
        for engine in engines:
            costs = {key: value for key, value in (built[engine] or {}).items() if "seconds" in key or "bytes" in key}
            figures = measure(engine, work / engine, vectors, queries, bars, k, arguments.search)
            results.append({"engine": engine, "size": size, "k": k} | figures | costs)
    return results


def row(result: Result) -> list[str]:
    times = ("p50_ms", "p99_ms", "batch_ms_per_query", "attach_ms", "cold_first_answer_ms")
    return [
        f"{result['size']:,}",
        result["engine"],
        f"{result['recall']:.3f}",
        *(f"{result[key]:,.{2 if result[key] < 10 else 0}f}" for key in times),
        f"{result['build_cpu_seconds']:,.0f}",
        f"{result['bytes'] / result['size']:,.0f}",
        f"{result['private_bytes'] / 1e6:,.0f}",
    ]


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--vectors", type=Path, help="your own .npy vectors [default: LaBSE on software/train.en]")
    options.add_argument("--queries", type=Path, help="your own .npy queries [default: LaBSE on software/dev.en]")
    options.add_argument("--sizes", type=int, nargs="+", help="[default: 1,000, 10,000, all real ones, 1,000,000]")
    options.add_argument("--engines", nargs="+", choices=ENGINES, default=ENGINES)
    options.add_argument("-k", type=int, default=256)
    options.add_argument("--search", choices=["auto", "walk", "scan"], default="auto", help="how cbdt searches")
    options.add_argument("--minutes", type=float, default=30, help="the allowance per build; 0 uses only the cache")
    options.add_argument("--build-only", action="store_true", help="only fill the cache of indexes")
    options.add_argument("--out", type=Path, default=Path("retrieval"), help="writes OUT.json and OUT.svg")
    arguments = options.parse_args()
    if arguments.vectors and not arguments.queries:
        options.error("--vectors needs --queries")
    if results := run(arguments):
        arguments.out.with_suffix(".json").write_text("[\n" + ",\n".join(map(json.dumps, results)) + "\n]\n")
        plot(results, arguments.out.with_suffix(".svg"))
        times = ["p50 ms", "p99 ms", "Batch ms a query", "Attach ms", "Cold: first answer ms"]
        print_table(
            ["Vectors", "Engine", "Recall", *times, "Build CPU s", "Bytes a vector", "Private MB"], map(row, results)
        )


if __name__ == "__main__":
    main()
