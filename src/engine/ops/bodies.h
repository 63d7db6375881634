#pragma once

#include <array>
#include <span>
#include <vector>

#include "engine/ir/op.h"

// What the operators that hold graphs or sequences share.
namespace kilter::engine {

// What is known of a value that is one of the two. It throws if they differ in kind or element type.
ValueType either(const ValueType& a, const ValueType& b);

// Throws unless the type is a tensor's.
void require_tensor(const ValueType& type, std::string_view what);

// Throws unless the node and its body have as many outputs, besides the body's first `extra`.
void require_output_count(const Inference& node, const BodyTypes& body, size_t extra = 0);

// The types of a body's outputs when some of them are its next inputs.
struct Iterations {
  // `inputs` are those of the first run. `count` of them, from `first_input`, are carried.
  Iterations(const BodyTypes& body, std::vector<ValueType> inputs, size_t first_input, size_t first_output,
             size_t count);

  std::vector<ValueType> first;    // the outputs of the first run
  std::vector<ValueType> every;    // the outputs of any run
  std::vector<ValueType> carried;  // the carried values after any number of runs, even none
};

// A value that one run of a body hands to the next. A tensor takes turns in two buffers, as the new
// values may be the old ones in another order.
class Carried {
 public:
  // Makes `input` the value that the body gave, in memory that the body's next run leaves alone.
  void hand_over(const Value& output, Value& input);

 private:
  std::array<Tensor, 2> buffers_;
  size_t turn_ = 0;
};

// A value that keeps nothing of `value`'s tensor alive, so that whoever keeps it copies it.
Value borrowed(const Value& value);

// Throws unless an iteration's scan output has the shape that the first one had.
void require_same_shape(const Tensor& output, const Shape& first);

// The memory that a tensor takes as an item of a sequence.
size_t footprint(const Tensor& tensor);

// For what grows while a model runs. It throws while there is still room for the copies that growing takes.
void require_room(size_t bytes, std::string_view what);

}  // namespace kilter::engine
