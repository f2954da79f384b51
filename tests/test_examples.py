import os
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.mark.parametrize(
    "name", ["capacity", "boundaries", "paths", "group_paths", "random_or_grid", "plots", "regularisation"]
)
def test_each_figure_script_runs_at_small_size(name, tmp_path):
    command = [sys.executable, EXAMPLES / f"{name}.py", "--small", "--out", tmp_path]
    subprocess.run(command, env=os.environ | {"MPLBACKEND": "agg"}, check=True)
    assert any(path.read_bytes().startswith(b"\x89PNG") for path in tmp_path.iterdir())
