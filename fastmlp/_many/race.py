"""Several kinds of member run on one split, and the useful ones go on to the others."""

from typing import Any

import numpy as np
from sklearn.base import clone

from fastmlp._core.records import Array
from fastmlp._many.members import Data, HeldOut, Member, pooled, refitted, trained
from fastmlp._many.selection import select
from fastmlp._many.workers import Workers
from fastmlp._training.splits import Split

# The members, their weights, and the mixed held-out predictions.
Outcome = tuple[list[Member], Array, HeldOut]


def race(workers: Workers, data: Data, kinds: list[Any], splits: list[Split], most_kinds: int, seed: int) -> Outcome:
    seeds = np.random.default_rng(seed).integers(2**32, size=len(kinds)).tolist()
    entrants = [clone(kind).set_params(random_state=own) for kind, own in zip(kinds, seeds, strict=True)]
    firsts = workers.map(_trained, [Member(entrant, splits[0]) for entrant in entrants])
    shares = _shares(data, [[first] for first in firsts], seed)[0]
    survivors = [firsts[index] for index in np.argsort(-shares, kind="stable")[:most_kinds] if shares[index]]
    return finish(workers, data, survivors, splits[1:], len(survivors) < len(firsts), seed)


def finish(
    workers: Workers, data: Data, firsts: list[Member], splits: list[Split], were_chosen: bool, seed: int
) -> Outcome:
    """Runs the kind of each of ``firsts`` on the other ``splits``, and mixes the kinds."""
    seeds = iter(np.random.default_rng([seed, 1]).integers(2**32, size=len(firsts) * len(splits)).tolist())
    tasks = [
        Member(clone(first.estimator).set_params(random_state=next(seeds)), split)
        for first in firsts
        for split in splits
    ]
    others = iter(workers.map(_trained, tasks))
    teams = [[first, *(next(others) for _ in splits)] for first in firsts]
    shares, held_out = _shares(data, teams, seed)
    if held_out is not None and were_chosen:  # the rows that chose them would flatter them
        is_fair = ~np.isin(held_out[0], np.asarray(firsts[0].split.held_out))
        held_out = (held_out[0][is_fair], held_out[1][is_fair]) if 2 * is_fair.sum() >= len(is_fair) else held_out
    members = [member for team, share in zip(teams, shares, strict=True) if share for member in team]
    return workers.map(refitted, members), shares[shares > 0].repeat(1 + len(splits)), held_out


def _trained(data: Data, member: Member) -> Member:
    return trained(data, member, is_hurried=True)


def _shares(data: Data, teams: list[list[Member]], seed: int) -> tuple[Array, HeldOut]:
    held_out: list[Any] = [pooled(team, len(data.main.y)) for team in teams]
    if held_out[0] is None:
        return np.ones(len(teams)), None
    rows = held_out[0][0]
    shares, mixed = select(data.main, rows, [values for _, values in held_out], teams[0][0].estimator, seed)
    return shares, (rows, mixed)
