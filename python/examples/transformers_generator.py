"""transformers' `generate` fills a memory and proposes the candidates; cbdt chooses.

python transformers_generator.py train.tsv memory "Delete the selected layer"
"""

import sys

import cbdt
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

MODEL = "google-t5/t5-small"
tokenizer, model = AutoTokenizer.from_pretrained(MODEL), AutoModelForSeq2SeqLM.from_pretrained(MODEL)


def sample(sources: list[str], n: int) -> list[list[str]]:
    prompts = [f"translate English to German: {source}" for source in sources]
    inputs = tokenizer(prompts, padding=True, return_tensors="pt")
    ids = model.generate(**inputs, do_sample=True, epsilon_cutoff=0.02, num_return_sequences=n, max_new_tokens=64)
    texts = tokenizer.batch_decode(ids, skip_special_tokens=True)
    return [texts[start : start + n] for start in range(0, len(texts), n)]


corpus, folder, *sentences = sys.argv[1:]
memory = cbdt.build(folder, corpus=corpus, generator=sample, H=8)
print(*cbdt.translate(sentences, memory, generator=sample, n=16), sep="\n")
