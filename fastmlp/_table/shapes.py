"""The shape of a text is the text with every digit a zero.

A column of numbers or dates has few shapes, so a format is worked out once for each, and applied to its texts together.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fastmlp._core.records import Array

LONGEST_VALUE = 100  # in characters: longer text is neither a number nor a date
ZEROED = bytes.maketrans(b"123456789", b"000000000")
NARROWED = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)}  # East Asian full-width digits and signs
FEWEST_AT_ONCE = 24  # fewer texts are read faster one by one


def shape_of(text: str) -> bytes:
    return text.encode(errors="replace").translate(ZEROED)


class Alike(NamedTuple):
    """The texts of one shape."""

    shape: bytes
    positions: Array  # among the column's cells
    texts: Array  # their UTF-8 bytes, a row for each

    @property
    def example(self) -> str:
        return self.texts[0].tobytes().decode()


def group_by_shape(cells: list[Any]) -> Iterator[Alike]:
    """Leaves out the cells that are not text, or too long."""
    texts = [cell if isinstance(cell, str) and len(cell) <= LONGEST_VALUE else "" for cell in cells]
    joined = "\0".join(texts).encode(errors="replace")
    if joined.count(0) >= len(texts):
        joined = "\0".join(text.replace("\0", "?") for text in texts).encode(errors="replace")
    shapes, letters = joined.translate(ZEROED).split(b"\0"), np.frombuffer(joined, np.uint8)
    starts = np.concatenate([[0], np.flatnonzero(letters == 0) + 1])
    distinct, codes = factorise(shapes)
    order, ends = np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes)).tolist()
    for shape, first, end in zip(distinct, [0, *ends], ends, strict=False):
        if b"0" in shape:
            windows = np.lib.stride_tricks.sliding_window_view(letters, len(shape))
            yield Alike(shape, order[first:end], windows[starts[order[first:end]]])


def factorise(items: list[Any]) -> tuple[list[Any], Array]:
    """The distinct items, and each item's position among them."""
    codes = {item: code for code, item in enumerate(dict.fromkeys(items))}
    return list(codes), np.fromiter(map(codes.__getitem__, items), np.intp, len(items))


def as_strings(texts: Array) -> Array:
    """From a row of bytes for each text, to NumPy's strings."""
    return np.ascontiguousarray(texts).view(f"S{texts.shape[1]}")[:, 0]
