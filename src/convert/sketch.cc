#include "convert/sketch.h"

#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/text.h"

namespace kilter {
namespace {

using Json = nlohmann::json;

// The first that has all the operators of a sketch, for float64 too.
constexpr int kOpset = 12;

Tensor tensor_of(const Json& entry, const std::vector<std::string>& files) {
  const std::string& bytes = files.at(entry.at("file"));
  for (const DType dtype : {DType::kFloat64, DType::kInt64, DType::kUint8}) {
    if (entry.at("dtype").get<std::string>() != name_of(dtype)) continue;
    const Tensor tensor = Tensor::view(dtype, entry.at("shape").get<Shape>(), bytes.data());
    if (tensor.byte_size() == bytes.size()) return tensor;
  }
  fail("the Python worker sent a tensor that cannot be read, which is a fault in Kilter");
}

GraphBuilder::Attribute attribute_of(const std::string& name, const Json& value,
                                     const std::vector<std::string>& files) {
  if (value.is_object()) return {name, tensor_of(value, files)};
  if (value.is_array()) return {name, value.get<std::vector<int64_t>>()};
  return {name, value.get<int64_t>()};
}

}  // namespace

std::vector<std::string> Sketch::add_to(GraphBuilder& graph, const std::string& input) const {
  graph.require_opset(kOpset);
  const Json sketch = Json::parse(json);
  std::vector<std::string> values = {input};
  const auto named = [&](const Json& steps) {
    std::vector<std::string> names;
    for (const Json& step : steps) names.push_back(values.at(step));
    return names;
  };
  for (const Json& step : sketch.at("steps")) {
    if (step.contains("constant")) {
      values.push_back(graph.constant(tensor_of(step["constant"], files)));
    } else if (step.contains("second_output")) {
      values.push_back(graph.second_output());
    } else {
      std::vector<GraphBuilder::Attribute> attributes;
      for (const auto& [name, value] : step.at("attributes").items())
        attributes.push_back(attribute_of(name, value, files));
      values.push_back(graph.node(step.at("op"), named(step.at("inputs")), attributes));
    }
  }
  return named(sketch.at("results"));
}

std::string Sketch::title() const { return printable(Json::parse(json).at("title").get<std::string>()); }

std::string Sketch::settings() const {
  const Json sketch = Json::parse(json);
  return sketch.contains("settings") ? sketch["settings"].dump() : "";
}

}  // namespace kilter
