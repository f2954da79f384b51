"""Training speed on five networks, and on Fashion-MNIST if it is installed, beside scikit-learn, PyTorch and JAX."""

import argparse
import json
from pathlib import Path

from bench import images
from bench.contenders import PEERS, our_runs, peers_at_hand, usable
from bench.harness import new_process, peak_gflops, print_machine, print_table
from bench.networks import FIVE, ON_IMAGES

NETWORKS = FIVE + [ON_IMAGES] * images.FOLDER.exists()
# "auto" is the constructor's default: bfloat16 where the processor gains from it.
OURS = {"fastmlp": {}, "fastmlp bf16": {"precision": "auto"}, "one thread": {"n_threads": 1}}


def measure(rounds, seconds):
    """By network, the peers' best speeds and all our runs; and the FMA peak."""
    names = usable([*PEERS, *OURS])
    peers, own = ([name for name in names if name in side] for side in (PEERS, OURS))
    theirs = {network: dict.fromkeys(peers, 0) for network in NETWORKS}
    ours = {network: {name: [] for name in own} for network in NETWORKS}
    peak = 0
    with peers_at_hand(peers) as peer_speeds, new_process() as call:
        for network in NETWORKS * rounds:
            for peer, speed in peer_speeds(network, 0.3).items():
                theirs[network][peer] = max(theirs[network][peer], speed)
            for name in own:
                ours[network][name] += call(our_runs, network, seconds, 1, OURS[name])
            peak = max(peak, call(peak_gflops))
    return theirs, ours, peak


def best_with(cores, runs, best_peer):
    speeds = [run.speed for run in runs if run.cores == cores]
    return f"{max(speeds):.0f} ({max(speeds) / best_peer:.2f}x)" if speeds else "not seen"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=4, help="each contender's turns on each network")
    parser.add_argument("--seconds", type=float, default=2.0, help="the length of each of our fits")
    parser.add_argument("--json", type=Path, help="where to write the speeds, for bench.chart")
    args = parser.parse_args()
    print_machine()
    theirs, ours, peak = measure(args.rounds, args.seconds)

    best_rows, sorted_rows, speeds = [], [], {}
    for network in NETWORKS:
        best_peer = max(theirs[network].values())
        best = speeds[network.name] = theirs[network] | {name: max(runs).speed for name, runs in ours[network].items()}
        best_rows.append(
            {"Network": network.name, "Batch": network.batch}
            | {name: f"{speed:.0f}" for name, speed in best.items()}
            | {"Over best peer": f"{best['fastmlp'] / best_peer:.2f}x", "Of peak": f"{best['fastmlp'] / peak:.0%}"}
        )
        sorted_rows.append(
            {"Network": network.name}
            | {
                f"{name}, {cores}": best_with(cores, ours[network][name], best_peer)
                for name in ours[network]
                if name.startswith("fastmlp")
                for cores in ("near", "far")
            }
        )
    print(f"Training, GFLOP/s (FMA peak {peak:.0f})\n")
    print_table(best_rows)
    print_table(sorted_rows)
    if args.json:
        args.json.write_text(json.dumps(speeds))


if __name__ == "__main__":
    main()
