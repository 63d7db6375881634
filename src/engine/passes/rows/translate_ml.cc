#include <cmath>
#include <map>
#include <unordered_map>

#include "base/text.h"
#include "engine/ir/placed_error.h"
#include "engine/ops/activations.h"
#include "engine/ops/key_index.h"
#include "engine/ops/scores.h"
#include "engine/ops/shapes.h"
#include "engine/passes/rows/translate.h"

namespace kilter::engine {
namespace {

using Code = RowWriter::Code;
using Columns = RowWriter::Columns;
using kernels::from_cell;

// From an attribute with one value, or one for each column.
Columns per_column(const RowNode& node, std::string_view name, float fallback, size_t width) {
  const std::span<const float> given = node.attributes().list<float>(name);
  if (given.size() <= 1) return node.writer->constant(given.empty() ? fallback : given[0], width);
  return node.writer->constant(std::vector<double>(given.begin(), given.end()));
}

Columns input_as(const RowNode& node, DType dtype) {
  return cast_columns(*node.writer, node.inputs[0], node.type(0).dtype, dtype);
}

RowResults scaler(const RowNode& node) {
  if (!node.reads_matrix()) return {};
  RowWriter& writer = *node.writer;
  const DType real = node.type(0).dtype == DType::kFloat64 ? DType::kFloat64 : DType::kFloat32;
  const Columns x = input_as(node, real);
  const Columns offsets = per_column(node, "offset", 0, x.size());
  const Columns scaled = writer.each(Code::kScale, real, x, offsets, per_column(node, "scale", 1, x.size()));
  return {cast_columns(writer, scaled, real, DType::kFloat32)};
}

RowResults imputer(const RowNode& node) {
  const DType dtype = node.type(0).dtype;
  if (!node.reads_matrix() || !Floats::has(dtype)) return {};
  RowWriter& writer = *node.writer;
  const Columns& x = node.inputs[0];
  const Columns fills = per_column(node, "imputed_value_floats", 0, x.size());
  const float missing = node.attributes().get("replaced_value_float", 0.0F);
  if (std::isnan(missing)) return {writer.each(Code::kFill, dtype, x, fills)};
  const Columns absent = writer.each(Code::kEqual, DType::kBool, x, writer.constant(missing, x.size()));
  return {writer.each(Code::kChoose, dtype, absent, fills, x)};
}

RowResults binarizer(const RowNode& node) {
  if (!Floats::has(node.type(0).dtype)) return {};
  const Columns& x = node.inputs[0];
  const Columns thresholds = node.writer->constant(node.attributes().get("threshold", 0.0F), x.size());
  return {node.writer->each(Code::kLess, DType::kBool, thresholds, x)};
}

RowResults normalizer(const RowNode& node) {
  const size_t power = node.attributes().choice("norm", {"MAX", "L1", "L2"});
  if (!node.reads_matrix() || power == 0) return {};
  RowWriter& writer = *node.writer;
  constexpr DType kWide = DType::kFloat64;
  const Columns x = input_as(node, DType::kFloat32);
  const Columns terms =
      power == 1 ? writer.each(Code::kAbs, kWide, x) : writer.each(Code::kMultiply, kWide, x, x);
  Columns norm = writer.linear(kWide, terms, std::vector(x.size(), 1.0), writer.constant(0, 1));
  if (power == 2) norm = writer.each(Code::kSqrt, kWide, norm);
  norm = writer.each(Code::kChoose, kWide, norm, norm, writer.constant(1, 1));
  return {writer.each(Code::kDivide, DType::kFloat32, x, Columns(x.size(), norm[0]))};
}

RowResults zip_map(const RowNode& node) { return node.reads_matrix() ? node.inputs : RowResults(); }

// Gives a cell's position among the categories, or KeyIndex::kAbsent.
template <class T>
auto category_finder(const Tensor& categories) {
  if constexpr (std::is_same_v<T, std::string>) {
    std::unordered_map<std::string, int64_t> positions;
    for (int64_t i = 0; i < categories.size(); ++i) positions[categories.data<T>()[i]] = i;
    return [positions = std::move(positions)](const T& text) {
      const auto found = positions.find(text);
      return found == positions.end() ? KeyIndex::kAbsent : found->second;
    };
  } else {
    return [index = KeyIndex(categories)](T value) {
      if constexpr (std::is_floating_point_v<T>) {
        if (!(std::abs(value) < 0x1p63)) return KeyIndex::kAbsent;
      }
      return index.find_integer(static_cast<int64_t>(value));
    };
  }
}

RowResults one_hot(const RowNode& node) {
  const Tensor categories = read_one_list(node.attributes(), {"cats_strings", "cats_int64s"});
  std::function<int64_t(double)> find;
  kernels::visit_cell_type(node.type(0).dtype, [&]<class T>(std::type_identity<T>) {
    find = [position_of = category_finder<T>(categories),
            allows_unknown = node.attributes().flag("zeros", true),
            place = node.node->describe()](double cell) {
      const int64_t position = position_of(from_cell<T>(cell));
      if (position != KeyIndex::kAbsent || allows_unknown) return position;
      const std::string text = element_text(Tensor::of<T>({}, {from_cell<T>(cell)}), 0);
      throw PlacedError(fmt::format("{}: {} is not one of its categories", place, quote(text)));
    };
  });
  return {node.writer->one_hot(std::move(find), categories.size(), node.inputs[0])};
}

RowResults linear_model(const RowNode& node) {
  const PostTransform transform =
      post_transform_named(node.attributes().get<std::string>("post_transform", "NONE"));
  if (!node.reads_matrix() || transform == PostTransform::kSoftmaxZero || transform == PostTransform::kProbit)
    return {};
  RowWriter& writer = *node.writer;
  constexpr DType kWide = DType::kFloat64;
  const bool classifies = node.node->outputs.size() == 2;
  const bool is_plain = !classifies && transform == PostTransform::kNone;
  const Columns x = input_as(node, kWide);
  const std::span<const float> given = node.attributes().list<float>("coefficients");
  const std::vector<double> weights(given.begin(), given.end());
  Columns scores = writer.linear(is_plain ? DType::kFloat32 : kWide, x, weights,
                                 per_column(node, "intercepts", 0, weights.size() / x.size()));
  if (is_plain) return {scores};
  RowResults results;
  if (classifies) {
    Columns ranked = scores;
    if (scores.size() == 1) {
      // One sum stands for two classes, and the second wins if it is above zero.
      ranked.insert(ranked.begin(), writer.constant(0, 1)[0]);
      const Columns total = writer.constant(transform == PostTransform::kNone ? 1 : 0, 1);
      scores.insert(scores.begin(), writer.each(Code::kSubtract, kWide, total, scores)[0]);
    }
    const Columns winner = writer.across(Code::kArgMax, DType::kInt64, ranked);
    results.push_back(writer.pick(writer.cells_of(read_class_labels(node.attributes())), winner));
  }
  if (transform == PostTransform::kSoftmax) {
    results.push_back(writer.across(Code::kSoftmax, DType::kFloat32, scores));
  } else if (transform == PostTransform::kLogistic) {
    results.push_back(
        writer.apply([](double sum) -> double { return static_cast<float>(sigmoid(sum)); }, scores));
  } else {
    results.push_back(cast_columns(writer, scores, kWide, DType::kFloat32));
  }
  return results;
}

}  // namespace

RowRule ml_row_rule(std::string_view type) {
  static const std::map<std::string_view, RowRule> rules{
      {"ai.onnx.ml.Scaler", scaler},
      {"ai.onnx.ml.Imputer", imputer},
      {"ai.onnx.ml.Binarizer", binarizer},
      {"ai.onnx.ml.Normalizer", normalizer},
      {"ai.onnx.ml.ZipMap", zip_map},
      {"ai.onnx.ml.OneHotEncoder", one_hot},
      {"ai.onnx.ml.LinearRegressor", linear_model},
      {"ai.onnx.ml.LinearClassifier", linear_model},
  };
  const auto found = rules.find(type);
  return found == rules.end() ? nullptr : found->second;
}

}  // namespace kilter::engine
