import shutil
from pathlib import Path
from typing import Any

import check_model
import numpy as np
import pytest
import torch
from conftest import SHARED, lines
from record_families import SIZES, nllb_tokenizer, random_network
from sentence_transformers import SentenceTransformer
from transformers import AutoConfig, AutoModelForSeq2SeqLM, AutoTokenizer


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


def assert_passed(findings: list[check_model.Finding]) -> None:
    assert findings and all(found <= limit for _, found, limit in findings), findings


@pytest.mark.parametrize(
    "name, source, target",
    [
        ("m2m100_418M", "de", "en"),
        ("nllb-200-distilled-600M", "deu_Latn", "eng_Latn"),
        ("opus-mt-zh-en", "zh", "en"),
        ("opus-mt-tc-big-fr-en", "fr", "en"),
    ],
)
@torch.no_grad()
def test_real_tokenizers_and_settings_match_transformers(
    cbdt: Any, tmp_path: Path, name: str, source: str, target: str
) -> None:
    """The network is tiny and random. NLLB's real tokenizer is not at hand, so one is trained."""
    files = sorted([*SHARED.glob("data/multidomain/*/dev.*"), *SHARED.glob("data/ja-en/dev.*")])
    texts = [line for file in files for line in lines(file)]
    assert len(texts) == 20_102
    folder = shutil.copytree(SHARED / "models" / name, tmp_path / name, copy_function=shutil.copyfile)
    folder.chmod(0o700)
    config = AutoConfig.from_pretrained(folder)
    if name.startswith("nllb"):
        tokenizer = nllb_tokenizer(texts[::10], 4000)
        tokenizer.save_pretrained(folder)
        config.vocab_size = len(tokenizer)
    config.update({size: value for size, value in SIZES.items() if size != "max_position_embeddings"})
    config.dtype = torch.float32
    torch.manual_seed(0)
    torch.save(random_network(config).state_dict(), folder / "pytorch_model.bin")
    config.save_pretrained(folder)

    def run(arguments: list[object], stdin: list[str]) -> Any:
        return cbdt(*arguments, stdin=stdin, parse=True)

    assert_passed(check_model.generator(run, str(folder), texts, source, target))


def test_xlm_roberta_matches_sentence_transformers(cbdt: Any) -> None:
    files = ["multidomain/it/dev.de", "multidomain/law/dev.en", "ja-en/dev.ja"]
    texts = ["", *(line for file in files for line in lines(SHARED / "data" / file)[::1000])]

    def run(arguments: list[object], stdin: list[str]) -> Any:
        return cbdt(*arguments, stdin=stdin)

    assert_passed(check_model.encoder(run, "FacebookAI/xlm-roberta-base", texts))
