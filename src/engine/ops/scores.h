#pragma once

#include <span>
#include <string_view>

#include "engine/ir/op.h"

// What the ai.onnx.ml operators share.
namespace kilter::engine {

// Numbered as TreeEnsemble's post_transform.
enum class PostTransform : uint8_t { kNone, kSoftmax, kLogistic, kSoftmaxZero, kProbit };

PostTransform post_transform_named(std::string_view name);
void apply(PostTransform transform, std::span<double> scores);

// From classlabels_strings or classlabels_int64s.
Tensor read_class_labels(const Attributes& attributes);

// [rows, columns]. A vector is one row.
Dims as_matrix(const Dims& dims);

}  // namespace kilter::engine
