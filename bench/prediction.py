"""Prediction through ``predict`` and ``predict_proba``, beside ONNX Runtime and scikit-learn's pipeline."""

import warnings
from functools import partial

import numpy as np

from bench.contenders import our_model
from bench.harness import THREAD_COUNTS, best_seconds, in_process, peak_gflops, print_machine, print_table
from bench.networks import FIVE

CASES = [(network, n_rows) for network in FIVE[1:4] for n_rows in (1, 100, 100_000)]


def onnx_runner(model, threads):
    import onnxruntime
    from onnx import TensorProto, helper, numpy_helper

    nodes, tensors = [], []
    for index, (W, b) in enumerate(zip(model.coefs_, model.intercepts_, strict=True)):
        tensors += [numpy_helper.from_array(W, f"W{index}"), numpy_helper.from_array(b, f"b{index}")]
        nodes.append(helper.make_node("Gemm", [f"a{index}", f"W{index}", f"b{index}"], [f"z{index}"]))
        activation = "Softmax" if W is model.coefs_[-1] else "Relu"
        nodes.append(helper.make_node(activation, [f"z{index}"], [f"a{index + 1}"]))
    ends = {"a0": model.n_features_in_, f"a{index + 1}": model.n_outputs_}
    first, last = ([helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, n])] for name, n in ends.items())
    graph = helper.make_graph(nodes, "mlp", first, last, tensors)
    proto = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 19)])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    run, outputs = onnxruntime.InferenceSession(proto.SerializeToString(), options).run, [last[0].name]
    return lambda X: run(outputs, {"a0": X})[0]


def timings(method, threads):
    seconds = []
    for network, n_rows in CASES:
        model = our_model(network, max_iter=1).fit(*network._replace(epoch_flops=1e8).data())
        X = np.random.default_rng(0).standard_normal((n_rows, network.sizes[0]), np.float32)
        call = onnx_runner(model, threads) if method == "onnx" else getattr(model, method)
        if method == "onnx":
            np.testing.assert_allclose(call(X[:9]), model.predict_proba(X[:9]), atol=1e-5)
        seconds.append(best_seconds(partial(call, X), 0.1, 5))
    return np.array(seconds)


def one_row_frame():
    from sklearn.neural_network import MLPClassifier
    from sklearn.pipeline import make_pipeline

    import fastmlp
    from bench.calls import raw_frame
    from bench.table_peers import scale_and_encode

    warnings.simplefilter("ignore")
    frame, y = raw_frame(2000)
    models = fastmlp.MLPClassifier(), make_pipeline(scale_and_encode(), MLPClassifier(max_iter=5))
    return [best_seconds(partial(model.fit(frame, y > 0.5).predict_proba, frame[:1])) for model in models]


if __name__ == "__main__":
    print_machine()
    onnx = np.min([in_process(timings, "onnx", count, threads=count) for count in THREAD_COUNTS], axis=0)
    labels, chances = (in_process(timings, method, None) for method in ("predict", "predict_proba"))
    peak = in_process(peak_gflops)
    print_table(
        [
            {
                "Network": network.name,
                "Rows": f"{n_rows:,}",
                "ONNX Runtime, µs": f"{1e6 * theirs:,.1f}",
                "predict_proba": f"{1e6 * chance:,.1f} ({theirs / chance:.2f}x)",
                "predict": f"{1e6 * label:,.1f} ({theirs / label:.2f}x)",
                "Of peak": f"{2e-9 * n_rows * np.dot(network.sizes[1:], network.sizes[:-1]) / chance / peak:.0%}",
            }
            for (network, n_rows), theirs, chance, label in zip(CASES, onnx, chances, labels, strict=True)
        ]
    )
    ours, theirs = in_process(one_row_frame)
    print(f"One-row frame: {1e6 * ours:.0f} µs; scikit-learn's pipeline {1e6 * theirs:.0f} µs ({theirs / ours:.1f}x)")
