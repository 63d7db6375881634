#include "kilter/dtype.h"

#include <array>

#include "base/fail.h"

namespace kilter {
namespace {

struct Traits {
  std::string_view name;
  int bits;
  bool floating;
};

// Indexed by DType.
constexpr std::array<Traits, 27> kTraits{{
    {"undefined", 0, false},      {"float32", 32, true},    {"uint8", 8, false},
    {"int8", 8, false},           {"uint16", 16, false},    {"int16", 16, false},
    {"int32", 32, false},         {"int64", 64, false},     {"string", 8 * sizeof(std::string), false},
    {"bool", 8, false},           {"float16", 16, true},    {"float64", 64, true},
    {"uint32", 32, false},        {"uint64", 64, false},    {"complex64", 64, false},
    {"complex128", 128, false},   {"bfloat16", 16, true},   {"float8_e4m3fn", 8, true},
    {"float8_e4m3fnuz", 8, true}, {"float8_e5m2", 8, true}, {"float8_e5m2fnuz", 8, true},
    {"uint4", 4, false},          {"int4", 4, false},       {"float4_e2m1fn", 4, true},
    {"float8_e8m0fnu", 8, true},  {"uint2", 2, false},      {"int2", 2, false},
}};

}  // namespace

DType dtype_from_onnx(int64_t number) {
  if (number < 0 || number >= std::ssize(kTraits)) fail("{} is not the number of an ONNX data type", number);
  return static_cast<DType>(number);
}

std::string_view name_of(DType dtype) { return kTraits[static_cast<size_t>(dtype)].name; }
int bits_of(DType dtype) { return kTraits[static_cast<size_t>(dtype)].bits; }
bool is_floating(DType dtype) { return kTraits[static_cast<size_t>(dtype)].floating; }

}  // namespace kilter
