#pragma once

#include <memory>
#include <span>

#include "data/row_source.h"

namespace kilter {

// A folder of input_0.pb, input_1.pb, ..., which go to the inputs by position, as one call.
std::unique_ptr<RowSource> open_test_data_set(const Path& folder, std::span<const Port> inputs);

}  // namespace kilter
