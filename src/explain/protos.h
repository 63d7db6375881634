#pragma once

#include <onnx/onnx_pb.h>

#include <map>
#include <set>
#include <string>

#include "base/file.h"
#include "kilter/tensor.h"

namespace onnx {
class OpSchema;
}

// Between ONNX's messages and tensors. Only the files that read and write models include it.
namespace kilter::explain {

template <class T>
using Repeated = google::protobuf::RepeatedPtrField<T>;

// Takes the elements out of the tensor messages of one model. External data is mapped, not read.
class TensorTaker {
 public:
  explicit TensorTaker(Path model) : model_(std::move(model)) {}

  Tensor take(onnx::TensorProto& proto);

 private:
  Tensor map_external(const onnx::TensorProto& proto, DType dtype, const Shape& shape);

  Path model_;
  std::map<std::string, std::pair<std::shared_ptr<void>, uint64_t>> files_;
};

// Replaces the type, shape and elements.
void put_tensor(const Tensor& tensor, onnx::TensorProto& proto);

// Null if ONNX does not define the operator.
const onnx::OpSchema* schema_of(const onnx::NodeProto& node,
                                const Repeated<onnx::OperatorSetIdProto>& opsets);

// Makes the nodes of `model` compute in float64; its inputs and initializers must be so already. `types` has
// those known from before. Gives the operators that do not allow it, and so get casts around them.
std::set<std::string> widen_nodes(onnx::ModelProto& model, const std::map<std::string, DType>& types);

}  // namespace kilter::explain
