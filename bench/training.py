"""Training speed on five networks, beside scikit-learn, PyTorch and JAX."""

import argparse
import json
from pathlib import Path

from bench.contenders import PEERS, our_runs, peers_at_hand
from bench.harness import new_process, peak_gflops, print_machine, print_table
from bench.networks import FIVE

# "auto" is the constructor's default: bfloat16 where the processor gains from it.
OURS = {"fastmlp": {}, "fastmlp bf16": {"precision": "auto"}, "one thread": {"n_threads": 1}}


def measure(rounds, seconds):
    """By network, the peers' best speeds and all our runs; and the FMA peak."""
    theirs = {network: dict.fromkeys(PEERS, 0) for network in FIVE}
    ours = {network: {name: [] for name in OURS} for network in FIVE}
    peak = 0
    with peers_at_hand(PEERS) as peer_speeds, new_process() as call:
        for network in FIVE * rounds:
            for peer, speed in peer_speeds(network, 0.3).items():
                theirs[network][peer] = max(theirs[network][peer], speed)
            for name, params in OURS.items():
                ours[network][name] += call(our_runs, network, seconds, 1, params)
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
    for network in FIVE:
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
                for name in ("fastmlp", "fastmlp bf16")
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
