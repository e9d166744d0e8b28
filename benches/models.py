"""M2M100 sampling beside CTranslate2, on a random checkpoint of the real size.

Random weights neither end a sentence nor agree on a word. So both sides write exactly as many tokens
as the references have on average, and the model's last norm is scaled until its samples share
prefixes about as t5-small's do. CTranslate2's time does not depend on which tokens it draws.
"""

import json
import tempfile
from pathlib import Path
from statistics import mean

import ctranslate2
from common import cbdt, parser, print_table, read_lines, spread, timed, write_lines
from pipeline_peers import SETTINGS, converted
from random_models import m2m100
from transformers import AutoTokenizer

H = 256
SOURCES = 4


def sampling(name: str, stems: list[Path], model: Path, work: Path) -> list[str]:
    tokenizer = AutoTokenizer.from_pretrained(model, src_lang="en")
    sources, references = ([line for stem in stems for line in read_lines(stem / f"dev.{it}")] for it in ("en", "de"))
    sources = spread(sources, SOURCES)
    length = round(mean(len(tokenizer.tokenize(reference)) + 1 for reference in references))
    flags = ["--generator", model, "-n", H, "--max-length", length + 2, "--format", "json"]
    report = cbdt("generate", write_lines(work / "sources", sources), *flags, "-o", work / "samples")
    ours = report["work"]
    samples = [json.loads(line) for line in read_lines(work / "samples")]
    steps = [(it["source_idx"], *it["tokens"][:end]) for it in samples for end in range(len(it["tokens"]))]

    peer = ctranslate2.Translator(converted(str(model)), **SETTINGS)
    how = {"target_prefix": [["__de__"]], "beam_size": 1, "sampling_topk": 10, "asynchronous": True}
    how |= {"min_decoding_length": length + 1, "max_decoding_length": length + 1}
    tokens = [tokenizer.convert_ids_to_tokens(ids) for ids in tokenizer(sources)["input_ids"]]

    def sample(count: int, tokens: list[list[str]]) -> int:
        jobs = [peer.translate_batch([source], num_hypotheses=count, **how)[0] for source in tokens]
        return sum(len(hypothesis) - 1 for job in jobs for hypothesis in job.result().hypotheses)

    sample(1, tokens[:2])
    written, theirs = timed(lambda: sample(H, tokens))
    times = [
        f"{theirs / SOURCES:.2f} s",
        f"{ours / SOURCES:.2f} s",
        f"{theirs / ours:.2f}×",
        f"{report['peak_gib']:.1f}",
    ]
    return [f"`{name}`", str(length), f"{written} and {len(steps)}", f"{len(steps) / len(set(steps)):.2f}×", *times]


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--files", type=Path, help="M2M100's settings and tokenizer [../models beside the data]")
    options = arguments.parse_args()
    model = m2m100(options.files or options.data.parent / "models/m2m100_418M")
    sets = {"software": [options.data / "software"], "multidomain": sorted(options.data.glob("multidomain/*"))}
    with tempfile.TemporaryDirectory() as work:
        print_table(
            ["Sources", "Length", "Tokens (peer and cbdt)", "Sharing", "CTranslate2 int8, a source", "cbdt", "Ratio"]
            + ["cbdt's peak GiB"],
            (sampling(name, stems, model, Path(work)) for name, stems in sets.items()),
        )


if __name__ == "__main__":
    main()
