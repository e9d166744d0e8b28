"""Holds the code to data-schema/, with a reader written from that specification alone."""

import json
import re
import struct

import jsonschema
import numpy as np
import pyarrow.parquet as pq
import pytest
import xxhash
from conftest import ROOT, SAMPLE, lines
from sacrebleu.metrics import CHRF

SPECIFICATION = (ROOT / "data-schema/README.md").read_text()
KEPT = ROOT / "indexer/tests/version-1"


def table(heading):
    """The names and types in the table under a heading of the specification."""
    text = SPECIFICATION.split(heading)[1].split("\n#")[0]
    return dict(re.findall(r"^\| `([^`]+)` \| `([^`]+)`", text, re.MULTILINE))


def read_mapped(folder, name, segment, heading):
    data = (folder / name).read_bytes()
    magic, version, count, owner, length = struct.unpack_from("<8sIIQQ", data)
    assert (magic, version, length) == (b"CBDTMMAP", 1, len(data))
    assert owner == xxhash.xxh3_64_intdigest(name.encode(), seed=int(segment["tag"], 16))
    end = 32 + 40 * count
    assert struct.unpack_from("<Q", data, end)[0] == xxhash.xxh3_64_intdigest(data[:end])
    types, sections = table(heading), {}
    for label, offset, size, checksum in struct.iter_unpack("<16sQQQ", data[32:end]):
        label, values = label.rstrip(b"\0").decode(), data[offset : offset + size]
        assert offset % 64 == 0 and checksum == xxhash.xxh3_64_intdigest(values)
        sections[label] = np.frombuffer(values, types.pop(label))
    assert not types
    return sections


@pytest.fixture(params=["fast", "exact", "codes", "f32", "no-vectors"])
def memory(request, sample_memory):
    folder = KEPT / request.param if (KEPT / request.param).exists() else sample_memory(request.param)
    return folder, json.loads((folder / "manifest.json").read_text())


def test_the_manifest_fits_its_schema_and_accounts_for_every_file(memory):
    folder, manifest = memory
    jsonschema.validate(manifest, json.loads((ROOT / "data-schema/manifest.schema.json").read_text()))
    records = json.loads((folder / manifest["catalog"]["name"]).read_text())
    records += filter(None, (manifest[key] for key in ("index", "basis", "catalog")))
    on_disk = {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    del on_disk["manifest.json"]
    assert {record["name"]: (record["bytes"], record["checksum"]) for record in records} == {
        name: (len(data), xxhash.xxh3_64_hexdigest(data)) for name, data in on_disk.items()
    }


def test_the_mapped_shards_agree_with_the_parquet_tables(memory):
    folder, manifest = memory
    (segment,), settings = manifest["segments"], manifest["settings"]
    columns = table("### Tables")
    reward_type = columns.pop("reward_METRIC")
    columns |= {f"reward_{metric}": reward_type for metric in settings["metrics"]}
    for first in range(0, segment["pairs"], segment["shard_size"]):
        stem = f"shards/{first:010}"
        file = pq.ParquetFile(folder / f"{stem}.parquet")
        assert file.metadata.row_group(0).column(0).compression == "ZSTD"
        assert {field.name: re.sub(r"<\w+: ", "<", str(field.type)) for field in file.schema_arrow} == columns
        cases = read_mapped(folder, f"{stem}.cases", segment, "### Cases")
        for row in file.read().to_pylist():
            slot = row["id"] - first
            start, end = cases["starts"][slot : slot + 2].tolist()
            bounds = cases["text_starts"][2 * slot + start : 2 * slot + end + 3]
            texts = [text.tobytes().decode() for text in np.split(cases["texts"], bounds)[1:-1]]
            assert texts == [row["source"], row["reference"], *row["hypotheses"]]
            assert cases["counts"][start:end].tolist() == row["counts"]
            for number, metric in enumerate(settings["metrics"]):
                rewards = read_mapped(folder, f"{stem}.rewards{number}", segment, "### Rewards")["rewards"]
                assert rewards[start:end].tolist() == row[f"reward_{metric}"]


def test_the_index_is_laid_out_as_specified(memory):
    folder, manifest = memory
    index = read_mapped(folder, manifest["index"]["name"], manifest["segments"][-1], "## The index")
    dimension, nodes, rank, value_bytes = index["shape"].tolist()
    vectors = index["vectors"].view(f"<f{value_bytes}").reshape(nodes, dimension).astype(np.float32)
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-3)
    assert len(set(index["ids"])) == index["id_starts"][nodes] == manifest["counts"]["cases"]
    assert index["links"].reshape(nodes, 64).max() < nodes
    assert len(index["upper_links"]) == 16 * sum(-(-nodes // 16**layer) for layer in range(1, 8) if 16**layer < nodes)

    blocks = index["codes"].reshape(nodes, -1, 64)
    levels = np.concatenate([blocks & 15, blocks >> 4], axis=2).reshape(nodes, -1)
    components = vectors @ index["axes"].reshape(rank, dimension).T.astype(np.float32)
    left = components - components.mean(axis=0)
    for place, step in enumerate(index["steps"]):
        due = np.clip(left[:, place % rank], -7.5 * step, 7.5 * step)
        stored = (levels[:, place] - 7.5) * step
        assert np.abs(stored - due).max() <= step / 2 + 1e-3
        left[:, place % rank] -= stored


def test_hypothesis_codes_decode_to_differences_from_the_case_mean(sample_memory):
    def first_case(precision):
        folder = sample_memory(precision)
        (segment,) = json.loads((folder / "manifest.json").read_text())["segments"]
        count = int(read_mapped(folder, "shards/0000000000.cases", segment, "### Cases")["starts"][1])
        if precision == "fast":
            assert len(read_mapped(folder, "basis.bin", segment, "## The basis")["axes"]) == 0
        return count, read_mapped(folder, "shards/0000000000.vectors", segment, "### Hypothesis vectors")["vectors"]

    count, stored = first_case("exact")
    vectors = stored.view("<f4").reshape(-1, 768)[:count]
    _, stored = first_case("fast")
    scale, offset = stored[: 8 * count].view("<f4").reshape(count, 2).T[:, :, None]
    decoded = stored[8 * count : (8 + 768) * count].reshape(count, 768) * scale + offset
    assert np.corrcoef(decoded.ravel(), (vectors - vectors.mean(axis=0)).ravel())[0, 1] > 0.9


def test_pyarrow_reads_the_corpus_with_sacrebleu_rewards(sample_memory):
    rows = pq.read_table(sorted(sample_memory("fast").glob("shards/*.parquet"))).to_pylist()
    assert [row["source"] for row in rows] == lines(SAMPLE / "memory.src")
    hypotheses = lines(SAMPLE / "memory.hyp")
    for row in rows:
        drawn = [text for text, count in zip(row["hypotheses"], row["counts"], strict=True) for _ in range(count)]
        assert sorted(drawn) == sorted(hypotheses[16 * row["id"] : 16 * row["id"] + 16])
        rewards = [CHRF().sentence_score(text, [row["reference"]]).score for text in row["hypotheses"]]
        assert row["reward_chrf"] == pytest.approx(rewards, abs=1e-4)
