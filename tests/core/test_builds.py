import os
import platform
import re
import shutil
import subprocess
import sys

import pytest

import fastmlp
from fastmlp import _core


def show_config_under(name):
    command = [sys.executable, "-c", "import fastmlp; fastmlp.show_config()"]
    return subprocess.run(command, env=os.environ | {"FASTMLP_ISA": name}, capture_output=True, text=True)


def test_the_environment_forces_an_instruction_set():
    assert "instruction set: baseline" in show_config_under("baseline").stdout
    assert "FASTMLP_ISA is 'mmx', but this processor can run only" in show_config_under("mmx").stderr


def test_show_config_names_the_build(capsys):
    fastmlp.show_config()
    printed = capsys.readouterr().out
    assert all(word in printed for word in (_core.instruction_set, "OpenMP", "threads", "numpy"))


@pytest.mark.skipif(platform.machine() != "x86_64" or not shutil.which("objdump"), reason="needs objdump on x86-64")
def test_no_module_holds_instructions_beyond_its_set(isa, dtype):
    for module, allowed in ((_core.engine(dtype), isa), (_core.cpu, "baseline")):
        code = subprocess.run(["objdump", "-d", module.__file__], capture_output=True, text=True, check=True).stdout
        used = "avx512" if "%zmm" in code else "avx2" if re.search(r"%ymm|\tv\w+ +%xmm", code) else "baseline"
        assert used == allowed
