"""CTranslate2 in int8, with the settings at which it is fastest."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ctranslate2
import numpy as np
from common import CACHE, ENCODER, GENERATOR, THREADS
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from safetensors.numpy import load_file
from transformers import AutoTokenizer

BATCH_TOKENS = 768
BATCH_SAMPLES = 256
SETTINGS = {"compute_type": "int8", "inter_threads": THREADS, "intra_threads": 1}


def converted(model: str) -> str:
    folder = CACHE / "ctranslate2" / Path(model).name
    if not (folder / "model.bin").exists():
        ctranslate2.converters.TransformersConverter(model).convert(str(folder), quantization="int8", force=True)
    return str(folder)


class Sampler:
    def __init__(self) -> None:
        self.tokenizer = AutoTokenizer.from_pretrained(GENERATOR)
        self.model = ctranslate2.Translator(converted(GENERATOR), **SETTINGS)

    def tokens(self, sources: list[str]) -> list[list[str]]:
        ids = self.tokenizer([f"translate English to German: {source}" for source in sources])["input_ids"]
        return [self.tokenizer.convert_ids_to_tokens(source) for source in ids]

    def search(self, sources: list[str], beam: int) -> None:
        self.model.translate_batch(self.tokens(sources), beam_size=beam, max_batch_size=32)

    def sample(self, sources: list[str], count: int) -> list[list[str]]:
        """It has no epsilon cut; top-10 sampling gives about as many tokens."""
        tokens, size = self.tokens(sources), max(1, min(BATCH_SAMPLES // count, len(sources) // THREADS))
        order = sorted(range(len(tokens)), key=lambda index: -len(tokens[index]))
        batches = [[tokens[index] for index in order[start : start + size]] for start in range(0, len(order), size)]
        settings = {"num_hypotheses": count, "beam_size": 1, "sampling_topk": 10, "asynchronous": True}
        results = (
            self.model.translate_batch(it, max_decoding_length=3 * len(it[0]) + 32, **settings) for it in batches
        )
        jobs = [job for _, job in sorted(zip(order, (job for jobs in results for job in jobs), strict=True))]
        backend = self.tokenizer.backend_tokenizer
        return [[backend.decoder.decode(tokens) for tokens in job.result().hypotheses] for job in jobs]


class Embedder:
    def __init__(self) -> None:
        self.tokenizer = AutoTokenizer.from_pretrained(ENCODER)
        self.model = ctranslate2.Encoder(converted(ENCODER), **SETTINGS)
        self.dense = load_file(hf_hub_download(ENCODER, "2_Dense/model.safetensors"))

    def embed(self, texts: list[str]) -> NDArray[np.float32]:
        """Each distinct text once, in batches sorted by length."""
        distinct = list(dict.fromkeys(texts))
        ids = self.tokenizer(distinct, truncation=True, max_length=256)["input_ids"]
        order = sorted(range(len(ids)), key=lambda index: -len(ids[index]))
        batches, start = [], 0
        while start < len(order):
            size = max(1, BATCH_TOKENS // len(ids[order[start]]))
            batches.append([ids[index] for index in order[start : start + size]])
            start += size
        with ThreadPoolExecutor(THREADS) as pool:
            outputs = pool.map(lambda batch: np.array(self.model.forward_batch(batch).last_hidden_state)[:, 0], batches)
            first_tokens = np.concatenate(list(outputs))
        vectors = np.tanh(first_tokens @ self.dense["linear.weight"].T + self.dense["linear.bias"])
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        rows = {distinct[index]: row for row, index in enumerate(order)}
        return np.asarray(vectors[[rows[text] for text in texts]], dtype=np.float32)
