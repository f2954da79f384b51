"""Fashion-MNIST (Xiao, Rasul and Vollgraf), from Debian's dataset-fashion-mnist."""

import gzip
from pathlib import Path

import numpy as np

FOLDER = Path("/usr/share/datasets/fashion-mnist")


def load(folder):
    def read(name, header):
        return np.frombuffer(gzip.decompress((folder / f"{name}-ubyte.gz").read_bytes()), np.uint8, offset=header)

    return [
        (read(f"{part}-images-idx3", 16).reshape(-1, 784), read(f"{part}-labels-idx1", 8).astype(np.int64))
        for part in ("train", "t10k")
    ]


def scaled(folder):
    return [(X / np.float32(255), y) for X, y in load(folder)]
