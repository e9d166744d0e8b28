"""Checkpoints of the real models' sizes, with random weights."""

import shutil
import string
from pathlib import Path
from typing import Any

import torch
import transformers as hf
from common import CACHE
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules

# The spread of the logits. It gives about the sharing of prefixes that t5-small's samples have.
SHARPNESS = 20.0
LABSE_VOCABULARY = 501_153


def m2m100(files: Path, positions: int = 1024) -> Path:
    """`files` has the real settings and tokenizer. No text can be longer than `positions`."""
    folder = CACHE / f"random-m2m100-{SHARPNESS:g}-{positions}"
    if not (folder / "model.safetensors").exists():
        shutil.copytree(files, folder, copy_function=shutil.copyfile, dirs_exist_ok=True).chmod(0o755)
        torch.manual_seed(0)
        config = hf.AutoConfig.from_pretrained(folder, max_position_embeddings=positions)
        model = hf.AutoModelForSeq2SeqLM.from_config(config)
        gain, rows = model.get_decoder().layer_norm.weight.data, model.lm_head.weight.data
        # Random signs, so that the tied head does not echo its input.
        gain *= SHARPNESS / rows[4:1000].norm(dim=1).mean() * torch.randn_like(gain).sign()
        model.save_pretrained(folder)
    return folder


def labse(generator_tokenizer: Any, texts: list[str]) -> Path:
    """Its word pieces are the generator's, so a hypothesis has about as many tokens in both models."""
    folder = CACHE / "random-labse"
    if not (folder / "modules.json").exists():
        bare = [piece.lstrip("▁") for piece in generator_tokenizer.get_vocab()] + sorted(set("".join(texts)))
        bare = [piece for piece in bare + list(string.printable) if piece.strip()]
        pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *bare, *(f"##{piece}" for piece in bare)]
        ids = {piece: index for index, piece in enumerate(dict.fromkeys(pieces))}
        torch.manual_seed(0)
        hf.BertModel(hf.BertConfig(vocab_size=LABSE_VOCABULARY)).save_pretrained(folder / "bare")
        hf.BertTokenizer(ids, do_lower_case=False).save_pretrained(folder / "bare")
        network = modules.Transformer(str(folder / "bare"), max_seq_length=256)
        stages = [network, modules.Pooling(768, "cls"), modules.Dense(768, 768), modules.Normalize()]
        SentenceTransformer(modules=stages, device="cpu").save(str(folder), create_model_card=False)
        shutil.rmtree(folder / "bare")
    return folder
