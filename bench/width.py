"""Training speed away from the five networks: random shapes, AVX2, float64 and the number of threads."""

import argparse
import secrets

from scipy.stats import gmean

from bench.contenders import our_speeds, peer_speeds
from bench.harness import CORES, in_process, peak_gflops, print_machine, print_table
from bench.networks import FIVE, draw_networks


def random_networks(seed):
    networks = draw_networks(30, seed)
    peers = {peer: peer_speeds(peer, networks, 0.03, 2e9) for peer in ("scikit-learn", "PyTorch", "JAX")}
    rows, ratios = [], []
    for index, (network, ours) in enumerate(zip(networks, in_process(our_speeds, networks, 0.6, {}), strict=True)):
        best = max(peers, key=lambda peer: peers[peer][index])  # noqa: B023
        ratios.append(ours / peers[best][index])
        settings = {key.capitalize(): getattr(network, key) for key in ("batch", "dropout", "activation", "loss")}
        speeds = {"fastmlp": f"{ours:.0f}", "Best peer": f"{peers[best][index]:.0f} ({best})"}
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
        speeds = in_process(our_speeds, FIVE[2:], 2.0, {"precision": dtype}, **environment)
        peak = in_process(peak_gflops, dtype, **environment)
        shares = {net.name: f"{speed:.0f} ({speed / peak:.0%})" for net, speed in zip(FIVE[2:], speeds, strict=True)}
        rows.append({"Build": name, "Its FMA peak": f"{peak:.0f}", **shares})
    print_table(rows)


def scaling(_):
    counts = sorted({min(2**power, len(CORES)) for power in range(len(CORES).bit_length() + 1)})
    speeds = {count: in_process(our_speeds, FIVE, 1.0, {}, threads=count) for count in counts}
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
