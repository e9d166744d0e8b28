import numpy as np
import pytest
import torch
from conftest import SHARED, lines
from sentence_transformers import SentenceTransformer
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer


@pytest.mark.parametrize("model", ["sentence-transformers/LaBSE", "sentence-transformers/all-MiniLM-L6-v2"])
def test_embeddings_match_sentence_transformers(cbdt, tmp_path, model):
    files = ["multidomain/it/dev.en", "multidomain/law/dev.de", "software/dev.de", "ja-en/dev.ja"]
    texts = [line for file in files for line in lines(SHARED / "data" / file)[::100]]
    texts += ["", "  padded\t", "😀", " ".join(texts[:40])]
    theirs = SentenceTransformer(model, device="cpu").encode(texts, batch_size=4)

    def cosines(precision):
        cbdt("embed", "--encoder", model, "--precision", precision, "-o", tmp_path / "ours.npy", stdin=texts)
        return (np.load(tmp_path / "ours.npy") * theirs).sum(axis=1)

    assert cosines("exact").min() >= 0.99999
    assert cosines("fast").mean() >= 0.997


@pytest.mark.parametrize("model", ["google-t5/t5-small", "google/flan-t5-small"])
@torch.no_grad()
def test_log_probabilities_match_transformers_past_40_tokens(cbdt, model):
    sources = [line for line in lines(SHARED / "data/multidomain/law/dev.en") if 300 < len(line) < 400][:3] + [
        "Save  as… "
    ]
    tokenizer, network = AutoTokenizer.from_pretrained(model), AutoModelForSeq2SeqLM.from_pretrained(model)
    for precision, tolerance_per_token in [("exact", 1e-4), ("fast", 0.15)]:
        samples = cbdt("generate", "--generator", model, "-n", 3, "--precision", precision, stdin=sources, parse=True)
        assert sum(len(sample["tokens"]) > 40 for sample in samples) >= 6
        for sample in samples:
            source = tokenizer(f"translate English to German: {sources[sample['source_idx']]}", return_tensors="pt")
            count = len(sample["tokens"])
            theirs = -network(**source, labels=torch.tensor([sample["tokens"]])).loss.item() * count
            assert sample["log_prob"] == pytest.approx(theirs, abs=tolerance_per_token * count)
            assert sample["sentence"].strip() == tokenizer.decode(sample["tokens"], skip_special_tokens=True).strip()
