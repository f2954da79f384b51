"""Writes a Model, or a weighted mean of them, as an ONNX graph. Only this package imports onnx."""
