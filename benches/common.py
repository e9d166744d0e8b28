"""What the benchmarks share: the cache, our binaries, timing and tables."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import TypeVar

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("CBDT_BENCH_CACHE", Path.home() / ".cache/cbdt-bench"))
THREADS = os.cpu_count() or 1
GENERATOR = "google-t5/t5-small"
ENCODER = "sentence-transformers/LaBSE"
# A process inherits its parent's peak, so the parent has to be a small one.
PEAK_KIB = """import resource, subprocess, sys
status = subprocess.call(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)"""

T = TypeVar("T")


def parser(description: str | None) -> argparse.ArgumentParser:
    result = argparse.ArgumentParser(description=description)
    result.add_argument(
        "--data", type=Path, default=ROOT.parent / "shared/data", help="the corpora (see docs/benchmarks.md)"
    )
    return result


@cache
def binary(name: str) -> str:
    """The release build of `cbdt` or of the `native` benchmark. `$CBDT_BINARY` takes the place of the first."""
    if name == "cbdt" and "CBDT_BINARY" in os.environ:
        return str(Path(os.environ["CBDT_BINARY"]).resolve())
    command = ["cargo", "build", "--release", "--workspace", "--bins", "--bench", "native"]
    if os.environ.get("CBDT_FEATURES"):
        command += ["--features", os.environ["CBDT_FEATURES"]]
    messages = subprocess.run(
        [*command, "--message-format=json-render-diagnostics"], cwd=ROOT, check=True, stdout=subprocess.PIPE
    )
    built = (json.loads(line) for line in messages.stdout.splitlines())
    return str(next(m["executable"] for m in built if m.get("executable") and m["target"]["name"] == name))


def cbdt(*arguments: object) -> dict[str, float]:
    """Runs a command and returns its seconds per stage. `work` is all but loading the models.

    `peak_gib` is its peak resident memory, mapped files included.
    """
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        command = [binary("cbdt"), *map(str, arguments), "--report", str(report)]
        peak = subprocess.check_output([sys.executable, "-c", PEAK_KIB, *command]).splitlines()[-1]
        seconds: dict[str, float] = json.loads(report.read_text())
    return seconds | {"work": seconds["total"] - seconds.get("load", 0.0), "peak_gib": int(peak) / 2**20}


def chrf(output: Path, reference: Path) -> float:
    command = [binary("cbdt"), "score", str(output), "-r", str(reference), "--format", "json"]
    return float(json.loads(subprocess.check_output(command))["score"])


def full_memory(data: Path) -> Path:
    """The cached memory of 300 evenly spaced `software` pairs at H = 256: enough for k = 256."""
    memory = CACHE / "full-memory"
    if not (memory / "manifest.json").exists():
        source, reference = (
            write_lines(CACHE / f"full-memory.{side}", spread(read_lines(data / f"software/train.{side}"), 300))
            for side in ("en", "de")
        )
        cbdt("build", "--source", source, "--reference", reference, "--generator", GENERATOR, "--out", memory)
    return memory


def software_vectors(data: Path, name: str) -> Path:
    """The cached LaBSE vectors of the sources of `software`'s train or dev set."""
    path = CACHE / f"software-{name}.npy"
    if not path.exists():
        cbdt("embed", data / f"software/{name}.en", "-o", path)
    return path


def read_lines(path: Path) -> list[str]:
    return path.read_bytes().decode().removesuffix("\n").split("\n")


def write_lines(path: Path, lines: Iterable[str]) -> Path:
    path.write_bytes("".join(f"{line}\n" for line in lines).encode())
    return path


def spread(items: Sequence[T], count: int) -> list[T]:
    """`count` items at even distances."""
    return [items[index * len(items) // count] for index in range(count)]


def timed(work: Callable[[], T]) -> tuple[T, float]:
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints a Markdown table, each row as soon as it is known."""
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
