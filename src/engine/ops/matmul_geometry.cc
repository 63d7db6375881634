#include "engine/ops/matmul_geometry.h"

namespace kilter::engine {
namespace {

int64_t size_from_end(const Shape& shape, size_t distance) {
  return distance < shape.size() ? shape[shape.size() - 1 - distance] : 1;
}

}  // namespace

MatMulGeometry::MatMulGeometry(const Shape& a, const Shape& b)
    : rows(size_from_end(a, 1)),
      depth(a.back()),
      columns(b.size() == 1 ? 1 : b.back()),
      batch_rank_(std::max({a.size(), b.size(), size_t{2}}) - 2) {
  Offsets step{rows * depth, depth * columns};
  for (size_t axis = 0; axis < batch_rank_; ++axis) {
    const int64_t in_a = size_from_end(a, axis + 2);
    const int64_t in_b = size_from_end(b, axis + 2);
    batch_axes_[axis] = {in_a == 1 ? in_b : in_a, {in_a == 1 ? 0 : step.a, in_b == 1 ? 0 : step.b}};
    batches *= batch_axes_[axis].size;
    step = {step.a * in_a, step.b * in_b};
  }
}

MatMulGeometry::Offsets MatMulGeometry::offsets(int64_t batch) const {
  Offsets found;
  for (const BatchAxis& axis : std::span(batch_axes_).first(batch_rank_)) {
    found.a += batch % axis.size * axis.step.a;
    found.b += batch % axis.size * axis.step.b;
    batch /= axis.size;
  }
  return found;
}

}  // namespace kilter::engine
