"""Makes tiny random COMET checkpoints, and records what unbabel-comet and mbrs compute.

tests/peers/run PYTHON tests/peers/record.py [FIXTURES] rewrites peers.json and those checkpoints, in
tests/fixtures or in a copy of it.
"""

import contextlib
import io
import json
import random
import shlex
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
from peers import load_comet, run_mbrs, save_comet

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = Path(sys.argv[1]).resolve() if sys.argv[1:] else ROOT / "tests/fixtures"
MODELS = FIXTURES / "models"
PAIRS = [line.split("\t") for line in (ROOT / "src/cli/demo/train.tsv").read_text().splitlines()]
LONG = " ".join(pair[1] for pair in PAIRS[:6])

# `@name` is a fixture model. The tests give cbdt the same words.
MODEL_BASED = "-r ref --num_references 4 --reference_lprobs ref.lprobs"
UTILITIES = [
    "--metric bleu",
    "--metric bleu --metric.tokenize char",
    "--metric chrf --metric.num_workers 1",
    "--metric chrf --metric.word_order 2",
    "--metric comet --metric.model @comet --metric.batch_size 5 --source src",
]
DECODE = [
    f"hyp --num_candidates 6 --nbest 6 --decoder {decoder} {utility} {references}"
    for decoder in ["mbr", "aggregate_mbr"]
    for utility in UTILITIES
    for references in ["", MODEL_BASED]
] + [
    "hyp -n 6 --nbest 6 --metric chrf --references ref --num_references 4 --selector nbest -w 2",
    "hyp -n 6 --nbest 6 --metric=chrf --reference_lprobs=hyp.lprobs --report_format plain",
    "hyp -n 6 --nbest 6 --decoder rerank --metric cometkiwi --metric.model @cometkiwi -s src --metric.cpu true",
]
GENERATE = [
    "src -m @m2m100 --lang_pair en-de --beam_size 1 --max_length 20 --cpu",
    "src --model @m2m100 --lang_pair en-fr --num_candidates 4 --beam_size 3 --batch_size 2 --max_length 40",
    "src -m @m2m100 --lang_pair de-en -s eps -e 0.99 -n 2 --sampling_size 1 --max_length 20 --seed 3",
]


def files() -> dict[str, list[str]]:
    generator = random.Random(0)

    def variant(text: str) -> str:
        words = [word for word in text.split() if generator.random() < 0.85]
        words.insert(generator.randint(0, len(words)), generator.choice(["die", "Bild", "nicht", ","]))
        return " ".join(words)

    pairs = sorted(PAIRS, key=lambda pair: -len(pair[1]))[:3]
    hypotheses = [[variant(target) for _ in range(4)] for _, target in pairs]
    references = [[variant(target) for _ in range(3)] for _, target in pairs]
    texts = {
        "hyp": [text for own, odd in zip(hypotheses, ["", "Ja", LONG], strict=True) for text in [*own, own[1], odd]],
        "ref": [text for own in references for text in [*own, own[0]]],
    }
    log_probs = {f"{name}.lprobs": [str(-len(text) / 32) for text in lines] for name, lines in texts.items()}
    return {"src": [source for source, _ in pairs], **texts, **log_probs}


def mbrs(command: str, line: str) -> list[str]:
    words = [str(MODELS / word[1:]) if word.startswith("@") else word for word in shlex.split(line)]
    with contextlib.redirect_stdout(io.StringIO()) as output:
        run_mbrs(command, *words, "--quiet")
    return output.getvalue().splitlines()


def comet_scores(name: str, triples: list[dict[str, str]]) -> Any:
    return load_comet(str(MODELS / name)).predict(triples, gpus=0, progress_bar=False, num_workers=0).scores


def main() -> None:
    torch.manual_seed(0)
    save_comet(MODELS / "comet", "../xlm-r", [24, 12])
    save_comet(MODELS / "cometkiwi", "../xlm-r", [24, 12], kiwi=True)
    inputs = files()
    triples = [
        {"src": inputs["src"][index // 6], "mt": text, "ref": inputs["ref"][index * 4 // 6]}
        for index, text in enumerate(inputs["hyp"])
    ] + [{"src": LONG, "mt": " Größe  日本語 ", "ref": LONG}]
    expected = {"triples": triples, "files": inputs} | {it: comet_scores(it, triples) for it in ["comet", "cometkiwi"]}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name, lines in inputs.items():
            Path(name).write_text("".join(f"{line}\n" for line in lines))
        expected["decode"] = {line: list(map(json.loads, mbrs("decode", f"{line} --format json"))) for line in DECODE}
        expected["generate"] = {line: mbrs("generate", line) for line in GENERATE}
    (FIXTURES / "peers.json").write_text(json.dumps(expected, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
