"""Training speed in GFLOP/s, for fastmlp and each peer, on one recipe: Adam, L2 and reshuffled batches."""

import math
import time
import warnings
from contextlib import ExitStack, contextmanager
from functools import lru_cache, partial
from importlib import import_module
from typing import NamedTuple

from bench.harness import FAR, THREAD_COUNTS, barrier_nanoseconds, in_process, new_process, seconds_of
from bench.networks import L2, LEARNING_RATE, QUANTILE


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


class Run(NamedTuple):
    speed: float
    barriers: tuple  # in ns, before and after

    @property
    def cores(self):
        is_far = {latency > FAR for latency in self.barriers}
        return "moved" if len(is_far) > 1 else "far" if is_far.pop() else "near"


@lru_cache(32)
def _our_epochs(network, seconds, params):
    X, y = network.data(dict(params).get("precision"))
    return epochs_lasting(our_model(network, **dict(params)), X, y, seconds)


def our_runs(network, seconds, repeats, params):
    """A few whole calls of ``fit``, of about this length."""
    X, y = network.data(params.get("precision"))
    model = our_model(network, max_iter=_our_epochs(network, seconds, tuple(params.items())), **params)
    runs = []
    for _ in range(repeats):
        before, elapsed = barrier_nanoseconds(), seconds_of(partial(model.fit, X, y))
        runs.append(Run(network.flops_per_row * model.t_ / elapsed / 1e9, (before, barrier_nanoseconds())))
    return runs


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


def usable(names):
    """Without bfloat16 where the processor lacks it: PyTorch would emulate it at a tenth of its usual speed."""
    has_bfloat16 = in_process(_has_bfloat16)
    return [name for name in names if has_bfloat16 or not ("bf16" in name or "bfloat16" in name)]


def _has_bfloat16():
    import torch

    return torch.ops.mkldnn._is_mkldnn_bf16_supported()


def peer_trainer(peer, network, X, y, seed=0):
    module, name, options = PEERS[peer]
    return getattr(import_module(module), name)(network, X, y, seed, **options)


@lru_cache(8)
def _warm_peer(peer, network):
    X, y = network.data()
    epoch = peer_trainer(peer, network, X, y).epoch
    epoch()
    return epoch, len(X)


def _peer_speed(peer, network, seconds):
    """Its best epoch in about this time. Set-up and compilation are not counted."""
    epoch, n_rows = _warm_peer(peer, network)
    times = []
    while sum(times) < seconds:
        times.append(seconds_of(epoch))
    time.sleep(0.05)  # until its threads stop spinning
    return network.flops_per_row * n_rows / min(times) / 1e9


@contextmanager
def peers_at_hand(peers):
    """Gives ``speeds(network, seconds)``: each peer's at its better thread count.

    Their processes stay alive, so that all contenders can take turns on one network while the machine is in one mood.
    """
    with ExitStack() as stack:
        calls = {peer: [stack.enter_context(new_process(count)) for count in THREAD_COUNTS] for peer in peers}
        yield lambda network, seconds: {
            peer: max(call(_peer_speed, peer, network, seconds) for call in own) for peer, own in calls.items()
        }
