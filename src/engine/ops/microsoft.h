#pragma once

#include "engine/ops/builder.h"

// What the expansions of ONNX Runtime's own operators share.
namespace kilter::engine {

// A row of the com.microsoft domain. Halves are computed in float32, which is how ONNX Runtime rounds.
OpDef microsoft_op(std::string_view name, decltype(OpDef::expand) expand, size_t min_inputs,
                   size_t max_inputs, size_t outputs = 1);

// These throw Unsupported if the model does not tell.
size_t static_rank(const Builder& graph, ValueId id);
int64_t static_size(const Builder& graph, ValueId id, int64_t axis);

// As a vector of one int64.
ValueId size_along(Builder& graph, ValueId id, int64_t axis);

// A tensor of one element, without its axes.
ValueId as_scalar(Builder& graph, ValueId id);

// The int64 vector from 0 up to the one element of `count`.
ValueId count_up_to(Builder& graph, ValueId count);

// `term` may be kNoValue.
ValueId add_if_given(Builder& graph, ValueId value, ValueId term);

struct Quantized {
  ValueId codes;
  ValueId scale;
  ValueId zero_point;  // may be kNoValue
};

// The product of what they stand for. `a` has one zero point; `b` has one, or one a column.
ValueId quantized_product(Builder& graph, const Quantized& a, const Quantized& b);

}  // namespace kilter::engine
