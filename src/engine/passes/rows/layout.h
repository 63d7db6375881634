#pragma once

#include "engine/ir/value_type.h"
#include "engine/kernels/rows/row_program.h"

namespace kilter::engine {

// How a value divides into rows of a known size.
struct RowLayout {
  static constexpr int64_t kMaxWidth = 4096;

  // Absent for constants, for shapes, and for what a row program cannot hold.
  static std::optional<RowLayout> of(const ValueType& type) {
    const bool dense = (type.kind == ValueKind::kTensor || type.kind == ValueKind::kMaps) && !type.optional;
    if (!dense || type.contents || type.symbolic || !type.dims || type.dims->empty() ||
        !kernels::visit_cell_type(type.dtype, [](auto /*type*/) {})) {
      return std::nullopt;
    }
    const Dims& dims = *type.dims;
    if (dims.size() == 1 && dims[0].known()) return std::nullopt;
    if (dims.size() == 2 && dims[0].size == 1 && !dims[1].known()) return RowLayout{1, dims[1], {1, 1}};
    RowLayout layout{0, dims[0], {1}};
    for (const Dim& dim : std::span(dims).subspan(1)) {
      if (!dim.known() || dim.size < 1 || dim.size > kMaxWidth / layout.width) return std::nullopt;
      layout.one_row.push_back(dim.size);
      layout.width *= dim.size;
    }
    return layout;
  }

  size_t axis;  // 1 for [1, rows], in which ArrayFeatureExtractor gives labels
  Dim rows;
  Shape one_row;
  int64_t width = 1;
};

}  // namespace kilter::engine
