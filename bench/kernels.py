"""Runs the kernels' pytest-benchmark suites, each library in its own process, and prints the ratios."""

import json
import tempfile
from pathlib import Path

import pytest
from scipy.stats import gmean

from bench.harness import THREAD_COUNTS, in_process, print_machine, print_table

BYTES_PER_VALUE = {"dropout": 9, "sgd": 12, "adam": 28}


def run_suite(keyword):
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        options = ["-k", keyword, "--benchmark-max-time=0.15", f"--benchmark-json={report}"]
        if pytest.main(
            [str(Path(__file__).with_name("test_kernels.py")), "-p", "no:terminal", "--benchmark-quiet", *options]
        ):
            raise SystemExit("A benchmark failed: run pytest on bench/test_kernels.py.")
        return json.loads(report.read_text())["benchmarks"]


def medians(keyword, thread_counts):
    """Seconds by kernel and case, at the better thread count."""
    best = {}
    for count in thread_counts:
        for result in in_process(run_suite, keyword, threads=count):
            case = result["param"].replace(keyword, "").strip("-")
            key = result["name"].partition("[")[0].removeprefix("test_"), case
            best[key] = min(best.get(key, float("inf")), result["stats"]["median"])
    return best


if __name__ == "__main__":
    print_machine()
    ours = medians("fastmlp", [None])
    numpy, torch = (medians(library, THREAD_COUNTS) for library in ("numpy", "torch"))
    bandwidth = medians("bandwidth", [1])
    products, others = [], []
    for key, seconds in ours.items():
        kernel, case = key
        row = {"Kernel": kernel, "Case": case, "fastmlp, µs": f"{1e6 * seconds:,.1f}"}
        row |= {"Over NumPy": f"{numpy[key] / seconds:.2f}x", "Over PyTorch": f"{torch[key] / seconds:.2f}x"}
        if kernel == "matmul":
            products.append(row)
        else:
            row["GB/s"] = f"{BYTES_PER_VALUE[kernel] * int(case) / seconds / 1e9:.0f}"
            others.append(row | {"NumPy's w += g, GB/s": f"{12 * int(case) / bandwidth['bandwidth', case] / 1e9:.0f}"})
    print_table(products)
    ratios = [numpy[key] / seconds for key, seconds in ours.items() if key[0] == "matmul"]
    print(f"matmul over NumPy: geometric mean {gmean(ratios):.2f}x, worst {min(ratios):.2f}x\n")
    print_table(others)
