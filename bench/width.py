"""Training speed away from the five networks: random shapes, AVX2, float64 and the number of threads."""

import argparse
import secrets

from scipy.stats import gmean

from bench.contenders import our_runs, peers_at_hand
from bench.harness import CORES, new_process, peak_gflops, print_machine, print_table
from bench.networks import FIVE, draw_networks


def random_networks(seed):
    rows, ratios = [], []
    with peers_at_hand(("scikit-learn", "PyTorch", "JAX")) as peer_speeds, new_process() as call:
        for network in draw_networks(30, seed):
            theirs, ours = peer_speeds(network, 0.15), max(call(our_runs, network, 1.0, 2, {}))
            best = max(theirs, key=theirs.get)
            ratios.append(ours.speed / theirs[best])
            settings = {key.capitalize(): getattr(network, key) for key in ("batch", "dropout", "activation", "loss")}
            speeds = {"Cores": ours.cores, "fastmlp": f"{ours.speed:.0f}", "Best peer": f"{theirs[best]:.0f} ({best})"}
            rows.append({"Network": network.name, **settings, **speeds, "Ratio": f"{ratios[-1]:.2f}x"})
    print_table(rows)
    print(f"Seed {seed}: geometric mean {gmean(ratios):.2f}x, worst {min(ratios):.2f}x\n")


def other_builds(_):
    from fastmlp import _core

    builds = {"float64": ("float64", {})}
    if "avx2" in _core.cpu.instruction_sets():
        builds["AVX2"] = "float32", {"FASTMLP_ISA": "avx2"}
    rows = []
    for name, (dtype, environment) in builds.items():
        row = {"Build": name}
        with new_process(**environment) as call:
            for network in FIVE[2:]:
                run, peak = max(call(our_runs, network, 2.0, 3, {"precision": dtype})), call(peak_gflops, dtype)
                row[network.name] = f"{run.speed:.0f} of {peak:.0f} ({run.speed / peak:.0%}, {run.cores})"
        rows.append(row)
    print_table(rows)


def scaling(_):
    counts = sorted({min(2**power, len(CORES)) for power in range(len(CORES).bit_length() + 1)})
    speeds = {}
    for count in counts:
        with new_process(count) as call:
            speeds[count] = [max(call(our_runs, network, 1.0, 3, {})).speed for network in FIVE]
    print_table(
        [
            {"Cores": count}
            | {net.name: f"{own:.0f} ({own / one:.2f}x)" for net, own, one in zip(FIVE, row, speeds[1], strict=True)}
            for count, row in speeds.items()
        ]
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (random_networks, other_builds, scaling)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="fresh by default")
    args = parser.parse_args()
    print_machine()
    for name in [args.only] if args.only else parts:
        parts[name](args.seed)
