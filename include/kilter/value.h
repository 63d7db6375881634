#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "kilter/tensor.h"

namespace kilter {

enum class ValueKind : uint8_t {
  kTensor,    // `tensor`
  kMaps,      // a sequence of maps that share their `keys`, as ZipMap gives; map i is row i of `tensor`
  kSequence,  // `items`, which are of one type
  kMap,       // `keys`, and a value for each in `tensor`
  kNone,      // an empty optional; one that is not empty is the value that it holds
};

// What a model takes or gives.
struct Value {
  // A value that keeps its elements alive, as Tensor::kept() gives.
  Value kept() const;

  ValueKind kind = ValueKind::kTensor;
  Tensor tensor;
  Tensor keys;
  std::vector<Tensor> items;
};

// A number, a named symbol, or unknown.
struct Dim {
  static constexpr int64_t kUnknown = std::numeric_limits<int64_t>::min();

  Dim() = default;
  Dim(int64_t known_size) : size(known_size) {}  // NOLINT(google-explicit-constructor): sizes are dims
  explicit Dim(std::string name) : symbol(std::move(name)) {}

  bool known() const { return size != kUnknown; }
  bool operator==(const Dim&) const = default;

  int64_t size = kUnknown;
  std::string symbol;
};

using Dims = std::vector<Dim>;

// "[N, 3]", with "?" for an unknown dimension.
std::string to_string(const Dims& dims);

// One of a model's inputs or outputs.
struct Port {
  std::string name;
  ValueKind kind = ValueKind::kTensor;
  DType dtype = DType::kUndefined;      // of the elements, or of a map's values
  std::optional<Dims> dims;             // absent when even the rank is unknown
  DType key_dtype = DType::kUndefined;  // of maps
  bool optional = false;
};

// The type that a value has. It has no name.
Port port_of(const Value& value);

// "float32[N, 3]", "optional sequence of int64"
std::string type_of(const Port& port);

struct Signature {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::map<std::string, std::string> metadata;
  // Inputs that have a stored value. Name one in CompileOptions::fed_initializers to feed another.
  std::vector<Port> initializers;
};

}  // namespace kilter
