"""Prints the requirements of one of pyproject.toml's extras, or those to "build" or to "run" the package."""

import sys
import tomllib
from pathlib import Path

SETTINGS = tomllib.loads(Path("pyproject.toml").read_text())
GROUPS = {
    "build": SETTINGS["build-system"]["requires"],
    "run": SETTINGS["project"]["dependencies"],
    **SETTINGS["project"]["optional-dependencies"],
}


def requirements(group):
    for requirement in GROUPS[group]:
        if requirement.startswith("fastmlp["):
            for other in requirement.removeprefix("fastmlp[").removesuffix("]").split(","):
                yield from requirements(other)
        else:
            yield requirement


print(*requirements(sys.argv[1]), sep="\n")
