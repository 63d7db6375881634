#include "base/numbers.h"

#include <array>

#include "base/elements.h"

// Every type is read as one of five that holds it exactly, and only those five are written as every type.
namespace kilter {
namespace {

using Source = NumbersAt<const void>;
using Target = NumbersAt<void>;

constexpr int64_t kChunk = 512;

unsigned code_at(const Source& from, int bits, int64_t index) {
  const int64_t bit = (from.first + index) * bits;
  return (static_cast<const uint8_t*>(from.data)[bit >> 3] >> (bit & 7)) & ((1U << bits) - 1);
}

void set_code(const Target& to, int bits, int64_t index, unsigned code) {
  const int64_t bit = (to.first + index) * bits;
  const unsigned mask = ((1U << bits) - 1) << (bit & 7);
  uint8_t& byte = static_cast<uint8_t*>(to.data)[bit >> 3];
  byte = static_cast<uint8_t>((byte & ~mask) | ((code << (bit & 7)) & mask));
}

// A double that rounds to a small format as `value` does: bits that it cannot hold leave a trace.
template <class T>
double without_rounding(T value) {
  if constexpr (std::is_integral_v<T> && sizeof(T) == 8) {
    constexpr T kLowBits = 0x7FF;
    if (std::abs(static_cast<double>(value)) >= 0x1p53 && (value & kLowBits) != 0) {
      value = (value & ~kLowBits) | (kLowBits + 1);
    }
  }
  return static_cast<double>(value);
}

template <class T>
void write_minifloats(const T* values, const Target& to, int64_t count, const CastRules& rules) {
  const int bits = bits_of(to.dtype);
  const auto encode = [&](T value) { return encode_minifloat(to.dtype, without_rounding(value), rules); };
  if (bits < 16) {
    for (int64_t i = 0; i < count; ++i) set_code(to, bits, i, encode(values[i]));
    return;
  }
  uint16_t* codes = static_cast<uint16_t*>(to.data) + to.first;
  if constexpr (!std::is_same_v<T, float>) {
    for (int64_t i = 0; i < count; ++i) codes[i] = static_cast<uint16_t>(encode(values[i]));
  } else if (to.dtype == DType::kFloat16) {
    for (int64_t i = 0; i < count; ++i) codes[i] = to_float16(values[i]);
  } else {
    for (int64_t i = 0; i < count; ++i) codes[i] = to_bfloat16(values[i]);
  }
}

template <class T>
void write(const T* values, const Target& to, int64_t count, const CastRules& rules) {
  if (is_minifloat(to.dtype)) {
    write_minifloats(values, to, count, rules);
  } else if (const int bits = bits_of(to.dtype); bits < 8) {
    for (int64_t i = 0; i < count; ++i) {
      T whole = values[i];
      if constexpr (std::is_floating_point_v<T>) whole = std::rint(whole);
      set_code(to, bits, i, static_cast<unsigned>(convert_number<int64_t>(whole)));
    }
  } else {
    dispatch_plain(to.dtype, [&]<class To>(std::type_identity<To>) {
      std::transform(values, values + count, static_cast<To*>(to.data) + to.first,
                     [](T value) { return convert_number<To>(value); });
    });
  }
}

void read(const Source& from, float* values, int64_t count) {
  if (const int bits = bits_of(from.dtype); bits < 16) {
    for (int64_t i = 0; i < count; ++i) values[i] = decode_minifloat(from.dtype, code_at(from, bits, i));
    return;
  }
  const uint16_t* codes = static_cast<const uint16_t*>(from.data) + from.first;
  if (from.dtype == DType::kFloat16) {
    for (int64_t i = 0; i < count; ++i) values[i] = from_float16(codes[i]);
  } else {
    for (int64_t i = 0; i < count; ++i) values[i] = from_bfloat16(codes[i]);
  }
}

void read(const Source& from, int32_t* values, int64_t count) {
  if (const int bits = bits_of(from.dtype); bits < 8) {
    const int sign = from.dtype == DType::kInt4 || from.dtype == DType::kInt2 ? 1 << (bits - 1) : 0;
    for (int64_t i = 0; i < count; ++i) values[i] = (static_cast<int>(code_at(from, bits, i)) ^ sign) - sign;
    return;
  }
  dispatch<int8_t, uint8_t, int16_t, uint16_t, bool>(from.dtype, [&]<class T>(std::type_identity<T>) {
    std::copy_n(static_cast<const T*>(from.data) + from.first, count, values);
  });
}

void read(const Source& from, int64_t* values, int64_t count) {
  std::copy_n(static_cast<const uint32_t*>(from.data) + from.first, count, values);
}

template <class T>
void convert_through(Source from, Target to, int64_t count, const CastRules& rules) {
  if (to.dtype == kDTypeOf<T>) {
    read(from, static_cast<T*>(to.data) + to.first, count);
    return;
  }
  std::array<T, kChunk> values;
  for (; count > 0; count -= kChunk, from.first += kChunk, to.first += kChunk) {
    read(from, values.data(), std::min(count, kChunk));
    write(values.data(), to, std::min(count, kChunk), rules);
  }
}

}  // namespace

bool is_real_number(DType dtype) {
  return dtype != DType::kUndefined && dtype != DType::kString && dtype != DType::kComplex64 &&
         dtype != DType::kComplex128;
}

void convert_numbers(Source from, Target to, int64_t count, const CastRules& rules) {
  for (const DType dtype : {from.dtype, to.dtype}) {
    if (!is_real_number(dtype)) fail("the type {} is not supported here", name_of(dtype));
  }
  if (is_minifloat(from.dtype)) {
    convert_through<float>(from, to, count, rules);
  } else if (bits_of(from.dtype) < 32) {
    convert_through<int32_t>(from, to, count, rules);
  } else if (from.dtype == DType::kUint32) {
    convert_through<int64_t>(from, to, count, rules);
  } else {
    dispatch<float, double, int32_t, int64_t, uint64_t>(from.dtype, [&]<class T>(std::type_identity<T>) {
      write(static_cast<const T*>(from.data) + from.first, to, count, rules);
    });
  }
}

}  // namespace kilter
