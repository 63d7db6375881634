#pragma once

#include <cstddef>
#include <cstdint>

#include "engine/kernels/forest/columns.h"

// The Walker's nodes. A split's children are neighbours, `distance` nodes further on, and step()
// tells how far to move. A leaf, which is the default value, steps to itself.
namespace kilter::kernels {

// From the top: the distance, 8 bits of 256 - cut, and the column. Adding the code, shifted to the
// middle field, carries into the distance just when the row goes right.
template <int kColumnBits>
struct PackedNode {
  static constexpr int kCodeShift = kColumnBits;
  static constexpr int kDistanceShift = kColumnBits + 8;

  static bool holds(const Columns& columns, uint32_t distance) {
    return columns.count <= 1U << kColumnBits && columns.max_code <= 0xff &&
           distance < UINT32_MAX >> kDistanceShift;
  }
  static PackedNode split(Columns::Test test, uint32_t distance) {
    return {distance << kDistanceShift | (256 - test.cut) << kCodeShift | test.column};
  }

  size_t step(const uint32_t* codes) const {
    return (bits + codes[bits % (1U << kColumnBits)]) >> kDistanceShift;
  }
  bool is_split() const { return bits != 0; }

  uint32_t bits = 0;
};

// For forests that those fields cannot hold.
struct WideNode {
  static constexpr int kCodeShift = 0;

  static WideNode split(Columns::Test test, uint32_t distance) { return {test.column, test.cut, distance}; }

  size_t step(const uint32_t* codes) const { return distance + (codes[column] >= cut ? 1 : 0); }
  bool is_split() const { return distance != 0; }

  uint32_t column = 0;
  uint32_t cut = UINT32_MAX;
  uint32_t distance = 0;
};

}  // namespace kilter::kernels
