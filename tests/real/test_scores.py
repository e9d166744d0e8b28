import csv
import json

import numpy as np
import pytest
from conftest import SAMPLE, SHARED, lines


@pytest.mark.parametrize(
    ("built", "decoder", "tolerance"),
    [
        ("exact", "mbr", 0.001),
        ("exact", "cbdt", 0.02),
        ("exact", "cbdt-naive", 0.02),
        ("exact", "mbr-cbdt", 0.002),
        ("fast", "cbdt", 0.02),
    ],
)
def test_exact_scores_match_the_reference(cbdt, sample_memory, built, decoder, tolerance):
    inputs = [SAMPLE / "input.hyp", "-n", 32, "-s", SAMPLE / "input.src", "--memory", sample_memory(built)]
    picks = cbdt("decode", *inputs, "-k", 32, "--precision", "exact", "--nbest", 32, "--decoder", decoder, parse=True)
    ours = [pick["expected_score"] for pick in sorted(picks, key=lambda p: (p["source_idx"], p["selected_idx"]))]
    expected = [score for line in lines(SAMPLE / "expected.jsonl") for score in json.loads(line)[decoder]]
    np.testing.assert_allclose(ours, expected, atol=tolerance, rtol=0)


def test_search_finds_the_reference_cases(cbdt, sample_memory):
    inputs = [SAMPLE / "input.src", "--memory", sample_memory("exact")]
    found = cbdt("search", *inputs, "-k", 32, "--precision", "exact", parse=True)
    for ours, expected in zip(found, map(json.loads, lines(SAMPLE / "expected.jsonl")), strict=True):
        assert [case["id"] for case in ours["cases"]] == expected["cases"]
        np.testing.assert_allclose([case["similarity"] for case in ours["cases"]], expected["similarities"], atol=1e-5)


@pytest.mark.parametrize("metric", ["chrf", "bleu"])
@pytest.mark.parametrize(("suffix", "references"), [("A", "A"), ("B", "B"), ("all", "AB")])
def test_published_wmt22_scores_are_reproduced(cbdt, metric, suffix, references):
    folder = SHARED / "data/wmt22-de-en"
    rows = csv.DictReader(lines(folder / "published-scores.tsv"), delimiter="\t")
    published = {row["system"]: float(row["score"]) for row in rows if row["metric"] == f"{metric}-{suffix}"}
    assert len(published) == 9
    outputs = [folder / f"generaltest2022.de-en.hyp.{system}.en" for system in published]
    files = [folder / f"generaltest2022.de-en.ref.{name}.en" for name in references]
    scores = cbdt("score", *outputs, "-r", *files, "--metric", metric, parse=True)
    assert [score["score"] for score in scores] == pytest.approx(list(published.values()), abs=1e-9)
