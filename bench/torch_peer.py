"""PyTorch at its best: fused Adam, no DataLoader, and optionally bfloat16 autocast or ``torch.compile``."""

from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional

from bench.networks import L2, LEARNING_RATE, QUANTILE

ACTIVATIONS = {
    "relu": nn.ReLU,
    "leaky_relu": nn.LeakyReLU,
    "silu": nn.SiLU,
    "gelu": nn.GELU,
    "tanh": nn.Tanh,
    "logistic": nn.Sigmoid,
    "identity": nn.Identity,
}
LOSSES = {
    "softmax": functional.cross_entropy,
    "logistic": lambda z, y: functional.binary_cross_entropy_with_logits(z[:, 0], y.float()),
    "squared_error": functional.mse_loss,
    "absolute_error": functional.l1_loss,
    "huber": functional.huber_loss,
    "quantile": lambda z, y: torch.maximum(QUANTILE * (y - z), (1 - QUANTILE) * (z - y)).mean(),
    "poisson": functional.poisson_nll_loss,
    "gaussian": lambda z, y: (z[:, 1:] + (z[:, :1] - y) ** 2 * torch.exp(-z[:, 1:])).mean() / 2,
}


class Trainer:
    def __init__(self, network, X, y, seed=0, bfloat16=False, compiled=False):
        torch.manual_seed(seed)
        torch.set_flush_denormal(True)
        self.network, self.X, self.y, self.bfloat16 = network, torch.as_tensor(X), torch.as_tensor(y), bfloat16
        linear = [nn.Linear(*shape) for shape in pairwise(network.sizes)]
        self.model = nn.Sequential()
        for layer in linear:
            nn.init.xavier_uniform_(layer.weight)
            self.model.append(layer)
            if layer is not linear[-1]:
                self.model.append(ACTIVATIONS[network.activation]())
                self.model.extend([nn.Dropout(network.dropout)] if network.dropout else [])
        groups = [
            {"params": [layer.weight for layer in linear], "weight_decay": L2},
            {"params": [layer.bias for layer in linear]},
        ]
        self.optimiser = torch.optim.Adam(groups, LEARNING_RATE, fused=True)
        if compiled:
            torch.compiler.reset()
            self.loss = torch.compile(self.loss, dynamic=False)

    def loss(self, X, y):
        with torch.autocast("cpu", torch.bfloat16, enabled=self.bfloat16):
            outputs = self.model(X)
        return LOSSES[self.network.loss](outputs.float(), y)

    def epoch(self):
        self.model.train()
        for rows in torch.randperm(len(self.X)).split(self.network.batch):
            self.optimiser.zero_grad()
            self.loss(self.X.index_select(0, rows), self.y[rows]).backward()
            self.optimiser.step()

    def predict(self, X):
        with torch.inference_mode():
            return self.model.eval()(torch.as_tensor(X)).argmax(dim=1).numpy()
