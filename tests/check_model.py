"""Checks a model against its Python library: transformers, sentence-transformers or unbabel-comet.

python tests/check_model.py generator facebook/m2m100_418M --source-lang de --target-lang en --texts dev.de
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

ROOT = Path(__file__).resolve().parents[1]
PAIRS = [line.split("\t") for line in (ROOT / "src/cli/demo/test.tsv").read_text().splitlines()]
T5_LANGUAGES = {"en": "English", "de": "German", "fr": "French", "ro": "Romanian"}
# The networks run on this many of the texts; all are tokenised.
RUN_TEXTS = 8

# Takes the arguments and the lines of standard input, and gives the lines of JSON output.
Run = Callable[[list[object], list[str]], list[Any]]
# What is compared, its difference, and the most that it may be.
Finding = tuple[str, float, float]


def pinned(model: str) -> tuple[str, dict[str, str]]:
    name, _, revision = (model, "", "") if Path(model).is_dir() else model.partition("@")
    return name, {"revision": revision or "main"}


@torch.no_grad()
def generator(run: Run, model: str, texts: list[str], source: str, target: str) -> list[Finding]:
    """The languages must be the model's own codes. A Marian model of several needs its tag in the texts."""
    name, revision = pinned(model)
    network = AutoModelForSeq2SeqLM.from_pretrained(name, dtype=torch.float32, **revision)
    family, flags = network.config.model_type, ["--generator", model, "--source-lang", source, "--target-lang", target]
    languages = {"src_lang": source, "tgt_lang": target} if family == "m2m_100" else {}
    tokenizer = AutoTokenizer.from_pretrained(name, **revision, **languages)
    prompt = f"translate {T5_LANGUAGES[source]} to {T5_LANGUAGES[target]}: " if family == "t5" else ""
    forced = tokenizer(text_target="")["input_ids"][:-1]
    texts = [text.strip() for text in texts]
    sources = tokenizer([prompt + text for text in texts])["input_ids"]
    targets = [ids[len(forced) :] for ids in tokenizer(text_target=texts)["input_ids"]]
    findings = []
    for side, theirs, extra in [("sources", sources, []), ("translations", targets, ["--target"])]:
        ours = [line["tokens"] for line in run(["tokenize", *flags, *extra], texts)]
        differing = sum(a != b for a, b in zip(ours, theirs, strict=True))
        findings.append((f"of {len(texts)} texts as {side}, those with other token ids", differing, 0))

    samples = run(["generate", *flags, "-n", 2, "--precision", "exact", "--max-length", 48], texts[:RUN_TEXTS])
    errors, differing = [], 0
    for sample in (sample for sample in samples if sample["tokens"]):
        tokens = sample["tokens"]
        written = torch.tensor([[network.config.decoder_start_token_id, *forced, *tokens[:-1]]])
        logits = network(torch.tensor([sources[sample["source_idx"]]]), decoder_input_ids=written).logits
        if family == "marian":
            logits[..., network.config.pad_token_id] = -torch.inf
        log_prob = logits[0, len(forced) :].log_softmax(-1)[range(len(tokens)), tokens].sum().item()
        errors.append(abs(sample["log_prob"] - log_prob) / len(tokens))
        differing += sample["sentence"].strip() != tokenizer.decode(tokens, skip_special_tokens=True).strip()
    return findings + [
        ("largest error of a sample's log-probability, per token", max(errors), 1e-4),
        (f"of {len(errors)} samples, those with another text", differing, 0),
    ]


def encoder(run: Run, model: str, texts: list[str]) -> list[Finding]:
    from sentence_transformers import SentenceTransformer

    name, revision = pinned(model)
    theirs = SentenceTransformer(name, device="cpu", **revision).encode(texts[:RUN_TEXTS], normalize_embeddings=True)
    with tempfile.TemporaryDirectory() as folder:
        run(["embed", "--encoder", model, "--precision", "exact", "-o", f"{folder}/ours.npy"], texts[:RUN_TEXTS])
        return [("largest error of a vector's component", np.abs(np.load(f"{folder}/ours.npy") - theirs).max(), 1e-4)]


def comet(run: Run, model: str, texts: list[str], metric: str) -> list[Finding]:
    """Each text is the translation of the one before, and the one after is its reference."""
    from peers import load_comet

    texts = texts[:RUN_TEXTS]
    columns = {"src": texts[-1:] + texts[:-1], "mt": texts, "ref": texts[1:] + texts[:1]}
    triples = [dict(zip(columns, triple, strict=True)) for triple in zip(*columns.values(), strict=True)]
    theirs = load_comet(model).predict(triples, gpus=0, progress_bar=False, num_workers=0).scores
    with tempfile.TemporaryDirectory() as folder:
        for name, lines in columns.items():
            Path(folder, name).write_text("".join(f"{line}\n" for line in lines))
        decoder = ["--decoder", "oracle", "-r", f"{folder}/ref"] if metric == "comet" else []
        flags = ["-n", 1, "-s", f"{folder}/src", "--metric", metric, "--metric-model", model, *decoder]
        ours = [pick["expected_score"] for pick in run(["decode", *flags], texts)]
    return [("largest error of a score", np.abs(np.subtract(ours, theirs)).max(), 1e-4)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("role", choices=["generator", "encoder", "comet", "cometkiwi"])
    parser.add_argument("model", help="a folder, a hub name or name@revision")
    parser.add_argument("--texts", type=Path, help="one a line; by default, the demo's English")
    parser.add_argument("--source-lang", default="en", help="as the model spells it: en, or eng_Latn for NLLB")
    parser.add_argument("--target-lang", default="de")
    parser.add_argument("--cbdt", default="cbdt", help="the command to check")
    options = parser.parse_args()
    texts = options.texts.read_text().removesuffix("\n").split("\n") if options.texts else [pair[0] for pair in PAIRS]

    def run(arguments: list[object], lines: list[str]) -> list[Any]:
        words = [options.cbdt, *map(str, arguments), *([] if arguments[0] == "embed" else ["--format", "json"])]
        output = subprocess.check_output(words, input="".join(f"{line}\n" for line in lines).encode())
        return [json.loads(line) for line in output.splitlines()]

    if options.role == "generator":
        findings = generator(run, options.model, texts, options.source_lang, options.target_lang)
    elif options.role == "encoder":
        findings = encoder(run, options.model, texts)
    else:
        findings = comet(run, options.model, texts, options.role)
    for what, found, limit in findings:
        print(f"{'ok' if found <= limit else 'FAILED'}: {what}: {found:.2g} (at most {limit:g})")
    sys.exit(0 if all(found <= limit for _, found, limit in findings) else 1)


if __name__ == "__main__":
    main()
