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

    def sample(self, sources: list[str], count: int) -> list[list[str]]:
        """It has no epsilon cut; top-10 sampling gives about as many tokens."""
        ids = self.tokenizer([f"translate English to German: {source}" for source in sources])["input_ids"]
        jobs = [
            self.model.translate_batch(
                [self.tokenizer.convert_ids_to_tokens(source)],
                num_hypotheses=count,
                beam_size=1,
                sampling_topk=10,
                max_decoding_length=3 * len(source) + 32,
                asynchronous=True,
            )[0]
            for source in ids
        ]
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
