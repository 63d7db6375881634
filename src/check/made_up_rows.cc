#include "check/made_up_rows.h"

#include <algorithm>

#include "base/elements.h"
#include "base/floats.h"
#include "base/text.h"

namespace kilter {

std::vector<Tensor> zero_inputs(const std::vector<Port>& inputs, int64_t rows) {
  std::vector<Tensor> tensors;
  for (const Port& port : inputs) {
    if (!port.dims || port.kind != ValueKind::kTensor) {
      fail("cannot make up values for the input {}, of type {}; give some with --input", quote(port.name),
           type_of(port));
    }
    Shape shape;
    for (const Dim& dim : *port.dims) shape.push_back(dim.known() ? dim.size : shape.empty() ? rows : 1);
    tensors.emplace_back(port.dtype, shape);
  }
  return tensors;
}

std::vector<Tensor> random_inputs(const std::vector<Port>& inputs, int64_t rows, Random& random) {
  std::vector<Tensor> tensors = zero_inputs(inputs, rows);
  for (size_t i = 0; i < tensors.size(); ++i) {
    const DType dtype = inputs[i].dtype;
    if (dtype == DType::kString) {
      fail("cannot make up text for the input {}; give some with --input", quote(inputs[i].name));
    }
    tensors[i] = Tensor(DType::kFloat64, tensors[i].shape());
    for (double& value : tensors[i].values<double>()) {
      value = is_floating(dtype) ? narrowed(4 * random.uniform() - 2) : static_cast<double>(random.below(2));
    }
  }
  return tensors;
}

int64_t row_count(const std::vector<Tensor>& inputs) {
  return inputs.empty() || inputs[0].rank() == 0 ? 1 : inputs[0].shape()[0];
}

}  // namespace kilter
