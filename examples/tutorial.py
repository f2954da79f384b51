"""Runs the tutorial's snippets, and keeps the figure that it shows."""

import re
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from figure import arguments

args, names = arguments(__doc__), {}
page = (Path(__file__).parents[1] / "docs" / "tutorial.md").read_text(encoding="utf-8")
with TemporaryDirectory() as folder, chdir(folder):
    exec("".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
names["figure"].savefig(args.out / "explanation.png", dpi=80)
