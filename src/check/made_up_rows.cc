#include "check/made_up_rows.h"

#include "base/elements.h"
#include "base/text.h"
#include "data/arrays.h"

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

void randomise(Tensor& tensor, Random& random) {
  if (tensor.size() == 0) return;
  if (tensor.dtype() == DType::kString) {
    for (std::string& text : tensor.values<std::string>()) text = random.below(2) == 0 ? "a" : "b";
    return;
  }
  Tensor real = as_real(tensor);
  Tensor drawn(DType::kFloat32, real.shape());
  const bool floating = is_floating(real.dtype());
  for (float& value : drawn.values<float>()) {
    value = static_cast<float>(floating ? 4 * random.uniform() - 2 : static_cast<double>(random.below(2)));
  }
  cast_elements(drawn, real);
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

Feed random_inputs(const std::vector<Port>& inputs, const std::vector<Shape>& shapes, Random& random) {
  Feed feed = zero_inputs(inputs, shapes);
  for (Value& value : feed) randomise(value.items.empty() ? value.tensor : value.items[0], random);
  return feed;
}

}  // namespace kilter
