#pragma once

#include <limits>
#include <memory>
#include <string_view>
#include <vector>

#include "engine/ir/graph.h"

namespace kilter::engine {

class Builder;
struct Request;

inline constexpr std::string_view kMlDomain = "ai.onnx.ml";
inline constexpr std::string_view kMicrosoftDomain = "com.microsoft";
inline constexpr std::string_view kTrainingDomain = "ai.onnx.preview.training";
inline constexpr std::string_view kFusedDomain = "kilter";  // operators that only passes make

// Which inputs get a Cast in front, so that an operator is written for a few types only.
enum class Widen : uint8_t {
  kNothing,
  kHalves,  // float16 and bfloat16 become float32
  kSmall,   // those; 8- and 16-bit integers become int32, and uint32 becomes int64
};

// An attribute of an older opset that a later one made an input.
struct MovedAttribute {
  std::string_view name;
  size_t input;
  int since;  // the first opset with the input
};

// One row of the operator table. It holds from `since` until the next row of the same name. A row
// gives `make` or `expand`; with neither, the operator's function body in the standard is used.
struct OpDef {
  static constexpr size_t kAny = std::numeric_limits<size_t>::max();

  std::string_view name;
  std::shared_ptr<const Op> (*make)(const Attributes& attributes, int opset) = nullptr;
  int since = 1;
  size_t min_inputs = 1;  // these may not be absent; nor may any, if `max_inputs` is kAny
  size_t max_inputs = 1;
  size_t outputs = 1;           // the most that it can have, or kAny
  size_t required_outputs = 1;  // these are computed even if nothing reads them
  std::string_view domain;

  Widen widen = Widen::kNothing;
  // A bit for each output that is cast back, if it has the type that the first widened input became.
  uint32_t narrowed_outputs = 1;

  // They become constant inputs before the inputs are counted.
  std::vector<MovedAttribute> moved;

  // The attributes that hold its graphs, in the order of Node::bodies.
  std::vector<std::string_view> bodies;

  // Says it with other operators. Gives a value for each wanted output, and may give kNoValue for others.
  std::vector<ValueId> (*expand)(Builder& graph, const Request& node) = nullptr;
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
