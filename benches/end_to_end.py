"""Builds a memory at H = 256, translates from it at N = 1024 and k = 256, and scores each decoder."""

import json
import resource
import shutil
from operator import itemgetter
from pathlib import Path

import numpy as np
from common import CACHE, GENERATOR, cbdt, chrf, parser, print_table, read_lines, write_lines
from numpy.typing import NDArray

N = 1024


def all_scores(path: Path) -> NDArray[np.float64]:
    picks = [json.loads(line) for line in read_lines(path)]
    scores = np.zeros((len(picks) // N, N))
    for pick in picks:
        scores[pick["source_idx"], pick["selected_idx"]] = pick["expected_score"]
    return scores


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--pairs", type=int, default=3000, help="the first of software/train")
    options.add_argument("--sentences", type=int, default=200, help="the shortest of software/dev")
    arguments = options.parse_args()
    work = CACHE / "end_to_end"
    shutil.rmtree(work, ignore_errors=True)
    work.mkdir(parents=True)
    for name, count in (("train", arguments.pairs), ("dev", arguments.sentences)):
        sides = {side: read_lines(arguments.data / f"software/{name}.{side}") for side in ("en", "de")}
        order = np.argsort([len(line) if name == "dev" else 0 for line in sides["en"]], kind="stable")
        for side, lines in sides.items():
            write_lines(work / f"{name}.{side}", (lines[index] for index in order[:count]))

    memory, sources, references = work / "memory", work / "dev.en", work / "dev.de"
    corpus = ("--source", work / "train.en", "--reference", work / "train.de")
    every_score = ("--nbest", N, "--format", "json")
    times = {"build": cbdt("build", *corpus, "--generator", GENERATOR, "--out", memory)}
    times["translate"] = cbdt("translate", sources, "--memory", memory, *every_score, "-o", work / "mbr-cbdt.json")
    print_table(
        ["Command", "Seconds by stage"],
        ([name, ", ".join(f"{k} {v:.1f}" for k, v in stages.items() if k != "work")] for name, stages in times.items()),
    )
    print(f"\nPeak resident memory: {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20:.1f} GiB")

    made = sorted(map(json.loads, read_lines(work / "mbr-cbdt.json")), key=itemgetter("source_idx", "selected_idx"))
    write_lines(work / "candidates", (pick["sentence"] for pick in made))
    write_lines(work / "lprobs", (str(pick["log_prob"]) for pick in made))
    decode = ("decode", work / "candidates", "-n", N, "-s", sources, "--memory", memory, "--lprobs", work / "lprobs")
    scores = {"mbr-cbdt": all_scores(work / "mbr-cbdt.json")}
    for decoder, extra in (("map", ()), ("mbr", ()), ("cbdt-naive", ()), ("oracle", ("-r", references))):
        cbdt(*decode, "--decoder", decoder, *extra, *every_score, "-o", work / f"{decoder}.json")
        scores[decoder] = all_scores(work / f"{decoder}.json")
    # mbr-cbdt is minmax(mbr) + minmax(cbdt), so cbdt's ranking needs no second embedding of the candidates.
    lowest, ranges = scores["mbr"].min(axis=1, keepdims=True), np.ptp(scores["mbr"], axis=1, keepdims=True)
    scores["cbdt"] = scores["mbr-cbdt"] - (scores["mbr"] - lowest) / np.where(ranges > 0, ranges, 1)

    candidates = read_lines(work / "candidates")

    def quality(decoder: str) -> list[str]:
        picks = (candidates[row * N + column] for row, column in enumerate(scores[decoder].argmax(axis=1)))
        return [f"`{decoder}`", f"{chrf(write_lines(work / f'{decoder}.de', picks), references):.1f}"]

    print_table(["Decoder", "chrF"], map(quality, ("map", "mbr", "cbdt-naive", "cbdt", "mbr-cbdt", "oracle")))


if __name__ == "__main__":
    main()
