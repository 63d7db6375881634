#pragma once

#include <vector>

#include "result/result.h"

namespace kilter {

// Adds one call's values to `records`: at first as they are, and later as more rows.
void record_shapes(const std::vector<Port>& ports, const std::vector<Value>& values,
                   std::vector<ValueRecord>& records);

// Widens the records' ranges to hold these values.
void record_ranges(const std::vector<Value>& values, std::vector<ValueRecord>& records);

}  // namespace kilter
