"""Conversion through skl2onnx. Only `convert` imports this package."""
