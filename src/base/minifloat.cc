#include "base/minifloat.h"

#include <cmath>
#include <limits>

#include "base/fail.h"

namespace kilter {
namespace {

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

// A sign, an exponent and a fraction, with subnormal numbers.
struct Format {
  // The "fnuz" formats have their one NaN where -0 would be.
  bool is_fnuz() const { return nan == sign; }

  unsigned sign;  // its bit
  int fraction_bits;
  int bias;
  unsigned largest;   // the code of the largest finite number
  unsigned infinity;  // 0 if there is none
  unsigned nan;       // 0 if there is none
};

Format format_of(DType dtype) {
  switch (dtype) {
    case DType::kFloat16: return {0x8000, 10, 15, 0x7BFF, 0x7C00, 0x7E00};
    case DType::kBfloat16: return {0x8000, 7, 127, 0x7F7F, 0x7F80, 0x7FC0};
    case DType::kFloat8E4M3Fn: return {0x80, 3, 7, 0x7E, 0, 0x7F};
    case DType::kFloat8E4M3Fnuz: return {0x80, 3, 8, 0x7F, 0, 0x80};
    case DType::kFloat8E5M2: return {0x80, 2, 15, 0x7B, 0x7C, 0x7E};
    case DType::kFloat8E5M2Fnuz: return {0x80, 2, 16, 0x7F, 0, 0x80};
    case DType::kFloat4E2M1: return {0x8, 1, 1, 0x7, 0, 0};
    default: fail("the type {} is not supported here", name_of(dtype));
  }
}

double power_of_two(int exponent) {
  return std::bit_cast<double>(static_cast<uint64_t>(exponent + 1023) << 52);
}

// The code of the number nearest to `magnitude`, were there no limit to the exponent.
unsigned nearest_code(const Format& format, double magnitude) {
  const auto bits = std::bit_cast<uint64_t>(magnitude);
  const int exponent = static_cast<int>(bits >> 52) - 1023 + format.bias;
  const int dropped = 52 - format.fraction_bits + std::max(1 - exponent, 0);
  if (dropped > 53) return 0;
  constexpr uint64_t kLeadingOne = uint64_t{1} << 52;
  const uint64_t digits = (bits & (kLeadingOne - 1)) | kLeadingOne;
  const uint64_t rounded =
      (digits + (uint64_t{1} << (dropped - 1)) - 1 + ((digits >> dropped) & 1)) >> dropped;
  return (std::max(exponent - 1, 0) << format.fraction_bits) + static_cast<unsigned>(rounded);
}

// float8e8m0 is an exponent alone. The standard leaves negative numbers open; they lose their sign.
constexpr unsigned kExponentNan = 255;
constexpr int kExponentBias = 127;

unsigned encode_exponent(double magnitude, const CastRules& rules) {
  if (std::isnan(magnitude)) return kExponentNan;
  if (magnitude < power_of_two(-kExponentBias)) return rules.saturate ? 0 : kExponentNan;
  if (magnitude > power_of_two(kExponentBias)) return rules.saturate ? kExponentNan - 1 : kExponentNan;
  const int exponent = std::ilogb(magnitude);
  const double fraction = magnitude * power_of_two(-exponent);
  const bool up = (rules.rounding == CastRules::Rounding::kUp && fraction > 1) ||
                  (rules.rounding == CastRules::Rounding::kNearest && fraction >= 1.5);
  return exponent + kExponentBias + (up ? 1 : 0);
}

}  // namespace

float decode_minifloat(DType dtype, unsigned code) {
  if (dtype == DType::kFloat8E8M0) {
    if (code == kExponentNan) return kNan;
    return static_cast<float>(power_of_two(static_cast<int>(code) - kExponentBias));
  }
  const Format format = format_of(dtype);
  if (format.is_fnuz() && code == format.nan) return kNan;
  const unsigned magnitude = code & (format.sign - 1);
  float value = magnitude == format.infinity ? std::numeric_limits<float>::infinity() : kNan;
  if (magnitude <= format.largest) {
    const int exponent = std::max(static_cast<int>(magnitude >> format.fraction_bits), 1);
    const unsigned digits = magnitude - ((exponent - 1) << format.fraction_bits);
    value = static_cast<float>(digits * power_of_two(exponent - format.bias - format.fraction_bits));
  }
  return (code & format.sign) != 0 ? -value : value;
}

unsigned encode_minifloat(DType dtype, double value, const CastRules& rules) {
  if (dtype == DType::kFloat8E8M0) return encode_exponent(std::abs(value), rules);
  const Format format = format_of(dtype);
  const unsigned sign = std::signbit(value) ? format.sign : 0;
  // Without a NaN, ONNX's test data has -0 for it.
  if (std::isnan(value)) return format.nan == 0 ? format.sign : format.nan | sign;
  const unsigned code = nearest_code(format, std::abs(value));
  if (code == 0 && format.is_fnuz()) return 0;
  if (code <= format.largest) return code | sign;
  if (format.is_fnuz() && rules.fnuz_infinity_is_nan && std::isinf(value)) return format.nan;
  if (format.nan == 0 || (rules.saturate && bits_of(dtype) == 8)) return format.largest | sign;
  return (format.infinity != 0 ? format.infinity : format.nan) | sign;
}

}  // namespace kilter
