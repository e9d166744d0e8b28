"""A build and a translation in Python, on the paper's libraries and on the fastest ones."""

import json
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import faiss
import fastchrf
import numpy as np
import torch
from common import ENCODER, GENERATOR, ROOT
from numpy.typing import NDArray
from pipeline_peers import Embedder, Sampler
from sentence_transformers import SentenceTransformer
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

H, N, K, TAU_X, TAU_Y = 256, 1024, 256, 0.1, 0.01
Vectors = NDArray[np.float32]


@dataclass
class Cases:
    """A memory in RAM. Per case, its distinct hypotheses' vectors, counts and rewards."""

    sources: Any
    vectors: list[torch.Tensor]
    counts: list[torch.Tensor]
    rewards: list[torch.Tensor]

    @staticmethod
    def index(vectors: Vectors) -> Any:
        index = faiss.IndexFlatIP(vectors.shape[1])
        index.add(vectors)
        return index

    def scores(self, source: Vectors, candidates: Vectors) -> NDArray[np.float32]:
        similarities, ids = self.sources.search(source[None], K)
        scaled, total = torch.from_numpy(candidates / TAU_Y), torch.zeros(len(candidates))
        for weight, case in zip(torch.from_numpy(similarities[0] / TAU_X).softmax(0), ids[0], strict=True):
            logits = torch.addmm(self.counts[case].log(), scaled, self.vectors[case].T)
            total += weight * (logits.softmax(1) @ self.rewards[case])
        return np.asarray(total.numpy())


class Stack:
    """The method, over a stack's three parts."""

    def sample(self, sources: list[str], count: int) -> list[Counter[str] | list[str]]:
        """Each source's hypotheses. A counter holds each distinct one once."""
        raise NotImplementedError

    def embed(self, texts: list[str]) -> Vectors:
        raise NotImplementedError

    def mbr(self, blocks: list[Counter[str] | list[str]]) -> list[NDArray[np.float64]]:
        raise NotImplementedError

    def build(self, sources: list[str], references: list[str], folder: Path) -> None:
        blocks = [list(block) for block in self.sample(sources, H)]
        rewards = fastchrf.pairwise_chrf(blocks, [[reference] for reference in references])
        vectors = self.embed(sources + [text for block in blocks for text in block])
        Cases.index(vectors[: len(sources)])
        np.savez(folder / "peer", vectors, np.concatenate(rewards))

    def translate(self, sources: list[str], cases: Cases) -> list[str]:
        blocks = self.sample(sources, N)
        vectors = self.embed(sources + [text for block in blocks for text in block])
        queries, *parts = np.split(vectors, np.cumsum([len(sources), *map(len, blocks[:-1])]))
        picks = []
        for block, query, part, mbr in zip(blocks, queries, parts, self.mbr(blocks), strict=True):
            scores = sum((own - own.min()) / (np.ptp(own) or 1) for own in (mbr, cases.scores(query, part)))
            picks.append(list(block)[int(np.argmax(scores))])
        return picks


class Paper(Stack):
    """transformers, sentence-transformers and mbrs, in f32 and on every sample."""

    def __init__(self) -> None:
        self.tokenizer = AutoTokenizer.from_pretrained(GENERATOR)
        self.generator = AutoModelForSeq2SeqLM.from_pretrained(GENERATOR)
        self.encoder = SentenceTransformer(ENCODER, device="cpu")
        # mbrs needs older libraries, so it runs beside this process.
        command = [str(ROOT / "tests/peers/run"), sys.executable, str(Path(__file__).with_name("whole_mbrs.py"))]
        self.mbrs = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.mbr([["ready"]])

    def sample(self, sources: list[str], count: int) -> list[Counter[str] | list[str]]:
        def draw(source: str) -> list[str]:
            inputs = self.tokenizer(f"translate English to German: {source}", return_tensors="pt")
            limit = 3 * inputs["input_ids"].shape[1] + 32
            settings = {"do_sample": True, "epsilon_cutoff": 0.02, "max_new_tokens": limit, "num_return_sequences": H}
            batches = (self.generator.generate(**inputs, **settings) for _ in range(count // H))
            return [text for ids in batches for text in self.tokenizer.batch_decode(ids, skip_special_tokens=True)]

        return [draw(source) for source in sources]

    def embed(self, texts: list[str]) -> Vectors:
        return np.asarray(self.encoder.encode(texts, batch_size=64))

    def mbr(self, blocks: list[Counter[str] | list[str]]) -> list[NDArray[np.float64]]:
        assert self.mbrs.stdout
        print(json.dumps(blocks), file=self.mbrs.stdin, flush=True)
        return [np.array(scores) for scores in json.loads(self.mbrs.stdout.readline())]


class Fastest(Stack):
    """CTranslate2 in int8 and fastchrf, on distinct texts only."""

    def __init__(self) -> None:
        self.sampler, self.embedder = Sampler(), Embedder()

    def sample(self, sources: list[str], count: int) -> list[Counter[str] | list[str]]:
        return [Counter(block) for block in self.sampler.sample(sources, count)]

    def embed(self, texts: list[str]) -> Vectors:
        return self.embedder.embed(texts)

    def mbr(self, blocks: list[Counter[str] | list[str]]) -> list[NDArray[np.float64]]:
        texts = [list(block) for block in blocks]
        matrices = zip(fastchrf.pairwise_chrf(texts, texts), blocks, strict=True)
        return [np.array(matrix) @ np.array(list(Counter(block).values())) / N for matrix, block in matrices]
