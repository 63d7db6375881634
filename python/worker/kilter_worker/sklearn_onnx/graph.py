"""Calls skl2onnx, and gives its graph the inputs and outputs of every converted model."""

from __future__ import annotations

import importlib.util
import re
from typing import Any

import onnx
import skl2onnx
from onnx import TensorProto, helper
from skl2onnx.common.data_types import DoubleTensorType, FloatTensorType
from skl2onnx.common.exceptions import MissingConverter, MissingShapeCalculator

from .. import Refusal, summary_of
from ..estimators import estimators_in, steps_of
from ..model import Description, Export, is_a
from .forests import STAND_IN_DOMAIN, Forests
from .steps import register_steps
from .trees import TreeCorrections

OPSETS = {"": 15, "ai.onnx.ml": 3, STAND_IN_DOMAIN: 1}
PROTO_TYPES = {"float32": TensorProto.FLOAT, "float64": TensorProto.DOUBLE}
LABEL_TYPES = {"int64": TensorProto.INT64, "string": TensorProto.STRING}


def options_for(estimator: Any, description: Description) -> dict[int, dict[str, Any]]:
    options: dict[int, dict[str, Any]] = {}
    for part in estimators_in(estimator):
        # A reciprocal in place of the division could move a later split.
        if is_a(part, "sklearn", "StandardScaler"):
            options[id(part)] = {"div": "div"}
    if len(description.outputs) > 1:
        options[id(estimator)] = {"zipmap": False}
    elif description.classes:
        # Without an entry of its own, a pipeline's last step gets an option that LinearSVC refuses.
        options[id(steps_of(estimator)[-1])] = {}
    return options


def cast(source: str, result: str, proto_type: int) -> onnx.NodeProto:
    return helper.make_node("Cast", [source], [result], f"cast_{result}", to=proto_type)


def break_ties_as_sklearn(graph: onnx.GraphProto, description: Description) -> None:
    """A forest's votes often tie. The first class then wins, and not the one that rounding favours."""
    label, probabilities = graph.output[:2]
    proto_type = LABEL_TYPES[description.outputs[0].dtype]
    graph.initializer.append(
        helper.make_tensor("classes", proto_type, [len(description.classes)], description.classes)
    )
    graph.node.append(
        helper.make_node("ArgMax", [probabilities.name], ["winner"], "winner", axis=1, keepdims=0)
    )
    graph.node.append(helper.make_node("Gather", ["classes", "winner"], ["winning_class"], "winning_class"))
    label.name = "winning_class"


def set_ports(graph: onnx.GraphProto, description: Description, input_type: str) -> None:
    ports = {"input", *(output.name for output in description.outputs)}
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = [f"sklearn_{name}" if name in ports else name for name in names]
    proto_type = PROTO_TYPES[input_type]
    nodes = [cast("input", "sklearn_input", graph.input[0].type.tensor_type.elem_type), *graph.node]
    outputs = []
    for wanted, given in zip(description.outputs, graph.output):
        value = f"sklearn_{given.name}" if given.name in ports else given.name
        output_type = LABEL_TYPES.get(wanted.dtype, proto_type)
        shape = [-1, *(size or 1 for size in wanted.row_shape)]
        graph.initializer.append(helper.make_tensor(f"{value}_shape", TensorProto.INT64, [len(shape)], shape))
        nodes.append(
            helper.make_node("Reshape", [value, f"{value}_shape"], [f"{value}_rows"], f"reshape_{value}")
        )
        nodes.append(cast(f"{value}_rows", wanted.name, output_type))
        outputs.append(helper.make_tensor_value_info(wanted.name, output_type, ["N", *shape[1:]]))
    del graph.node[:], graph.input[:], graph.output[:], graph.value_info[:]
    graph.node.extend(nodes)
    graph.input.append(helper.make_tensor_value_info("input", proto_type, ["N", len(description.features)]))
    graph.output.extend(outputs)


def names_read_by(node: onnx.NodeProto) -> set[str]:
    inner = [names_read_by(one) for attribute in node.attribute for one in attribute.g.node]
    return set(node.input).union(*inner)


def drop_unused(graph: onnx.GraphProto) -> None:
    needed = {output.name for output in graph.output}
    for index, node in reversed(list(enumerate(graph.node))):
        if needed.intersection(node.output):
            needed |= names_read_by(node)
        else:
            del graph.node[index]
    for index, tensor in reversed(list(enumerate(graph.initializer))):
        if tensor.name not in needed:
            del graph.initializer[index]


def require_runnable(model: onnx.ModelProto) -> None:
    """skl2onnx writes float64 graphs whose types clash, or that ONNX Runtime has no kernels for."""
    onnx.checker.check_model(model)
    if importlib.util.find_spec("onnxruntime"):
        import onnxruntime

        onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    else:
        onnx.checker.check_model(model, full_check=True)


def refusal_for(error: Exception) -> Refusal:
    converter = f"skl2onnx {skl2onnx.__version__}"
    lacking = re.search(r"<class '([\w.]+)'>", str(error))
    if isinstance(error, (MissingConverter, MissingShapeCalculator)) and lacking:
        return Refusal(f"{converter} has no converter for its {lacking[1].rpartition('.')[2]}")
    return Refusal(f"{converter} cannot convert it ({summary_of(error)})")


def convert(estimator: Any, description: Description, forests: Forests, request: dict[str, Any]) -> Export:
    register_steps()
    trees = TreeCorrections()
    problem = None
    for arithmetic, tensor_type in (("float64", DoubleTensorType), ("float32", FloatTensorType)):
        input_type = request["input_type"] or ("float32" if problem else description.input_type)
        trees.is_wide, trees.input_is_narrow = arithmetic == "float64", input_type == "float32"
        try:
            model = skl2onnx.convert_sklearn(
                estimator,
                description.title,
                [("input", tensor_type([None, len(description.features)]))],
                target_opset=OPSETS,
                options=options_for(estimator, description),
            )
            forests.put_in(model)
            if is_a(steps_of(estimator)[-1], "sklearn", "ForestClassifier") and description.classes:
                break_ties_as_sklearn(model.graph, description)
            set_ports(model.graph, description, input_type)
            drop_unused(model.graph)
            helper.set_model_props(model, request["metadata"][input_type])
            require_runnable(model)
        except Refusal:
            raise
        except Exception as error:
            if problem:
                raise refusal_for(error) from error
            problem = error
        else:
            break
    details = {"input_type": input_type, "arithmetic": arithmetic, "converter": skl2onnx.__version__}
    return Export(details, [model.SerializeToString()])
