"""Draws the results of the retrieval benchmark."""

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure


def plot(results: list[dict[str, Any]], path: Path) -> None:
    figure = Figure(figsize=(10, 4), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for panel, key, title in zip(panels, ("p50_ms", "p99_ms"), ("Median", "99th percentile"), strict=True):
        for engine in dict.fromkeys(result["engine"] for result in results):
            sizes, times = zip(*((r["size"], r[key]) for r in results if r["engine"] == engine), strict=True)
            style = {"color": "black", "linewidth": 2.5} if engine == "cbdt" else {"linewidth": 1}
            panel.loglog(sizes, times, marker="o", markersize=4, label=engine, **style)
        panel.set(title=title, xlabel="vectors")
        panel.yaxis.set_major_formatter("{x:g}")
        panel.xaxis.set_major_formatter("{x:,.0f}")
        panel.grid(alpha=0.3)
    panels[0].set_ylabel(f"ms per top-{results[-1]['k']} query, one thread")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(path, metadata={"Date": None})
