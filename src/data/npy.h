#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "kilter/tensor.h"

namespace kilter {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

// Gives `count` bytes from an offset, or fewer at the end.
using ReadBytes = std::function<std::string(uint64_t offset, size_t count)>;

struct NpyHeader {
  DType dtype = DType::kUndefined;  // stays so for bare bytes, as NumPy saves the types that it lacks
  Shape shape;
  size_t item_bytes = 0;   // strings are padded with zeros
  bool wide_text = false;  // UTF-32, not bytes
  bool big_endian = false;
  bool fortran_order = false;
  uint64_t data_offset = 0;
};

// Also checks that a file of `file_size` bytes holds the whole array.
NpyHeader read_npy_header(const ReadBytes& read, uint64_t file_size);

// Rows [begin, end) of the first axis, in row-major order. float16 becomes float32.
Tensor read_npy_rows(const NpyHeader& header, const ReadBytes& read, int64_t begin, int64_t end);

// The whole array, which may be a scalar.
Tensor read_npy(const NpyHeader& header, const ReadBytes& read);

// The bytes before the elements of a little-endian, row-major array.
std::string npy_preamble(DType dtype, size_t item_bytes, const Shape& shape);

}  // namespace kilter
