"""The default ensemble: several kinds of member run on one split, and the useful ones go on to the others."""

from typing import Any

import numpy as np
from sklearn.base import clone

from fastmlp._core.records import Array
from fastmlp._many.members import Data, HeldOut, Member, pooled, refitted, trained
from fastmlp._many.selection import select
from fastmlp._many.workers import Workers
from fastmlp._training.splits import Split


def race(
    workers: Workers, data: Data, kinds: list[Any], splits: list[Split], most_kinds: int, seed: int
) -> tuple[list[Member], Array, HeldOut]:
    """The members, their weights, and the mixed held-out predictions."""
    seeds = np.random.default_rng(seed).integers(2**32, size=(len(kinds), len(splits))).tolist()
    teams = [
        [Member(clone(kind).set_params(random_state=own), split) for own, split in zip(owns, splits, strict=True)]
        for kind, owns in zip(kinds, seeds, strict=True)
    ]
    firsts = workers.map(trained, [team[0] for team in teams])
    shares = _shares(data, [[first] for first in firsts], seed)[0]
    survivors = [index for index in np.argsort(-shares, kind="stable")[:most_kinds] if shares[index]]
    others = iter(workers.map(trained, [member for index in survivors for member in teams[index][1:]]))
    teams = [[firsts[index], *(next(others) for _ in splits[1:])] for index in survivors]
    shares, held_out = _shares(data, teams, seed)
    members = [member for team, share in zip(teams, shares, strict=True) if share for member in team]
    return workers.map(refitted, members), shares[shares > 0].repeat(len(splits)), held_out


def _shares(data: Data, teams: list[list[Member]], seed: int) -> tuple[Array, HeldOut]:
    held_out: list[Any] = [pooled(team, len(data.main.y)) for team in teams]
    if held_out[0] is None:
        return np.ones(len(teams)), None
    rows = held_out[0][0]
    shares, mixed = select(data.main, rows, [values for _, values in held_out], teams[0][0].estimator, seed)
    return shares, (rows, mixed)
