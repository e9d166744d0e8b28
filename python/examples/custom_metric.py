"""A metric of your own rewards a memory's hypotheses, and is the utility of MBR.

python custom_metric.py train.tsv memory "Delete the selected layer"
"""

import sys
from difflib import SequenceMatcher

import cbdt


def likeness(hypotheses: list[str], references: list[str], sources: list[str] | None) -> list[float]:
    """One score for each hypothesis, and higher is better. Call xCOMET, MetricX or BLEURT here."""
    return [SequenceMatcher(None, *pair).ratio() for pair in zip(hypotheses, references, strict=True)]


corpus, folder, *sentences = sys.argv[1:]
memory = cbdt.build(folder, corpus=corpus, generator="google-t5/t5-small", H=8, metric=likeness)
print(*cbdt.translate(sentences, memory, metric=likeness, n=16), sep="\n")
