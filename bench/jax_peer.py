"""JAX at its best: a whole epoch in one jitted ``lax.scan``."""

from functools import partial
from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np

from bench.networks import L2, LEARNING_RATE, QUANTILE

ACTIVATIONS = {
    "relu": jax.nn.relu,
    "leaky_relu": jax.nn.leaky_relu,
    "silu": jax.nn.silu,
    "gelu": partial(jax.nn.gelu, approximate=False),
    "tanh": jnp.tanh,
    "logistic": jax.nn.sigmoid,
    "identity": lambda z: z,
}
LOSSES = {
    "softmax": lambda z, y: -(jax.nn.log_softmax(z) * jax.nn.one_hot(y, z.shape[1])).sum(axis=1),
    "logistic": lambda z, y: jax.nn.softplus(z[:, 0]) - y * z[:, 0],
    "squared_error": lambda z, y: (z - y) ** 2 / 2,
    "absolute_error": lambda z, y: jnp.abs(z - y),
    "huber": lambda z, y: jnp.where(jnp.abs(z - y) < 1, (z - y) ** 2 / 2, jnp.abs(z - y) - 0.5),
    "quantile": lambda z, y: jnp.maximum(QUANTILE * (y - z), (1 - QUANTILE) * (z - y)),
    "poisson": lambda z, y: jnp.exp(z) - y * z,
    "gaussian": lambda z, y: (z[:, 1:] + (z[:, :1] - y) ** 2 * jnp.exp(-z[:, 1:])) / 2,
}


def forward(network, layers, x, key=None):
    for index, (W, b) in enumerate(layers[:-1]):
        x = ACTIVATIONS[network.activation](x @ W + b)
        if key is not None and network.dropout:
            # Sixteen random bits a unit are enough, and cheaper than bernoulli's thirty-two.
            bits = jax.random.bits(jax.random.fold_in(key, index), x.shape, jnp.uint16)
            x = jnp.where(bits >= round(network.dropout * 2**16), x / (1 - network.dropout), 0)
    return x @ layers[-1][0] + layers[-1][1]


def step(network, state, batch):
    (layers, first, second, count, key), (X, y) = state, batch
    count += 1

    def loss(layers):
        outputs = forward(network, layers, X, jax.random.fold_in(key, count))
        return LOSSES[network.loss](outputs, y).mean()

    gradients = [(dW + L2 * W, db) for (dW, db), (W, _) in zip(jax.grad(loss)(layers), layers, strict=True)]
    first = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, first, gradients)
    second = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, second, gradients)
    rate = LEARNING_RATE * jnp.sqrt(1 - 0.999**count) / (1 - 0.9**count)
    layers = jax.tree.map(lambda p, m, v: p - rate * m / (jnp.sqrt(v) + 1e-8), layers, first, second)
    return (layers, first, second, count, key), None


@partial(jax.jit, static_argnums=0, donate_argnums=1)
def epoch(network, state, X, y, order):
    """Gathering once is faster for small networks, and gathering each batch for the others."""
    batches = order[: len(X) // network.batch * network.batch].reshape(-1, network.batch)
    if network.flops_per_row > 100_000:
        return jax.lax.scan(lambda state, rows: step(network, state, (X[rows], y[rows])), state, batches)[0]
    return jax.lax.scan(partial(step, network), state, (X[batches], y[batches]))[0]


class Trainer:
    def __init__(self, network, X, y, seed=0):
        self.network, self.X, self.y = network, jnp.asarray(X), jnp.asarray(y)
        self.random, key = np.random.default_rng(seed), jax.random.key(seed)
        layers = [
            (jax.nn.initializers.glorot_uniform()(jax.random.fold_in(key, index), shape), jnp.zeros(shape[1]))
            for index, shape in enumerate(pairwise(network.sizes))
        ]
        self.state = layers, *(jax.tree.map(jnp.zeros_like, layers) for _ in range(2)), jnp.int32(0), key
        self._forward = jax.jit(partial(forward, network))

    def epoch(self):
        order = self.random.permutation(len(self.X))  # JAX's own permutation sorts, which is slow
        self.state = jax.block_until_ready(epoch(self.network, self.state, self.X, self.y, order))

    def predict(self, X):
        return jax.device_get(self._forward(self.state[0], X)).argmax(axis=1)
