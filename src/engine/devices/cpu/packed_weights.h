#pragma once

#include <memory>

#include "engine/ir/value_type.h"
#include "engine/kernels/gemm/gemm.h"

namespace kilter::engine {

// A right operand of float32, packed for tiles. Null unless it is a constant matrix that is worth it.
// Nodes that read one tensor, as the steps of an unrolled loop or the branches of an If do, share the result.
std::shared_ptr<const kernels::PackedMatrix> pack_weights(const ValueType& operand, bool transposed);

}  // namespace kilter::engine
