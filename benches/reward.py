"""The word reward's gain and cost, and the aligner beside eflomal. λ is chosen on dev and reported on test."""

import json
import re
import subprocess
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import eflomal
from common import CACHE, GENERATOR, binary, cbdt, parser, print_table, read_lines, timed, write_lines

WORK = CACHE / "reward"


def decode(sources: Path, name: str, *flags: object) -> Path:
    cbdt("generate", sources, "--generator", GENERATOR, *flags, "-o", WORK / name)
    return WORK / name


def score(output: Path, references: Path, baseline: Path) -> tuple[float, float, float, float]:
    """BLEU, its p-value against the baseline, chrF, and words ÷ the references' words."""
    command = [binary("cbdt"), "score", str(baseline), str(output), "-r", str(references), "--bootstrap"]
    lines = subprocess.check_output([*command, "--metric", "bleu", "--metric", "chrf", "--format", "json"]).splitlines()
    bleu, chrf = map(json.loads, lines[2:])
    return (
        bleu["score"],
        bleu["p_value"],
        chrf["score"],
        len(output.read_text().split()) / len(references.read_text().split()),
    )


def gains(data: Path, beam: int) -> Iterator[list[str]]:
    def run(part: str, name: str, *flags: object) -> tuple[float, float, float, float]:
        words = ("--words", data / f"software/{part}.de") if name == "oracle" else ()
        output = decode(data / f"software/{part}.en", f"{part}.{name}", "--beam-size", beam, *words, *flags)
        return score(output, data / f"software/{part}.de", WORK / f"{part}.none")

    def row(name: str, strength: object, result: tuple[float, float, float, float]) -> list[str]:
        bleu, p_value, chrf, length = result
        return [
            name,
            str(strength),
            f"{bleu:.1f}",
            f"{bleu - plain[0]:+.1f}",
            f"{p_value:.3f}",
            f"{chrf:.1f}",
            f"{length:.2f}",
        ]

    lexicon, memory = ("--glossary", WORK / "lexicon.tsv"), ("--memory", WORK / "memory", "--memory-words")
    run("dev", "none")
    plain = run("test", "none")
    yield row("none", "", plain)
    strength = max((5, 8), key=lambda strength: run("dev", "oracle", "--reward", strength)[0])
    yield row("oracle", strength, run("test", "oracle", "--reward", strength))
    yield row("oracle", "default", run("test", "oracle"))
    for name, flags in (("lexicon", lexicon), ("memory", memory)):
        yield row(name, "default", run("test", name, *flags))


def terms(data: Path) -> Iterator[list[str]]:
    """With each sentence's own terms, and with one glossary of all sentences'. Each is judged on its own."""
    rows = [json.loads(line) for line in read_lines(data / "wmt25-terms/en-de.jsonl")]
    sources, references = (write_lines(WORK / f"terms.{side}", (row[side] for row in rows)) for side in ("en", "de"))
    glossary = write_lines(WORK / "terms.tsv", sorted({f"{a}\t{b}" for row in rows for a, b in row["proper"].items()}))
    own = write_lines(WORK / "terms.words", (" ".join(row["proper"].values()) for row in rows))
    missed: list[tuple[int, str]] = []
    for name, flags in (("plain", ()), ("own", ("--words", own)), ("pooled", ("--glossary", glossary))):
        output = decode(sources, f"terms.{name}", "--beam-size", 5, *flags)
        lines = [line.lower() for line in read_lines(output)]
        due = [(number, term.lower()) for number, row in enumerate(rows) for term in row["proper"].values()]
        missed = missed or [(number, term) for number, term in due if term not in lines[number]]
        shares = (sum(term in lines[number] for number, term in wanted) / len(wanted) for wanted in (due, missed))
        bleu, _, chrf, length = score(output, references, output)
        yield [name, *(f"{share:.0%}" for share in shares), f"{chrf:.1f}", f"{bleu:.1f}", f"{length:.2f}"]


def cost(data: Path) -> Iterator[list[str]]:
    """The glossary is the learned lexicon, padded with word pairs to 100,000 entries."""
    entries = read_lines(WORK / "lexicon.tsv")[1:]
    words = [entry.split("\t") for entry in entries]
    entries += (f"{a[0]} {b[0]}\t{a[1]} {b[1]}\t1" for a in words[::4] for b in words[:7])
    glossary = write_lines(WORK / "large.tsv", entries[:100_000])
    command = ("generate", data / "software/test.en", "--generator", GENERATOR, "--beam-size", 5, "-o", WORK / "cost")
    # A tiny λ does all of the reward's work but changes no output, so both sides decode the same tokens.
    plain, helped = (cbdt(*command, *flags)["work"] for flags in ((), ("--glossary", glossary, "--reward", 1e-6)))
    yield [f"{len(read_lines(glossary)):,}", f"{plain:.1f}", f"{helped:.1f}", f"{helped / plain - 1:+.1%}"]


def aligners(data: Path, seconds: float) -> Iterator[list[str]]:
    sides = [
        [re.findall(r"[^\W_]+", line.lower()) for line in read_lines(data / f"software/train.{side}")]
        for side in ("en", "de")
    ]
    texts = [[" ".join(words) for words in side] for side in sides]
    files = [str(WORK / name) for name in ("forward", "reverse")]
    _, peer = timed(lambda: eflomal.Aligner().align(*texts, links_filename_fwd=files[0], links_filename_rev=files[1]))
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for sources, targets, forward, reverse in zip(*sides, *(read_lines(Path(file)) for file in files), strict=True):
        for link in set(forward.split()) & set(reverse.split()):
            source, target = map(int, link.split("-"))
            counts[sources[source]][targets[target]] += 1
    theirs = {word: targets.most_common(1)[0][0] for word, targets in counts.items()}
    ours = {line.split("\t")[0]: line.split("\t")[1].lower() for line in reversed(read_lines(WORK / "lexicon.tsv"))}
    seen = [{word for words in side for word in words} for side in sides]
    pairs = (line.split("\t") for line in read_lines(data / "dictionaries/en-de.tsv"))
    gold = [(source, target) for source, target in pairs if source in seen[0] and target in seen[1]]
    for name, time, best in (("eflomal", peer, theirs), ("cbdt", seconds, ours)):
        yield [
            name,
            f"{time:.1f}",
            f"{sum(best.get(source) == target for source, target in gold) / len(gold):.1%} of {len(gold):,}",
        ]


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--beam-size", type=int, default=4, help="for the gains on software")
    options.add_argument("--only", nargs="+", choices=["aligner", "gains", "terms", "cost"])
    arguments = options.parse_args()
    data = arguments.data
    WORK.mkdir(parents=True, exist_ok=True)
    corpus = ("--source", data / "software/train.en", "--reference", data / "software/train.de")
    seconds = cbdt("lexicon", *corpus, "-o", WORK / "lexicon.tsv")["total"]
    tables = {
        "aligner": (["Aligner", "Seconds", "Best translation is the dictionary's"], aligners(data, seconds)),
        "gains": (["Words", "λ", "BLEU", "Gain", "p", "chrF", "Length ÷ reference"], gains(data, arguments.beam_size)),
        "terms": (["Decoding", "Terms produced", "Of those missed", "chrF", "BLEU", "Length ÷ reference"], terms(data)),
        "cost": (["Entries", "Plain s", "With reward s", "Cost"], cost(data)),
    }
    for name in arguments.only or tables:
        if name == "gains" and not (WORK / "memory/manifest.json").exists():
            cbdt("build", *corpus, "-H", 0, "--out", WORK / "memory")
        print_table(*tables[name])


if __name__ == "__main__":
    main()
