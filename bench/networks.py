"""The networks that the speed benchmarks train, and their data."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bench import images

ACTIVATIONS = ["relu", "leaky_relu", "silu", "gelu", "tanh", "logistic", "identity"]
LOSSES = ["softmax", "logistic", "squared_error", "absolute_error", "huber", "quantile", "poisson", "gaussian"]
LEARNING_RATE = 1e-3
L2 = 1e-4  # times the weights, added to their gradient
QUANTILE = 0.8


class Network(NamedTuple):
    sizes: tuple
    batch: int
    dropout: float = 0.0
    activation: str = "relu"
    loss: str = "softmax"
    epoch_flops: float = 1e11
    has_images: bool = False

    @property
    def name(self):
        return "-".join(map(str, self.sizes)) + ", Fashion-MNIST" * self.has_images

    @property
    def flops_per_row(self):
        """Three products of two operations a weight. The first layer needs no backward one."""
        weights = [fan_in * fan_out for fan_in, fan_out in pairwise(self.sizes)]
        return 6 * sum(weights) - 2 * weights[0]

    def data(self, precision=None):
        """Whole batches. The labels of random rows are noise, so that the gradients never vanish."""
        dtype = "float64" if precision == "float64" else "float32"
        batches = max(min(int(self.epoch_flops / self.flops_per_row), 32768) // self.batch, 4)
        rng = np.random.default_rng(0)
        n_rows, n_outputs = batches * self.batch, self.sizes[-1]
        if self.has_images:
            return tuple(part[:n_rows] for part in images.scaled(images.FOLDER)[0])
        X = rng.standard_normal((n_rows, self.sizes[0]), dtype)
        if self.loss in ("softmax", "logistic"):
            return X, rng.permutation(n_rows) % max(n_outputs, 2)
        return X, rng.poisson(1, (n_rows, n_outputs // (2 if self.loss == "gaussian" else 1))).astype(dtype)


FIVE = [
    Network((16, 64, 64, 1), 32, loss="squared_error"),
    Network((64, 100, 10), 200),
    Network((54, 256, 256, 256, 7), 256, 0.15),
    Network((784, 512, 512, 10), 128, 0.2),
    Network((784, 1024, 1024, 1024, 10), 512, 0.2),
]
ON_IMAGES = FIVE[3]._replace(has_images=True)


def draw_networks(count, seed):
    """Odd widths and any batch size, log-uniform, with every activation and loss in turn."""
    rng = np.random.default_rng(seed)

    def between(low, high):
        return int(np.exp(rng.uniform(np.log(low), np.log(high))))

    networks = []
    for index in range(count):
        loss = LOSSES[index % len(LOSSES)]
        widths = [between(5, 1500) | 1 for _ in range(1 + rng.integers(1, 7))]
        n_outputs = {"softmax": between(3, 30), "gaussian": 2}.get(loss, 1)
        activation = ACTIVATIONS[index % len(ACTIVATIONS)]
        batch, dropout = between(8, 2049), float(rng.choice([0, 0.2]))
        networks.append(Network((*widths, n_outputs), batch, dropout, activation, loss, epoch_flops=5e9))
    return networks
