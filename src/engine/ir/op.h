#pragma once

#include <algorithm>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "base/thread_pool.h"
#include "engine/ir/attributes.h"
#include "kilter/value.h"

namespace kilter::engine {

// Operators keep indices on the stack, so that running one allocates nothing.
inline constexpr size_t kMaxRank = 16;

// What is known of a value before it is computed.
struct ValueType {
  ValueKind kind = ValueKind::kTensor;
  DType dtype = DType::kUndefined;
  std::optional<Dims> dims;
  std::optional<Tensor> contents;
  Tensor keys;  // of kMaps

  static ValueType like(const Tensor& tensor) {
    return {.dtype = tensor.dtype(), .dims = Dims(tensor.shape().begin(), tensor.shape().end())};
  }

  static ValueType constant(const Tensor& tensor) {
    ValueType type = like(tensor);
    type.contents = tensor;
    return type;
  }

  // Present when every dimension is a number.
  std::optional<Shape> shape() const {
    if (!dims || !std::ranges::all_of(*dims, &Dim::known)) return std::nullopt;
    Shape sizes;
    for (const Dim& dim : *dims) sizes.push_back(dim.size);
    return sizes;
  }
};

// One use of a shape rule. An optional input that is absent is null.
struct Inference {
  const ValueType& in(size_t index) const { return *inputs[index]; }
  const Dims& dims(size_t index) const { return *inputs[index]->dims; }
  bool has(size_t index) const { return index < inputs.size() && inputs[index] != nullptr; }

  // Sets the type of output 0, and tells whether the ranks are known, so that its dims can be.
  bool yields(DType dtype) {
    outputs[0].dtype = dtype;
    return std::ranges::all_of(inputs,
                               [](const ValueType* input) { return input == nullptr || input->dims; });
  }

  std::vector<const ValueType*> inputs;
  std::vector<ValueType> outputs;
};

// One run of an operator or a kernel. The outputs have the types and shapes that the rule gave.
struct Call {
  const Tensor& in(size_t index) const { return *inputs[index]; }
  Tensor& out(size_t index) const { return *outputs[index]; }

  std::vector<const Tensor*> inputs;
  std::vector<Tensor*> outputs;
  std::byte* scratch = nullptr;
  ThreadPool* pool = nullptr;
};

// An operator with its attributes read. It is immutable.
class Op {
 public:
  virtual ~Op() = default;

  // The shape rule. It serves symbolic shapes when compiling and concrete ones when planning, and
  // throws for inputs that run() could not take.
  virtual void infer(Inference& node) const = 0;

  virtual size_t scratch_bytes(const Call& /*call*/) const { return 0; }

  // The plain reference: level 0, the constant folder, and the oracle for fast kernels.
  virtual void run(const Call& call) const = 0;
};

inline constexpr std::string_view kMlDomain = "ai.onnx.ml";

// One row of the operator table.
struct OpDef {
  static constexpr size_t kAny = std::numeric_limits<size_t>::max();

  std::string_view name;
  std::shared_ptr<const Op> (*make)(const Attributes& attributes, int opset) = nullptr;
  int since = 1;  // the first opset whose meaning `make` knows
  size_t min_inputs = 1;
  size_t max_inputs = 1;
  size_t outputs = 1;
  std::string_view domain;
};

// For OpDef::make: passes the constructor as much as it takes.
template <class T>
std::shared_ptr<const Op> make_op([[maybe_unused]] const Attributes& attributes, [[maybe_unused]] int opset) {
  if constexpr (std::is_constructible_v<T, const Attributes&, int>) {
    return std::make_shared<T>(attributes, opset);
  } else if constexpr (std::is_constructible_v<T, const Attributes&>) {
    return std::make_shared<T>(attributes);
  } else {
    return std::make_shared<T>();
  }
}

}  // namespace kilter::engine
