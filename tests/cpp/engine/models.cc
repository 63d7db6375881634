#include "engine/models.h"

#include <onnx/defs/parser.h>

#include "base/elements.h"

namespace kilter::test {
namespace {

std::vector<std::string> texts_of(const Tensor& tensor) {
  std::vector<std::string> texts(tensor.size());
  for (int64_t i = 0; i < tensor.size(); ++i) texts[i] = element_text(tensor, i);
  return texts;
}

}  // namespace

std::string model(const std::string& graph, int opset, int ml_opset) {
  const std::string text = fmt::format(
      R"(<ir_version: 10, opset_import: ["": {}, "ai.onnx.ml": {}]> test {})", opset, ml_opset, graph);
  onnx::ModelProto proto;
  const auto status = onnx::OnnxParser::Parse(proto, text.c_str());
  EXPECT_TRUE(status.IsOK()) << status.ErrorMessage();
  return proto.SerializeAsString();
}

std::vector<Tensor> run(const std::string& bytes, const std::vector<Tensor>& inputs) {
  std::vector<Tensor> reference;
  for (int level = 0; level <= 3; ++level) {
    Session session(Program::from_bytes(bytes, {.level = level}));
    const auto outputs = session.run(inputs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (level == 0) reference.push_back(outputs[i].tensor.clone());
      EXPECT_EQ(outputs[i].tensor.dtype(), reference[i].dtype()) << "level " << level;
      EXPECT_EQ(texts_of(outputs[i].tensor), texts_of(reference[i])) << "level " << level;
    }
  }
  return reference;
}

void expect_near(const Tensor& found, const Tensor& expected) {
  ASSERT_EQ(name_of(found.dtype()), name_of(expected.dtype()));
  EXPECT_EQ(found.shape(), expected.shape());
  if (!is_floating(found.dtype())) {
    EXPECT_EQ(texts_of(found), texts_of(expected));
    return;
  }
  const double tolerance = found.dtype() == DType::kFloat64 ? 1e-12 : 1e-6;
  EXPECT_THAT(to_vector<double>(found),
              testing::Pointwise(testing::NanSensitiveDoubleNear(tolerance), to_vector<double>(expected)));
}

}  // namespace kilter::test
