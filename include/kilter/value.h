#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "kilter/tensor.h"

namespace kilter {

enum class ValueKind : uint8_t {
  kTensor,
  kMaps,  // a sequence of maps that share their keys, as ZipMap gives
};

// What a model gives back. For kMaps, row i of `tensor` holds the values of map i.
struct Value {
  ValueKind kind = ValueKind::kTensor;
  Tensor tensor;
  Tensor keys;
};

// A size, a named symbol, or unknown.
struct Dim {
  Dim() = default;
  Dim(int64_t known_size) : size(known_size) {}  // NOLINT(google-explicit-constructor): sizes are dims
  explicit Dim(std::string name) : symbol(std::move(name)) {}

  bool known() const { return size >= 0; }
  bool operator==(const Dim&) const = default;

  int64_t size = -1;
  std::string symbol;
};

using Dims = std::vector<Dim>;

// "[N, 3]", with "?" for an unknown dimension.
std::string to_string(const Dims& dims);

// One of a model's inputs or outputs.
struct Port {
  std::string name;
  ValueKind kind = ValueKind::kTensor;
  DType dtype = DType::kUndefined;
  std::optional<Dims> dims;  // absent when even the rank is unknown
};

// "float32[N, 3]"
std::string type_of(const Port& port);

struct Signature {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::map<std::string, std::string> metadata;
};

}  // namespace kilter
