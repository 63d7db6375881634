// Operators that look up categories, and those that turn a map into a tensor.
#include <cmath>
#include <numeric>

#include "base/text.h"
#include "engine/ops/builder.h"
#include "engine/ops/key_index.h"
#include "engine/ops/shapes.h"

namespace kilter::engine {
namespace {

Tensor read_default(const Attributes& attributes, DType dtype) {
  if (const auto* tensor = attributes.find<Tensor>("default_tensor")) {
    if (tensor->dtype() == dtype && tensor->size() == 1) return *tensor;
    fail("its default_tensor must be one {}, but is {}{}", name_of(dtype), name_of(tensor->dtype()),
         to_string(tensor->shape()));
  }
  if (dtype == DType::kString)
    return Tensor::of<std::string>({}, {attributes.get<std::string>("default_string", "_Unused")});
  if (is_floating(dtype))
    return cast_to(Tensor::of<float>({}, {attributes.get<float>("default_float", -0.0F)}), dtype);
  return cast_to(Tensor::of<int64_t>({}, {attributes.get<int64_t>("default_int64", -1)}), dtype);
}

class LabelEncoder final : public Op {
 public:
  explicit LabelEncoder(const Attributes& attributes)
      : keys_(read_one_list(attributes, {"keys_strings", "keys_int64s", "keys_floats", "keys_tensor"})),
        values_(
            read_one_list(attributes, {"values_strings", "values_int64s", "values_floats", "values_tensor"})),
        default_(read_default(attributes, values_.dtype())) {
    if (keys_.size() != values_.size()) {
      fail("it has {} for {}", count_of(values_.size(), "value"), count_of(keys_.size(), "key"));
    }
  }

  void infer(Inference& node) const override {
    keys_.require_type(node.in(0).dtype);
    if (node.yields(values_.dtype())) node.outputs[0].dims = node.dims(0);
  }

  void run(const Call& call) const override {
    for (int64_t i = 0; i < call.in(0).size(); ++i) {
      const int64_t key = keys_.find(call.in(0), i);
      const bool found = key != KeyIndex::kAbsent;
      copy_elements(found ? values_ : default_, found ? key : 0, call.out(0), i, 1);
    }
  }

 private:
  KeyIndex keys_;
  Tensor values_;
  Tensor default_;
};

// Maps texts to numbers or numbers to texts, whichever the input holds.
std::vector<ValueId> encode_either_way(Builder& graph, const Request& node,
                                       const std::vector<std::string>& texts,
                                       const std::vector<int64_t>& numbers) {
  const bool from_texts = graph.dtype(node.in(0)) == DType::kString;
  return {graph.add("ai.onnx.ml.LabelEncoder", {node.in(0)},
                    {{from_texts ? "keys_strings" : "values_strings", texts},
                     {from_texts ? "values_int64s" : "keys_int64s", numbers},
                     {"default_string", node.attributes.get<std::string>("default_string", "_Unused")},
                     {"default_int64", node.attributes.get<int64_t>("default_int64", -1)}})};
}

std::vector<ValueId> expand_first_label_encoder(Builder& graph, const Request& node) {
  const auto texts = node.attributes.get<std::vector<std::string>>("classes_strings", {});
  std::vector<int64_t> positions(texts.size());
  std::iota(positions.begin(), positions.end(), 0);
  return encode_either_way(graph, node, texts, positions);
}

std::vector<ValueId> expand_category_mapper(Builder& graph, const Request& node) {
  return encode_either_way(graph, node, node.attributes.get<std::vector<std::string>>("cats_strings", {}),
                           node.attributes.get<std::vector<int64_t>>("cats_int64s", {}));
}

class OneHotEncoder final : public Op {
 public:
  explicit OneHotEncoder(const Attributes& attributes)
      : categories_(read_one_list(attributes, {"cats_strings", "cats_int64s"})),
        allows_unknown_(attributes.flag("zeros", true)) {}

  void infer(Inference& node) const override {
    categories_.require_type(Numbers::has(node.in(0).dtype) ? DType::kInt64 : node.in(0).dtype);
    if (!node.yields(DType::kFloat32)) return;
    node.outputs[0].dims.emplace(node.dims(0)).emplace_back(categories_.size());
  }

  void run(const Call& call) const override {
    const std::span<float> out = call.out(0).values<float>();
    std::ranges::fill(out, 0.0F);
    for (int64_t i = 0; i < call.in(0).size(); ++i) {
      if (const int64_t category = category_of(call.in(0), i); category != KeyIndex::kAbsent) {
        out[i * categories_.size() + category] = 1;
      } else if (!allows_unknown_) {
        fail("{} is not one of its categories", quote(element_text(call.in(0), i)));
      }
    }
  }

 private:
  int64_t category_of(const Tensor& input, int64_t index) const {
    if (!Floats::has(input.dtype())) return categories_.find(input, index);
    const double value =
        input.dtype() == DType::kFloat32 ? input.data<float>()[index] : input.data<double>()[index];
    return std::abs(value) < 0x1p63 ? categories_.find_integer(static_cast<int64_t>(value))
                                    : KeyIndex::kAbsent;
  }

  KeyIndex categories_;
  bool allows_unknown_;
};

const ValueType& require_map(const Inference& node) {
  const ValueType& input = node.in(0);
  if (input.kind != ValueKind::kMap || input.optional)
    fail("it takes a map, but is given {}", type_of(input.port()));
  return input;
}

// Keys outside the vocabulary are ignored, as scikit-learn ignores them.
class DictVectorizer final : public Op {
 public:
  explicit DictVectorizer(const Attributes& attributes)
      : words_(read_one_list(attributes, {"string_vocabulary", "int64_vocabulary"})), index_(words_) {}

  Traits traits() const override { return {.makes_outputs = true, .takes_containers = true}; }

  void infer(Inference& node) const override {
    index_.require_type(require_map(node).key_dtype);
    node.outputs[0] = {.dtype = node.in(0).dtype, .dims = Dims{1, words_.size()}};
  }

  void run(const Call& call) const override {
    const Value& map = *call.inputs[0];
    Tensor& out = call.out(0) = Tensor(map.tensor.dtype(), {1, words_.size()});
    for (int64_t i = 0; i < map.keys.size(); ++i) {
      const int64_t column = index_.find(map.keys, i);
      if (column != KeyIndex::kAbsent) copy_elements(map.tensor, i, out, column, 1);
    }
  }

 private:
  Tensor words_;
  KeyIndex index_;
};

class CastMap final : public Op {
 public:
  explicit CastMap(const Attributes& attributes)
      : to_(std::array{DType::kFloat32, DType::kString,
                       DType::kInt64}[attributes.choice("cast_to", {"TO_FLOAT", "TO_STRING", "TO_INT64"})]) {
    if (attributes.choice("map_form", {"DENSE", "SPARSE"}) == 0) return;
    sparse_width_ = attributes.get<int64_t>("max_map", 1);
    if (sparse_width_.size <= 0) fail("its max_map must be positive, but is {}", sparse_width_.size);
  }

  Traits traits() const override { return {.makes_outputs = true, .takes_containers = true}; }

  void infer(Inference& node) const override {
    const ValueType& map = require_map(node);
    if (map.key_dtype != DType::kInt64 || (map.dtype != DType::kFloat32 && map.dtype != DType::kString)) {
      fail("it takes a map from int64 to float32 or string, but is given a {}", type_of(map.port()));
    }
    node.outputs[0] = {.dtype = to_, .dims = Dims{1, sparse_width_}};
  }

  void run(const Call& call) const override {
    const std::span<const int64_t> keys = call.inputs[0]->keys.values<int64_t>();
    const Tensor values = converted(call.in(0));
    const bool sparse = sparse_width_.known();
    Tensor& out = call.out(0) = Tensor(to_, {1, sparse ? sparse_width_.size : values.size()});
    // The standard names no filler. This one is ONNX Runtime's.
    if (to_ == DType::kString) std::ranges::fill(out.values<std::string>(), "0.f");
    std::vector<int64_t> order(keys.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](int64_t entry) { return keys[entry]; });
    for (int64_t rank = 0; rank < std::ssize(order); ++rank) {
      const int64_t column = sparse ? keys[order[rank]] : rank;
      if (column < 0 || column >= out.size())
        fail("the key {} is out of range for a max_map of {}", column, out.size());
      copy_elements(values, order[rank], out, column, 1);
    }
  }

 private:
  Tensor converted(const Tensor& values) const {
    if (values.dtype() == to_ || (values.dtype() != DType::kString && to_ != DType::kString))
      return cast_to(values, to_);
    Tensor result(to_, {values.size()});
    for (int64_t i = 0; i < values.size(); ++i) {
      if (to_ == DType::kString) {
        result.data<std::string>()[i] = fmt::format("{:f}", values.data<float>()[i]);
        continue;
      }
      const std::string_view text = trim(values.data<std::string>()[i]);
      const std::optional<int64_t> integer = parse_integer(text);
      const std::optional<double> real = parse_double(text);
      if (!real) fail("{} is not a number", quote(text));
      const Tensor number = integer ? Tensor::of<int64_t>({}, {*integer}) : Tensor::of<double>({}, {*real});
      copy_elements(cast_to(number, to_), 0, result, i, 1);
    }
    return result;
  }

  DType to_;
  Dim sparse_width_;  // unknown for the dense form
};

}  // namespace

std::vector<OpDef> ml_encoders_ops() {
  return {
      {.name = "LabelEncoder", .domain = kMlDomain, .expand = expand_first_label_encoder},
      {.name = "LabelEncoder", .make = make_op<LabelEncoder>, .since = 2, .domain = kMlDomain},
      {.name = "CategoryMapper", .domain = kMlDomain, .expand = expand_category_mapper},
      {.name = "OneHotEncoder", .make = make_op<OneHotEncoder>, .domain = kMlDomain},
      {.name = "DictVectorizer", .make = make_op<DictVectorizer>, .domain = kMlDomain},
      {.name = "CastMap", .make = make_op<CastMap>, .domain = kMlDomain},
  };
}

}  // namespace kilter::engine
