#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "base/memory.h"
#include "kilter/dtype.h"
#include "kilter/forest.h"

namespace kilter::kernels {

// Rows of float32 or float64 features.
struct Rows {
  const std::byte* row(size_t index) const { return data + index * stride; }
  Rows slice(size_t first, size_t size) const { return {row(first), size, stride}; }

  const std::byte* data;
  size_t count;
  size_t stride;  // in bytes
};

// Turns every kind of split into one integer comparison. A row is encoded once into columns of small
// codes, and a split sends it right when its column's code is at least its cut.
//
// The columns are, in order:
//   lanes     a feature's rank: how many of its thresholds lie below the value
//   twins     the first lanes again with NaN ranked highest, where no one rank suits all their splits
//   sets      for each distinct set, 1 if the value goes right
struct Columns {
  // Keys in a cache line. Also the number of lanes and sets that are padded to a whole group.
  static constexpr size_t kGroup = 16;
  // The most thresholds that a search of two levels, and a byte, can tell apart.
  static constexpr uint32_t kMaxNarrow = kGroup * kGroup - 1;

  struct Test {
    uint32_t column;
    uint32_t cut;  // at least 1
  };

  // The sets that test one feature.
  struct SetTable {
    uint32_t feature;
    Forest::Reading reading;
    uint32_t first_column;
    size_t row_bytes;
    std::vector<double> members;  // of any of the sets, sorted
    std::vector<uint8_t> bits;    // one per set; a row for each member, then any other value, then NaN
  };

  // Absent if the tables would be out of proportion. `tests` gets one entry for each split.
  static std::optional<Columns> plan(const Forest& forest, DType input, std::vector<Test>& tests);

  size_t lanes() const { return features.size(); }

  // A code above a byte's range is spread over several byte columns, each a window of kMaxNarrow.
  Test as_byte(Test test) const {
    const uint32_t window = (test.cut - 1) / kMaxNarrow;
    return {first_byte_column[test.column] + window, test.cut - window * kMaxNarrow};
  }

  const Forest* forest = nullptr;
  bool doubles = false;  // the input's type
  size_t count = 0;
  size_t twins = 0;
  uint32_t max_code = 1;

  // By lane.
  AlignedVector<uint32_t> features;
  AlignedVector<int32_t> first_key;
  AlignedVector<int32_t> threshold_count;
  AlignedVector<int32_t> missing_rank;
  std::vector<Forest::Reading> readings;

  std::vector<uint32_t> row_lines;     // offsets of the cache lines that lanes read of a row
  std::vector<uint32_t> reread_lanes;  // those whose reading is not plain
  std::vector<uint32_t> wide_lanes;    // those with more than kMaxNarrow thresholds

  // Each lane's sorted thresholds, padded with infinity to whole groups, and the same as float32.
  AlignedVector<double> thresholds;
  AlignedVector<float> keys;

  // The last key of each of a lane's groups but its last, as [lane / kGroup][group][lane % kGroup].
  AlignedVector<float> separators;
  std::vector<uint32_t> separator_rows;  // per group of lanes: where its rows start; then the end

  std::vector<SetTable> set_tables;
  std::vector<uint32_t> first_byte_column;  // by column; then the number of byte columns
};

}  // namespace kilter::kernels
