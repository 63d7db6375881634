"""LightGBM and XGBoost steps: Kilter converts each, and its graph takes the step's place."""

from __future__ import annotations

from typing import Any

import onnx
from onnx import compose, helper, version_converter
from skl2onnx import update_registered_converter
from skl2onnx.common.data_types import Int64TensorType, StringTensorType, guess_proto_type

from .steps import Nodes

STAND_IN_DOMAIN = "kilter"


class Forests:
    def __init__(self, steps: list[Any], files: list[bytes]) -> None:
        self.steps = steps
        self.models = [onnx.load_from_string(file) for file in files]
        for kind in {type(step) for step in steps}:
            options = {"zipmap": [True, False], "nocl": [True, False], "raw_scores": [False]}
            update_registered_converter(
                kind, f"Kilter{kind.__name__}", self.set_shapes, self.add_stand_in, options=options
            )

    def position(self, operator: Any) -> int:
        return [step is operator.raw_operator for step in self.steps].index(True)

    def set_shapes(self, operator: Any) -> None:
        for variable, output in zip(operator.outputs, self.models[self.position(operator)].graph.output):
            tensor = output.type.tensor_type
            labels = {onnx.TensorProto.INT64: Int64TensorType, onnx.TensorProto.STRING: StringTensorType}
            kind = labels.get(tensor.elem_type, type(operator.inputs[0].type))
            variable.type = kind([None, *(dim.dim_value for dim in tensor.shape.dim[1:])])

    def add_stand_in(self, scope: Any, operator: Any, container: Any) -> None:
        position = self.position(operator)
        graph = self.models[position].graph
        nodes = Nodes(scope, operator, container)
        own_type = graph.input[0].type.tensor_type.elem_type
        outputs = [scope.get_unique_variable_name("forest") for _ in graph.output]
        container.add_node(
            "Forest",
            [nodes.add("Cast", nodes.input, to=own_type)],
            outputs,
            op_domain=STAND_IN_DOMAIN,
            op_version=1,
            name=scope.get_unique_operator_name("Forest"),
            position=position,
        )
        for value, output, variable in zip(outputs, graph.output, operator.outputs):
            cast = (
                value if output.name == "label" else nodes.add("Cast", value, to=guess_proto_type(nodes.type))
            )
            name = scope.get_unique_operator_name("Identity")
            container.add_node("Identity", [cast], [variable.full_name], name=name)

    def put_in(self, model: onnx.ModelProto) -> None:
        opsets = {opset.domain: opset.version for opset in model.opset_import}
        opsets.pop(STAND_IN_DOMAIN, None)
        nodes = []
        for node in model.graph.node:
            if node.domain != STAND_IN_DOMAIN:
                nodes.append(node)
                continue
            forest = self.models[node.attribute[0].i]
            for opset in forest.opset_import:
                opsets[opset.domain] = max(opsets.get(opset.domain, 0), opset.version)
            model.ir_version = max(model.ir_version, forest.ir_version)
            graph = compose.add_prefix_graph(
                version_converter.convert_version(forest, opsets[""]).graph, f"{node.name}_"
            )
            names = dict(
                zip([port.name for port in [*graph.input, *graph.output]], [*node.input, *node.output])
            )
            for inner in graph.node:
                inner.input[:] = [names.get(name, name) for name in inner.input]
                inner.output[:] = [names.get(name, name) for name in inner.output]
            nodes += graph.node
            model.graph.initializer.extend(graph.initializer)
        del model.graph.node[:], model.opset_import[:]
        model.graph.node.extend(nodes)
        model.opset_import.extend(helper.make_opsetid(domain, version) for domain, version in opsets.items())
