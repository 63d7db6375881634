#include "engine/ops/input_shapes.h"

namespace kilter::engine {
namespace {

bool may_equal(const Dim& a, const Dim& b) { return !a.known() || !b.known() || a.size == b.size; }

}  // namespace

void require_dims(const Inference& node, size_t index, const Dims& expected) {
  if (!node.has(index) || !node.in(index).dims || std::ranges::equal(node.dims(index), expected, may_equal))
    return;
  fail("its input {} must have the shape {}, but has {}", index, to_string(expected),
       to_string(node.dims(index)));
}

void require_broadcasts_to(const Inference& node, size_t index, const Dims& target) {
  if (!node.has(index) || !node.in(index).dims) return;
  const Dims& dims = node.dims(index);
  const auto fits = [](const Dim& dim, const Dim& into) { return dim.size == 1 || may_equal(dim, into); };
  if (dims.size() <= target.size() && std::equal(dims.rbegin(), dims.rend(), target.rbegin(), fits)) return;
  fail("its input {} must broadcast to {}, but has the shape {}", index, to_string(target), to_string(dims));
}

}  // namespace kilter::engine
