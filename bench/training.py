"""Training speed on five networks, beside scikit-learn, PyTorch and JAX."""

import argparse
import json
from pathlib import Path

from bench.contenders import PEERS, our_runs, our_speeds, peer_speeds
from bench.harness import in_process, peak_gflops, print_machine, print_table
from bench.networks import FIVE


def all_runs(seconds):
    return [our_runs(network, seconds, repeats=2) for network in FIVE]


def best_where(runs, condition):
    speeds = [speed for speed, *latencies in runs if all(map(condition, latencies))]
    return f"{max(speeds):.0f}" if speeds else "not seen"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=2.0, help="the length of each of our fits")
    parser.add_argument("--far", type=float, default=120, help="the barrier, in ns, above which cores count as far")
    parser.add_argument("--json", type=Path, help="where to write the speeds, for bench.chart")
    args = parser.parse_args()
    print_machine()

    peers, runs = {}, [[] for _ in FIVE]
    for peer in PEERS:  # our turns lie between theirs, since a machine's mood changes
        peers[peer] = peer_speeds(peer, FIVE)
        if len(peers) % 2:
            for kept, new in zip(runs, in_process(all_runs, args.seconds), strict=True):
                kept += new
    one_thread = in_process(our_speeds, FIVE, args.seconds, {"n_threads": 1})
    bfloat16 = in_process(our_speeds, FIVE, args.seconds, {"precision": "bfloat16"})
    peak = in_process(peak_gflops)

    rows, speeds = [], {}
    for index, network in enumerate(FIVE):
        theirs = {peer: values[index] for peer, values in peers.items()}
        ours, before, after = max(runs[index])
        speeds[network.name] = theirs | {"fastmlp": ours, "fastmlp bf16": bfloat16[index]}
        rows.append(
            {
                "Network": network.name,
                "Batch": network.batch,
                **{peer: f"{speed:.0f}" for peer, speed in theirs.items()},
                "fastmlp, near": best_where(runs[index], lambda latency: latency <= args.far),
                "far": best_where(runs[index], lambda latency: latency > args.far),
                "one thread": f"{one_thread[index]:.0f}",
                "Barrier, ns": f"{(before + after) / 2:.0f}",
                "Over best peer": f"{ours / max(theirs.values()):.2f}x",
                "Of peak": f"{ours / peak:.0%}",
                "fastmlp bf16": f"{bfloat16[index]:.0f} ({bfloat16[index] / max(theirs.values()):.2f}x)",
            }
        )
    print(f"Training, GFLOP/s (FMA peak {peak:.0f})\n")
    print_table(rows)
    if args.json:
        args.json.write_text(json.dumps(speeds))


if __name__ == "__main__":
    main()
