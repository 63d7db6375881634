#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "kilter/tensor.h"

namespace kilter {

// Writes an ONNX graph node by node, at the lowest opsets that its operators allow. Values go by name.
class GraphBuilder {
 public:
  struct Attribute {
    std::string name;
    std::variant<int64_t, std::string, std::vector<int64_t>, std::vector<std::string>, Tensor> value;
  };

  explicit GraphBuilder(const std::string& description);
  ~GraphBuilder();

  // Each has a first axis of N rows, followed by `row_shape`.
  std::string input(const std::string& name, DType dtype, const Shape& row_shape);
  void output(const std::string& value, const std::string& name, DType dtype, const Shape& row_shape);

  std::string constant(const Tensor& tensor);
  std::string scalar(double value, DType dtype);
  std::string node(const std::string& op, const std::vector<std::string>& inputs,
                   const std::vector<Attribute>& attributes = {});
  std::string cast(const std::string& value, DType dtype);
  std::string second_output();  // of the latest node

  // For a use of an operator that needs a later opset than the operator does.
  void require_opset(int version);

  // The file's bytes, once they have passed the ONNX checker.
  std::string finish(const std::map<std::string, std::string>& metadata);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace kilter
