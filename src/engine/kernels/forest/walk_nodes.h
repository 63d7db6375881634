#pragma once

#include <cstddef>
#include <cstdint>

#include "engine/kernels/forest/columns.h"

// The Walker's nodes. A split's children are neighbours, `distance` nodes further on.
// A leaf, which is the default value, steps to itself.
namespace kilter::kernels {

// From the top: the distance, 8 bits of 256 - cut, and the column. Adding the code, shifted to the
// middle field, carries into the distance just when the row goes right.
template <int kColumnBits>
struct PackedNode {
  static constexpr int kCodeShift = kColumnBits;
  static constexpr int kDistanceShift = kColumnBits + 8;
  static constexpr uint32_t kColumnMask = (1U << kColumnBits) - 1;

  static bool holds(const Columns& columns, uint32_t distance) {
    return columns.count <= 1U << kColumnBits && columns.max_code <= 0xff &&
           distance < UINT32_MAX >> kDistanceShift;
  }
  static PackedNode split(Columns::Test test, uint32_t distance) {
    return {distance << kDistanceShift | (256 - test.cut) << kCodeShift | test.column};
  }

  static void step(const PackedNode* nodes, const uint32_t* codes, size_t& position) {
#if defined(__x86_64__) && !defined(__SANITIZE_ADDRESS__)
    // The same as below. From that, GCC adds copies and spills: a fifth more instructions.
    size_t word = 0;
    size_t column = 0;
    asm volatile(
        "mov (%[nodes],%[at],4), %k[word]\n"
        "movzwl %w[word], %k[column]\n"
        ".if %c[mask] < 0xffff\n and %[mask], %k[column]\n .endif\n"
        "add (%[codes],%[column],4), %k[word]\n"
        "shr %[shift], %k[word]\n"
        "add %[word], %[at]"
        : [at] "+r"(position), [word] "=&r"(word), [column] "=&r"(column)
        : [nodes] "r"(nodes), [codes] "r"(codes), [mask] "i"(kColumnMask), [shift] "i"(kDistanceShift)
        : "cc", "memory");
#else
    const uint32_t word = nodes[position].bits;
    position += (word + codes[word & kColumnMask]) >> kDistanceShift;
#endif
  }
  bool is_split() const { return bits != 0; }

  uint32_t bits = 0;
};

// For forests that those fields cannot hold.
struct WideNode {
  static constexpr int kCodeShift = 0;

  static WideNode split(Columns::Test test, uint32_t distance) { return {test.column, test.cut, distance}; }

  static void step(const WideNode* nodes, const uint32_t* codes, size_t& position) {
    const WideNode& node = nodes[position];
    position += node.distance + (codes[node.column] >= node.cut ? 1 : 0);
  }
  bool is_split() const { return distance != 0; }

  uint32_t column = 0;
  uint32_t cut = UINT32_MAX;
  uint32_t distance = 0;
};

}  // namespace kilter::kernels
