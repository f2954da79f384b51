"""Training speed in GFLOP/s, for fastmlp and each peer, on one recipe: Adam, L2 and reshuffled batches."""

import math
import warnings
from functools import partial
from importlib import import_module

from bench.harness import THREAD_COUNTS, barrier_nanoseconds, best_seconds, in_process, seconds_of
from bench.networks import EPOCH_FLOPS, L2, LEARNING_RATE, QUANTILE


def common_params(network):
    return {
        "hidden_layer_sizes": network.sizes[1:-1],
        "activation": network.activation,
        "batch_size": network.batch,
        "alpha": L2 * network.batch,
        "learning_rate_init": LEARNING_RATE,
        "n_iter_no_change": math.inf,
        "random_state": 0,
    }


def our_model(network, **params):
    import fastmlp

    params = common_params(network) | {"dropout": network.dropout} | params
    if network.loss in ("softmax", "logistic"):
        return fastmlp.MLPClassifier.plain(**params)
    return fastmlp.MLPRegressor.plain(loss=network.loss, quantile=QUANTILE, **params)


def epochs_lasting(model, X, y, seconds):
    epochs = 1
    while (elapsed := seconds_of(lambda: model.set_params(max_iter=epochs).fit(X, y))) < seconds / 5:  # noqa: B023
        epochs *= 2
    return math.ceil(epochs * seconds / elapsed)


def our_runs(network, seconds=1.5, repeats=3, epoch_flops=EPOCH_FLOPS, **params):
    """The speed of each of a few whole calls of ``fit``, with the barrier's latency before and after it."""
    X, y = network.data("float64" if params.get("precision") == "float64" else "float32", epoch_flops)
    model = our_model(network, **params)
    model.set_params(max_iter=epochs_lasting(model, X, y, seconds))
    runs = []
    for _ in range(repeats):
        before, elapsed = barrier_nanoseconds(), seconds_of(partial(model.fit, X, y))
        runs.append((network.flops_per_row * model.t_ / elapsed / 1e9, before, barrier_nanoseconds()))
    return runs


def our_speeds(networks, seconds, params):
    return [max(our_runs(network, seconds, **params))[0] for network in networks]


class SklearnTrainer:
    """It has no dropout, so it does less. It stands in the nearest activation and loss that it has."""

    def __init__(self, network, X, y, seed=0):
        from sklearn.neural_network import MLPClassifier, MLPRegressor

        warnings.simplefilter("ignore")
        params = common_params(network) | {"max_iter": 1, "warm_start": True, "random_state": seed}
        if network.activation in ("leaky_relu", "silu", "gelu"):
            params["activation"] = "relu"
        model = (MLPClassifier if network.loss in ("softmax", "logistic") else MLPRegressor)(**params)
        self.epoch, self.predict = partial(model.fit, X, y.squeeze()), model.predict


PEERS = {
    "scikit-learn": ("bench.contenders", "SklearnTrainer", {}),
    "PyTorch": ("bench.torch_peer", "Trainer", {}),
    "PyTorch compiled": ("bench.torch_peer", "Trainer", {"compiled": True}),
    "PyTorch bf16": ("bench.torch_peer", "Trainer", {"bfloat16": True}),
    "JAX": ("bench.jax_peer", "Trainer", {}),
}


def peer_trainer(peer, network, X, y, seed=0):
    module, name, options = PEERS[peer]
    return getattr(import_module(module), name)(network, X, y, seed, **options)


def _peer_speeds(peer, networks, seconds, epoch_flops):
    speeds = []
    for network in networks:
        X, y = network.data(epoch_flops=epoch_flops)
        elapsed = best_seconds(peer_trainer(peer, network, X, y).epoch, seconds)
        speeds.append(network.flops_per_row * len(X) / elapsed / 1e9)
    return speeds


def peer_speeds(peer, networks, seconds=0.3, epoch_flops=EPOCH_FLOPS):
    """At the better thread count for each network. Set-up and compilation are not counted."""
    runs = [in_process(_peer_speeds, peer, networks, seconds, epoch_flops, threads=count) for count in THREAD_COUNTS]
    return [max(speeds) for speeds in zip(*runs, strict=True)]
