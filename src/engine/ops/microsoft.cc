#include "engine/ops/microsoft.h"

#include "engine/ops/shapes.h"

namespace kilter::engine {

OpDef microsoft_op(std::string_view name, decltype(OpDef::expand) expand, size_t min_inputs,
                   size_t max_inputs, size_t outputs) {
  return {.name = name,
          .min_inputs = min_inputs,
          .max_inputs = max_inputs,
          .outputs = outputs,
          .domain = kMicrosoftDomain,
          .widen = Widen::kHalves,
          .narrowed_outputs = ~uint32_t{0},
          .expand = expand};
}

size_t static_rank(const Builder& graph, ValueId id) {
  const ValueType type = graph.type(id);
  if (!type.dims) unsupported("it needs to know the rank of its inputs");
  return type.dims->size();
}

int64_t static_size(const Builder& graph, ValueId id, int64_t axis) {
  const size_t at = resolve_axis(axis, static_rank(graph, id));
  const Dims dims = *graph.type(id).dims;
  if (!dims[at].known())
    unsupported("it needs to know the size of axis {} in the shape {}", at, to_string(dims));
  return dims[at].size;
}

ValueId size_along(Builder& graph, ValueId id, int64_t axis) {
  return graph.add("Gather", {graph.add("Shape", {id}), graph.ints({axis})});
}

ValueId as_scalar(Builder& graph, ValueId id) {
  if (id == kNoValue || graph.type(id).dims == Dims()) return id;
  return graph.add("Reshape", {id, graph.ints({})});
}

ValueId count_up_to(Builder& graph, ValueId count) {
  return graph.add("Range",
                   {graph.scalar(0, DType::kInt64), as_scalar(graph, count), graph.scalar(1, DType::kInt64)});
}

ValueId add_if_given(Builder& graph, ValueId value, ValueId term) {
  return term == kNoValue ? value : graph.add("Add", {value, term});
}

ValueId quantized_product(Builder& graph, const Quantized& a, const Quantized& b) {
  const ValueId sums =
      graph.add("MatMulInteger", {a.codes, b.codes, as_scalar(graph, a.zero_point), b.zero_point});
  return graph.add("Mul", {graph.cast(sums, DType::kFloat32), graph.add("Mul", {a.scale, b.scale})});
}

}  // namespace kilter::engine
