#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "kilter/dtype.h"

// The floating-point formats of 16 bits and fewer. A `code` is the bits of one element.
namespace kilter {

// What ONNX's Cast lets a model choose. They concern the 8-bit formats only.
struct CastRules {
  enum class Rounding : uint8_t { kUp, kDown, kNearest };

  bool saturate = true;
  bool fnuz_infinity_is_nan = false;  // even when saturating
  Rounding rounding = Rounding::kUp;  // to float8e8m0; the others round to nearest, ties to even
};

inline bool is_minifloat(DType dtype) { return is_floating(dtype) && bits_of(dtype) <= 16; }

// Exact, as float32 holds every value of every format.
float decode_minifloat(DType dtype, unsigned code);

unsigned encode_minifloat(DType dtype, double value, const CastRules& rules = {});

// The rest give the same as the two above, without branches, so that loops over them vectorise.

inline uint32_t select_bits(bool condition, uint32_t if_true, uint32_t if_false) {
  const uint32_t mask = 0U - static_cast<uint32_t>(condition);
  return (if_true & mask) | (if_false & ~mask);
}

inline float from_float16(uint16_t code) {
  const int32_t magnitude = code & 0x7FFF;
  const uint32_t normal = (magnitude << 13) + ((127 - 15) << 23);
  const auto subnormal = std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  const uint32_t bits =
      select_bits(magnitude < 0x400, subnormal, normal) | select_bits(magnitude >= 0x7C00, 0x7F800000, 0);
  return std::bit_cast<float>(bits | (code & 0x8000U) << 16);
}

inline uint16_t to_float16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t magnitude = bits & 0x7FFFFFFF;
  const uint32_t normal = (magnitude - ((127 - 15) << 23) + 0xFFF + ((magnitude >> 13) & 1)) >> 13;
  // Floats just above 0.5 lie 2^-24 apart, as subnormal halves do, so the addition does the rounding.
  const uint32_t subnormal = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) & 0x7FF;
  const uint32_t number = select_bits(magnitude < (127 - 14) << 23, subnormal, std::min(normal, 0x7C00U));
  return static_cast<uint16_t>(select_bits(magnitude > 0x7F800000, 0x7E00, number) | ((bits >> 16) & 0x8000));
}

inline float from_bfloat16(uint16_t code) { return std::bit_cast<float>(static_cast<uint32_t>(code) << 16); }

inline uint16_t to_bfloat16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t rounded = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16;
  const uint32_t nan = ((bits >> 16) & 0x8000) | 0x7FC0;
  return static_cast<uint16_t>(select_bits((bits & 0x7FFFFFFF) > 0x7F800000, nan, rounded));
}

}  // namespace kilter
