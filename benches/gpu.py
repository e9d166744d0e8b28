"""Parity and build throughput on a GPU, beside transformers and sentence-transformers in bf16.

The models have M2M100's and LaBSE's sizes and random weights, so nothing is downloaded. Both sides
write a fixed number of tokens. The peer runs at the best of several batch sizes.
"""

import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers as hf
from common import cbdt, parser, print_table, read_lines, spread, timed, write_lines
from random_models import labse, m2m100
from sentence_transformers import SentenceTransformer

H = 256
EPSILON = 0.02
# The peer's batches: sources in generation, and texts in embedding.
PEER_SOURCES, PEER_TEXTS = (4, 8, 16, 32), (256, 1024, 4096)


class Peers:
    def __init__(self, generator: Path, encoder: Path, dtype: torch.dtype) -> None:
        self.tokenizer = hf.AutoTokenizer.from_pretrained(generator, src_lang="en")
        self.model = hf.AutoModelForSeq2SeqLM.from_pretrained(generator, dtype=dtype).cuda()
        self.encoder = SentenceTransformer(str(encoder), device="cuda", model_kwargs={"dtype": dtype})

    def sample(self, sources: list[str], batch: int) -> list[str]:
        texts: list[str] = []
        for start in range(0, len(sources), batch):
            inputs = self.tokenizer(sources[start : start + batch], padding=True, return_tensors="pt").to("cuda")
            how = {"do_sample": True, "num_beams": 1, "top_k": 0, "epsilon_cutoff": EPSILON, "early_stopping": False}
            how |= {"forced_bos_token_id": self.tokenizer.get_lang_id("de"), "num_return_sequences": H}
            rows = self.model.generate(**inputs, **how, max_length=self.model.config.max_position_embeddings + 1)
            texts += self.tokenizer.batch_decode(rows.tolist(), skip_special_tokens=True)
        return texts

    def embed(self, texts: list[str], batch: int = 32) -> Any:
        vectors = self.encoder.encode(texts, batch_size=batch, normalize_embeddings=True, convert_to_tensor=True)
        return vectors.float().cpu().numpy()

    def log_prob(self, source: str, tokens: list[int]) -> float:
        written = [self.model.config.decoder_start_token_id, self.tokenizer.get_lang_id("de"), *tokens[:-1]]
        inputs = self.tokenizer(source, return_tensors="pt").to("cuda")
        logits = self.model(**inputs, decoder_input_ids=torch.tensor([written]).cuda()).logits[0, 1:]
        return float(logits.float().log_softmax(-1)[range(len(tokens)), tokens].sum())


def parity(models: tuple[Path, Path], sources: list[str], work: Path) -> list[list[str]]:
    """Against the peers in f32. Their own error in bf16 shows what that type costs."""
    truth, half = (Peers(*models, dtype) for dtype in (torch.float32, torch.bfloat16))
    path, rows = write_lines(work / "few", sources), []
    for precision in ("exact", "fast"):
        flags = ("--device", "cuda", "--precision", precision)
        cbdt("generate", path, "--generator", models[0], "-n", 4, *flags, "--format", "json", "-o", work / "samples")
        cbdt("embed", path, "--encoder", models[1], *flags, "-o", work / "vectors.npy")
        samples = [json.loads(line) for line in read_lines(work / "samples")]
        texts = [(sources[sample["source_idx"]], sample["tokens"]) for sample in samples]
        results = {f"cbdt, {precision}": ([sample["log_prob"] for sample in samples], np.load(work / "vectors.npy"))}
        if precision == "fast":
            results["The peers, bf16"] = ([half.log_prob(*text) for text in texts], half.embed(sources))
        for name, (log_probs, vectors) in results.items():
            errors = [abs(own - truth.log_prob(*it)) / len(it[1]) for own, it in zip(log_probs, texts, strict=True)]
            cosines = (vectors * truth.embed(sources)).sum(1) / np.linalg.norm(vectors, axis=1)
            rows.append((name, float(np.mean(errors)), float(1 - cosines.min())))
    exact, fast, peers = rows
    assert exact[1] < 1e-4 and exact[2] < 1e-5 and fast[1] < 2 * peers[1] and fast[2] < 2 * peers[2] + 1e-5, rows
    return [[name, f"{error:.1e}", f"{distance:.1e}"] for name, error, distance in rows]


def throughput(models: tuple[Path, Path], pairs: list[tuple[str, str]], work: Path) -> list[list[str]]:
    """The peers only sample and embed. cbdt also scores, fits the basis, and writes the shards and the index."""
    sources, references = (write_lines(work / f"side{side}", (pair[side] for pair in pairs)) for side in (0, 1))
    flags = ("--generator", models[0], "--encoder", models[1], "--device", "cuda", "--out", work / "memory")
    ours = cbdt("build", "--source", sources, "--reference", references, *flags)
    counts = json.loads((work / "memory/manifest.json").read_text())["counts"]

    peers = Peers(*models, torch.bfloat16)
    few = sorted(spread([pair[0] for pair in pairs], 2 * max(PEER_SOURCES)), key=len)
    peers.sample(few[:1], 1)
    runs = []
    for batch in PEER_SOURCES:
        try:
            runs.append(timed(lambda: peers.sample(few, batch)))  # noqa: B023
        except torch.OutOfMemoryError:
            break
    texts, sampling = min(runs, key=lambda run: run[1])
    distinct = list(dict.fromkeys(texts))
    embedding = min(timed(lambda: peers.embed(distinct + few, batch))[1] for batch in 2 * PEER_TEXTS)  # noqa: B023
    theirs = [seconds / len(few) for seconds in (sampling, embedding, sampling + embedding)]
    own = ours["work"] / counts["cases"]
    return [
        ["The peers", f"{len(distinct) / len(few):.0f}", *(f"{1e3 * it:.1f}" for it in theirs), ""],
        [
            "cbdt",
            f"{counts['hypotheses'] / counts['cases']:.0f}",
            "",
            "",
            f"{1e3 * own:.1f}",
            f"{theirs[2] / own:.1f}×",
        ],
    ]


def main() -> None:
    torch.set_grad_enabled(False)
    arguments = parser(__doc__)
    arguments.add_argument("--pairs", type=int, default=2000, help="of multidomain's dev sets")
    arguments.add_argument("--tokens", type=int, default=32, help="of a hypothesis, and the most of a source")
    options = arguments.parse_args()
    folders = sorted(options.data.glob("multidomain/*"))
    english, german = ([line for it in folders for line in read_lines(it / f"dev.{side}")] for side in ("en", "de"))
    files = options.data.parent / "models/m2m100_418M"
    tokenizer = hf.AutoTokenizer.from_pretrained(files)
    pairs = {a: b for a, b in zip(english, german, strict=True) if len(tokenizer.tokenize(a)) < options.tokens}
    models = m2m100(files, positions=options.tokens + 1), labse(tokenizer, english + german)
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}, transformers {hf.__version__}")
    with tempfile.TemporaryDirectory() as work:
        header = ["", "Mean error of log p, a token", "Largest 1 − cosine"]
        print_table(header, parity(models, spread(list(pairs), 8), Path(work)))
        torch.cuda.empty_cache()
        header = ["", "Distinct hypotheses", "Sampling, ms a case", "Embedding", "In all", "Ratio"]
        print_table(header, throughput(models, spread(list(pairs.items()), options.pairs), Path(work)))


if __name__ == "__main__":
    main()
