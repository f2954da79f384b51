"""The command line that the figure scripts share."""

import argparse
from pathlib import Path


def arguments(description, *positional):
    parser = argparse.ArgumentParser(description=description)
    for name, help_text in positional:
        parser.add_argument(name, nargs="?", help=help_text)
    parser.add_argument("--small", action="store_true", help="a quick, rough run")
    parser.add_argument("--out", type=Path, default=Path("docs/figures"), help="the folder for the figure")
    return parser.parse_args()
