"""Runs ONNX models on Kilter's engine."""

from kilter._engine import Error
from kilter._engine import version as __version__
from kilter._session import InferenceSession, ModelMetadata, NodeArg

__all__ = ["Error", "InferenceSession", "ModelMetadata", "NodeArg", "__version__"]
