#include "check/made_up_rows.h"

#include "base/fail.h"
#include "base/text.h"

namespace kilter {
namespace {

Value zeros_for(const Port& port, const Shape& shape) {
  switch (port.kind) {
    case ValueKind::kTensor: return {.tensor = Tensor(port.dtype, shape)};
    case ValueKind::kSequence: return {.kind = port.kind, .items = {Tensor(port.dtype, shape)}};
    case ValueKind::kMap: return {port.kind, Tensor(port.dtype, {0}), Tensor(port.key_dtype, {0})};
    default: fail("cannot make up a value of type {}; give one with --input", type_of(port));
  }
}

}  // namespace

Feed zero_inputs(const std::vector<Port>& inputs, const std::vector<Shape>& shapes) {
  Feed feed(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    feed[i] = with_context([&] { return "the input " + quote(inputs[i].name); },
                           [&] { return zeros_for(inputs[i], shapes[i]); });
  }
  return feed;
}

}  // namespace kilter
