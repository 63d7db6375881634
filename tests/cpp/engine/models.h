#pragma once

#include <gmock/gmock.h>

#include <string>
#include <vector>

#include "kilter/program.h"

namespace kilter::test {

// A model's bytes from a graph in ONNX's text syntax.
std::string model(const std::string& graph, int opset = 13, int ml_opset = 3);

// Runs it at every level, expects the same bits from each, and gives copies of the outputs.
std::vector<Tensor> run(const std::string& bytes, const std::vector<Tensor>& inputs);

void expect_near(const Tensor& found, const Tensor& expected);

inline auto throws(const std::string& text) {
  return testing::ThrowsMessage<Error>(testing::HasSubstr(text));
}

inline Tensor floats(Shape shape, const std::vector<float>& values) {
  return Tensor::of(std::move(shape), values);
}
inline Tensor doubles(Shape shape, const std::vector<double>& values) {
  return Tensor::of(std::move(shape), values);
}
inline Tensor longs(Shape shape, const std::vector<int64_t>& values) {
  return Tensor::of(std::move(shape), values);
}

}  // namespace kilter::test
