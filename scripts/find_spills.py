"""Fails if a tile's inner loop keeps a vector on the stack. Takes an objdump for Arm, and unstripped modules."""

import re
import subprocess
import sys


def inner_loops(function):
    """The instructions of each loop that multiplies and has no branch inside it."""
    code = [(int(address, 16), text) for address, text in re.findall(r"^ *(\w+):\t(.*)", function, re.MULTILINE)]
    branches = {end: int(target[1], 16) for end, text in code if (target := re.search(r"(\w+) <", text))}
    for end, start in branches.items():
        loop = "\n".join(text for address, text in code if start <= address <= end)
        if "fmla" in loop and not any(start <= other < end for other in branches):
            yield loop


objdump, *modules = sys.argv[1:]
for module in modules:
    listing = subprocess.check_output([objdump, "--disassemble", "--no-show-raw-insn", module], text=True)
    tiles = dict(re.findall(r"<(tile_\d+x\d+)>:\n(.*?)\n\n", listing, re.DOTALL))
    assert tiles, f"{module} names no tile"
    for name, function in tiles.items():
        loops = list(inner_loops(function))
        assert loops, f"{name} has no loop of multiplications"
        for loop in loops:
            assert not re.search(r"\b[qdsv]\d.*\[(sp|x29)\b", loop), f"{name} spills:\n{loop}"
    print(f"None of {len(tiles)} tiles spills in {module.rpartition('/')[2]}")
