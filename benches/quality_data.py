"""The domains of the quality benchmark, with their memories and candidates. Everything is cached."""

import json
import resource
from dataclasses import dataclass
from pathlib import Path

from common import CACHE, GENERATOR, cbdt, read_lines, spread, write_lines

WORK = CACHE / "quality"
# H and k, wherever hypotheses are used.
SCALE = 24
N = 32
# The multidomain sentences that are reported on: how many, and their most words.
REPORTED, MOST_WORDS = 300, 20
Pairs = list[tuple[str, str]]


def cached(output: Path, *command: object) -> float:
    """Runs a command that makes `output`, unless that was done before. Returns its CPU seconds."""
    record = Path(f"{output}.seconds")
    if not (record.exists() and output.exists()):
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        cbdt(*command)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        record.write_text(str(after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime))
    return float(record.read_text())


@dataclass
class Domain:
    name: str
    train: Pairs
    parts: dict[str, Pairs]
    # This many of each evaluated sentence's nearest pairs get hypotheses.
    depth: int
    generator: str = GENERATOR
    languages: tuple[str, str] = ("en", "de")

    def path(self, name: str) -> Path:
        (WORK / self.name).mkdir(parents=True, exist_ok=True)
        return WORK / self.name / name

    def write(self, name: str, pairs: Pairs) -> tuple[Path, Path]:
        sources, references = zip(*pairs, strict=True)
        return write_lines(self.path(f"{name}.src"), sources), write_lines(self.path(f"{name}.ref"), references)

    def files(self, part: str) -> tuple[Path, Path]:
        return self.write(part, self.parts[part])

    def direction(self) -> tuple[str, ...]:
        return ("--source-lang", self.languages[0], "--target-lang", self.languages[1])

    def build(self, name: str, pairs: Pairs, *flags: object) -> tuple[Path, float]:
        (sources, references), memory = self.write(name, pairs), self.path(name)
        corpus = ("--source", sources, "--reference", references, *self.direction())
        return memory, cached(memory, "build", *corpus, *flags, "--out", memory)

    def pairs_only(self) -> tuple[Path, float]:
        return self.build("pairs", self.train, "-H", 0)

    def retrieved(self, name: str, sources: Path, k: int) -> Pairs:
        """The training pairs that are among the k nearest to one of `sources`."""
        found = self.path(f"{name}-{k}.cases")
        cached(found, "search", sources, "--memory", self.pairs_only()[0], "-k", k, "--format", "json", "-o", found)
        ids = {case["id"] for line in read_lines(found) for case in json.loads(line)["cases"]}
        return [self.train[number] for number in sorted(ids)]

    def with_hypotheses(self, part: str) -> tuple[Path, float]:
        """A memory of only the cases nearest to `part`. At a depth of k, it decodes as the whole one would."""
        pairs = self.retrieved(part, self.files(part)[0], self.depth)
        return self.build(f"{part}-memory-{self.depth}", pairs, "-H", SCALE, "--generator", self.generator)

    def generate(self, part: str, name: str = "plain", *flags: object) -> tuple[Path, float]:
        output = self.path(f"{part}-{name}.hyp")
        command = ("generate", self.files(part)[0], "--generator", self.generator, *self.direction(), *flags)
        return output, cached(output, *command, "-n", N, "--lprobs", f"{output}.lprobs", "-o", output)


def domains(data: Path, depth: int | None = None) -> dict[str, Domain]:
    def read(stem: str) -> Pairs:
        return list(zip(read_lines(data / f"{stem}.en"), read_lines(data / f"{stem}.de"), strict=True))

    def multidomain(name: str, train: str) -> Domain:
        dev = read(f"multidomain/{name}/dev")
        evaluated = {source for source, _ in dev}
        short = [pair for pair in dev[1000:] if len(pair[0].split()) <= MOST_WORDS]
        tuned_on = [pair for pair in dev[:1000] if len(pair[0].split()) <= 3 * MOST_WORDS]
        parts = {"dev": spread(tuned_on, 400), "test": spread(short, REPORTED)}
        return Domain(name, [pair for pair in read(train) if pair[0] not in evaluated], parts, depth or 1)

    train, dev, test = (read(f"software/{part}") for part in ("train", "dev", "test"))
    train_back, test_back = ([(german, english) for english, german in pairs] for pairs in (train[::8], test[::5]))
    unseen = [pair for pair in train_back if pair[0] not in dict(test_back)]
    listed = [
        Domain("software", train, {"dev": dev, "test": test}, depth or 8),
        multidomain("koran", "multidomain/koran/train"),
        multidomain("medical", "opus/EMEA/train"),
        multidomain("law", "opus/JRC-Acquis/train"),
        Domain("software-de-en", unseen, {"test": test_back}, depth or 1, "google/flan-t5-small", ("de", "en")),
    ]
    return {domain.name: domain for domain in listed}
