"""A build's time and memory at two sizes, with imported hypotheses and the tests' tiny encoder."""

import json
import random
import tempfile
from pathlib import Path

from common import ROOT, cbdt, parser, print_table, write_lines

H = 4
WORDS = ("the", "layer", "to", "Delete", "or", "not", "die", "Ebene", "das", "Bild", "Pinsel", *"abcdefghijklmnop")


def build(pairs: int) -> list[str]:
    chance = random.Random(0)
    with tempfile.TemporaryDirectory() as folder:
        sources, references, hypotheses = (
            write_lines(Path(folder, name), (" ".join(chance.choices(WORDS, k=8)) for _ in range(count)))
            for name, count in (("sources", pairs), ("references", pairs), ("hypotheses", H * pairs))
        )
        corpus = ("--source", sources, "--reference", references, "--hypotheses", hypotheses, "-H", H)
        encoder, memory = ROOT / "tests/fixtures/models/bert-cls", Path(folder, "memory")
        report = cbdt("build", *corpus, "--encoder", encoder, "--out", memory)
        assert json.loads((memory / "manifest.json").read_text())["counts"]["cases"] == pairs
    seconds = (report["total"] - report["index"], report["index"])
    return [f"{pairs:,}", *(f"{it:.1f}" for it in seconds), f"{1024 * report['peak_gib']:,.0f}"]


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--sizes", type=int, nargs="+", default=[50_000, 500_000])
    print_table(["Cases", "Shards, s", "Index, s", "Peak MiB"], map(build, options.parse_args().sizes))


if __name__ == "__main__":
    main()
