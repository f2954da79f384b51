"""Draws the README's chart from the file that ``bench.training --json`` wrote."""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

speeds = json.loads(Path(sys.argv[1]).read_text())
for row in speeds.values():
    row["PyTorch, best mode"] = max(speed for name, speed in row.items() if name.startswith("PyTorch"))
colours = {"scikit-learn": "0.8", "PyTorch, best mode": "0.6", "JAX": "0.35", "fastmlp": "C0", "fastmlp bf16": "C9"}
colours = {name: colour for name, colour in colours.items() if name in row}

figure, ax = plt.subplots(figsize=(10, 3.8), layout="constrained")
for index, (name, colour) in enumerate(colours.items()):
    heights = [row[name] for row in speeds.values()]
    bars = ax.bar(
        np.arange(len(speeds)) + 0.17 * (index - (len(colours) - 1) / 2), heights, 0.16, color=colour, label=name
    )
    ax.bar_label(bars, fmt="%.0f", fontsize=8)
ax.set(xticks=range(len(speeds)), ylabel="training GFLOP/s (higher is better)")
ax.set_xticklabels([name.replace(", ", "\n") for name in speeds], fontsize=9)
ax.spines[["top", "right"]].set_visible(False)
ax.legend(frameon=False)
figure.savefig("docs/figures/speed.png", dpi=90)
