import pytest
import sacrebleu
import torch
from conftest import SHARED, lines
from sacrebleu.significance import PairedTest
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

MODEL = "google-t5/t5-small"
DATA = SHARED / "data"


@torch.no_grad()
def test_beam_search_matches_transformers(cbdt):
    sources = lines(DATA / "software/dev.en")[::80]
    tokenizer, network = AutoTokenizer.from_pretrained(MODEL), AutoModelForSeq2SeqLM.from_pretrained(MODEL)
    ours = cbdt("generate", "--generator", MODEL, "--sampling", "beam", "-n", 5, "--precision", "exact", stdin=sources)
    theirs = []
    for source in sources:
        ids = tokenizer(f"translate English to German: {source}", return_tensors="pt").input_ids
        beams = network.generate(ids, num_beams=5, num_return_sequences=5, max_new_tokens=3 * ids.shape[1] + 32)
        theirs += tokenizer.batch_decode(beams, skip_special_tokens=True)
    assert [line.strip() for line in ours.splitlines()] == [line.strip() for line in theirs]


@pytest.mark.parametrize("search", [("--beam-size", 1), ("--beam-size", 5), ("--sampling", "eps")])
def test_at_lambda_50_outputs_end_and_no_term_loops(cbdt, tmp_path, search):
    terms = ["Farbverlauf", "Zwischenablage", "Deckkraft"]
    sources = lines(DATA / "software/dev.en")[::40]
    (tmp_path / "words").write_text(f"{' '.join(terms)}\n" * len(sources))
    flags = ["--generator", MODEL, *search, "--words", tmp_path / "words", "--reward", 50]
    for output in cbdt("generate", *flags, stdin=sources, parse=True):
        assert output["tokens"][-1] == 1
        # Once by the reward. If the model then repeats a term by itself, the third time ends the output.
        assert all(1 <= output["sentence"].count(term) <= 3 for term in terms), output["sentence"]


@pytest.mark.parametrize("tokenizer", ["13a", "intl", "char", "zh"])
def test_bleu_equals_sacrebleu_on_real_text(cbdt, tmp_path, tokenizer):
    texts = [
        line for file in ("software/dev.de", "ja-en/dev.ja", "multidomain/law/dev.de") for line in lines(DATA / file)
    ]
    hypotheses = [
        text[: len(text) // 2] + other[len(other) // 2 :] for text, other in zip(texts, texts[1:] + [""], strict=True)
    ]
    (tmp_path / "references").write_bytes("".join(f"{text}\n" for text in texts).encode())
    flags = ["-r", tmp_path / "references", "--metric", "bleu", "--tokenize", tokenizer, "--metric", "chrf++"]
    bleu, chrf = cbdt("score", *flags, stdin=hypotheses, parse=True)
    assert bleu["score"] == pytest.approx(
        sacrebleu.corpus_bleu(hypotheses, [texts], tokenize=tokenizer).score, abs=1e-9
    )
    if tokenizer == "13a":
        assert chrf["score"] == pytest.approx(sacrebleu.corpus_chrf(hypotheses, [texts], word_order=2).score, abs=1e-9)


def test_the_bootstrap_agrees_with_sacrebleu(cbdt):
    stem = DATA / "wmt22-de-en/generaltest2022.de-en"
    files = [f"{stem}.hyp.{system}.en" for system in ("Lan-Bridge", "Online-A", "LT22")]
    systems, references = [(file, lines(file)) for file in files], [lines(f"{stem}.ref.A.en")]
    theirs = PairedTest(systems, {"BLEU": sacrebleu.BLEU()}, references, test_type="bs", n_samples=1000)()[1]["BLEU"]
    ours = cbdt("score", *files, "-r", f"{stem}.ref.A.en", "--metric", "bleu", "--bootstrap", parse=True)
    assert [line["p_value"] for line in ours[1:]] == pytest.approx([result.p_value for result in theirs[1:]], abs=0.04)


@pytest.mark.parametrize(
    ("file", "languages", "source", "target"),
    [
        ("dictionaries/en-de.tsv", ("en", "de"), "Of", "von"),
        ("dictionaries/moses.lex.f2e", ("en", "de"), "measles", "Masern"),
        ("formats/tbx/astronomy_DCA.tbx", ("en", "es"), "Open cluster", "cúmulo abierto"),
        ("formats/tbx/astronomy_DCT.tbx", ("es", "en"), "cúmulo abierto", "open cluster"),
        ("formats/tbx/sampleTBXfile.tbx", ("en", "hu"), "alpha smoothing factor", "hu translation"),
    ],
)
def test_real_glossaries_are_read(cbdt, tmp_path, file, languages, source, target):
    (tmp_path / "sources").write_text(f"{source}\n{source}\n")
    flags = ["--glossary", DATA / file, "--source-lang", languages[0], "--target-lang", languages[1]]
    assert cbdt("score", "-s", tmp_path / "sources", *flags, stdin=[target, "?"], parse=True)[0]["score"] == 50
