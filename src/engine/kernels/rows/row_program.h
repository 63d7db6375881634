#pragma once

#include <bit>
#include <functional>
#include <string>
#include <type_traits>
#include <vector>

#include "base/memory.h"
#include "kilter/value.h"

namespace kilter::kernels {

// A cell is a double. Floats and bools are held as numbers, integers as the bits of an int64, and
// strings as the bits of their address.
template <class T>
double to_cell(const T& value) {
  if constexpr (std::is_same_v<T, std::string>) {
    return std::bit_cast<double>(&value);
  } else if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
    return std::bit_cast<double>(int64_t{value});
  } else {
    return value;
  }
}

template <class T>
decltype(auto) from_cell(double cell) {
  if constexpr (std::is_same_v<T, std::string>) {
    return *std::bit_cast<const std::string*>(cell);
  } else if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
    return static_cast<T>(std::bit_cast<int64_t>(cell));
  } else {
    return static_cast<T>(cell);
  }
}

// Calls `work` with the C++ type of `dtype`, and tells whether cells can hold it.
template <class Work>
bool visit_cell_type(DType dtype, const Work& work) {
  switch (dtype) {
    case DType::kFloat32: work(std::type_identity<float>()); return true;
    case DType::kFloat64: work(std::type_identity<double>()); return true;
    case DType::kInt32: work(std::type_identity<int32_t>()); return true;
    case DType::kInt64: work(std::type_identity<int64_t>()); return true;
    case DType::kBool: work(std::type_identity<bool>()); return true;
    case DType::kString: work(std::type_identity<std::string>()); return true;
    default: return false;
  }
}

// Turns a row of each input into a row of each output. An instruction works on a run of columns.
//
// One row is vectorised across its columns, and a block of rows across the rows. Both add in the same
// order, so a row's result does not depend on its batch.
struct RowProgram {
  static constexpr size_t kBlockRows = 16;

  struct Column {
    bool operator==(const Column&) const = default;

    uint32_t index : 31 = 0;
    uint32_t constant : 1 = 0;
  };

  enum class Code : uint8_t {
    kLoad,    // input `item`
    kStore,   // a, to output `item`
    kGather,  // the columns that `lists` has from `item` on

    // Column by column. A test gives 1 or 0.
    kCopy,
    kAdd,
    kSubtract,
    kMultiply,
    kDivide,
    kScale,  // (a - b) * c
    kClip,   // a, to at least b and then at most c
    kLarger,
    kSmaller,
    kAbs,
    kSqrt,
    kRound,
    kEqual,
    kLess,
    kLessOrEqual,
    kIsNan,
    kFill,    // a, or b where that is NaN
    kChoose,  // b where a is not 0, and c elsewhere
    kApply,   // functions[item](a)
    kPick,    // tables[item + a], for an integer a that is in range

    // Over `count` columns from a.
    kLinear,  // b plus the weighted sums; `tables` has `count` weights for each from `item` on
    kSoftmax,
    kArgMax,
    kMax,
    kMin,
    kOneHot,  // 1 in the column that finders[item](a) gives, unless that is negative
  };

  struct Instruction {
    Code code;
    // Of the result. Float32 arithmetic is done in doubles and rounded, which gives the same bits.
    DType dtype;
    uint32_t width;  // of the result
    Column a;
    Column b;
    Column c;
    uint32_t count = 0;
    uint32_t item = 0;
    uint32_t out = 0;
  };

  size_t scratch_bytes(size_t rows) const {
    return columns * (rows < kBlockRows ? 1 : kBlockRows) * sizeof(double);
  }

  void run(const Value* const* inputs, Value* const* outputs, size_t rows, std::byte* scratch) const;

  std::vector<Instruction> instructions;
  size_t columns = 0;
  AlignedVector<double> constants;
  AlignedVector<double> block_constants;  // each of those, kBlockRows times
  AlignedVector<double> tables;
  std::vector<Column> lists;
  std::vector<double (*)(double)> functions;
  std::vector<std::function<int64_t(double)>> finders;
  std::vector<Tensor> strings;  // that constants point to
};

}  // namespace kilter::kernels
