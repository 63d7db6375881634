#include <cmath>

#include "base/text.h"
#include "engine/ops/op_def.h"
#include "engine/ops/scores.h"
#include "engine/ops/shapes.h"

namespace kilter::engine {
namespace {

// The maps share their keys, so the scores stay a matrix and no map is built.
class ZipMap final : public Op {
 public:
  explicit ZipMap(const Attributes& attributes) : keys_(read_class_labels(attributes)) {}

  void infer(Inference& node) const override {
    node.outputs[0].kind = ValueKind::kMaps;
    node.outputs[0].keys = keys_;
    node.outputs[0].key_dtype = keys_.dtype();
    if (!node.yields(Floats::require(node.in(0).dtype))) return;
    const Dims rows = as_matrix(node.dims(0));
    node.outputs[0].dims = Dims{rows[0], unify(rows[1], keys_.size())};
  }

  void run(const Call& call) const override {
    copy_elements(call.in(0), 0, call.out(0), 0, call.in(0).size());
  }

 private:
  Tensor keys_;
};

class Normalizer final : public Op {
 public:
  explicit Normalizer(const Attributes& attributes)
      : power_(attributes.choice<int>("norm", {"MAX", "L1", "L2"})) {}

  void infer(Inference& node) const override {
    Numbers::require(node.in(0).dtype);
    if (!node.yields(DType::kFloat32)) return;
    as_matrix(node.dims(0));
    node.outputs[0].dims = node.dims(0);
  }

  void run(const Call& call) const override {
    cast_elements(call.in(0), call.out(0));
    const auto width = static_cast<size_t>(call.in(0).shape().back());
    for (auto rest = call.out(0).values<float>(); !rest.empty(); rest = rest.subspan(width)) {
      const std::span<float> row = rest.first(width);
      const double norm = norm_of(row);
      if (norm == 0) continue;
      for (float& value : row) value = static_cast<float>(value / norm);
    }
  }

 private:
  double norm_of(std::span<const float> row) const {
    if (power_ == 0) return std::ranges::max(row);
    double sum = 0;
    for (const double value : row) sum += power_ == 1 ? std::abs(value) : value * value;
    return power_ == 1 ? sum : std::sqrt(sum);
  }

  int power_;  // 0 for MAX
};

// Throws unless an attribute has one value, or one for each feature along the input's last axis.
void require_per_feature(const Inference& node, std::string_view name, int64_t count) {
  const Dim features = node.dims(0).empty() ? 1 : node.dims(0).back();
  if (count == 1 || !features.known() || features.size == count) return;
  fail("its {} has {}, but its input has {}", name, count_of(count, "value"),
       count_of(features.size, "feature"));
}

class Scaler final : public Op {
 public:
  explicit Scaler(const Attributes& attributes)
      : offsets_(attributes.get<std::vector<float>>("offset", {0})),
        scales_(attributes.get<std::vector<float>>("scale", {1})) {}

  void infer(Inference& node) const override {
    Numbers::require(node.in(0).dtype);
    if (!node.yields(DType::kFloat32)) return;
    require_per_feature(node, "offset", std::ssize(offsets_));
    require_per_feature(node, "scale", std::ssize(scales_));
    node.outputs[0].dims = node.dims(0);
  }

  void run(const Call& call) const override {
    Numbers::visit(call.in(0).dtype(), [&]<class T>(std::type_identity<T>) {
      // It rounds as ONNX Runtime does, because a tree that follows may split on the last bit.
      using Real = std::conditional_t<std::is_same_v<T, double>, double, float>;
      const size_t width = std::max(offsets_.size(), scales_.size());
      const T* in = call.in(0).data<T>();
      float* out = call.out(0).data<float>();
      for (size_t first = 0; std::cmp_less(first, call.in(0).size()); first += width) {
        for (size_t i = 0; i < width; ++i) {
          const Real centred = static_cast<Real>(in[first + i]) - offsets_[offsets_.size() == 1 ? 0 : i];
          out[first + i] = static_cast<float>(centred * scales_[scales_.size() == 1 ? 0 : i]);
        }
      }
    });
  }

 private:
  std::vector<float> offsets_;
  std::vector<float> scales_;
};

class Imputer final : public Op {
 public:
  explicit Imputer(const Attributes& attributes)
      : reals_(attributes.get<std::vector<float>>("imputed_value_floats", {})),
        integers_(attributes.get<std::vector<int64_t>>("imputed_value_int64s", {})),
        missing_real_(attributes.get<float>("replaced_value_float", 0)),
        missing_integer_(attributes.get<int64_t>("replaced_value_int64", 0)) {}

  void infer(Inference& node) const override {
    const DType dtype = Numbers::require(node.in(0).dtype);
    const std::string_view name = is_floating(dtype) ? "imputed_value_floats" : "imputed_value_int64s";
    const int64_t count = is_floating(dtype) ? std::ssize(reals_) : std::ssize(integers_);
    if (count == 0) fail("it needs {} for an input of {}", name, name_of(dtype));
    if (!node.yields(dtype)) return;
    require_per_feature(node, name, count);
    node.outputs[0].dims = node.dims(0);
  }

  void run(const Call& call) const override {
    Numbers::visit(call.in(0).dtype(), [&]<class T>(std::type_identity<T>) {
      const auto impute = [&](const auto& fills, const auto& is_missing) {
        T* out = call.out(0).data<T>();
        size_t feature = 0;
        for (const T value : call.in(0).values<T>()) {
          *out++ = is_missing(value) ? static_cast<T>(fills[feature]) : value;
          if (++feature == fills.size()) feature = 0;
        }
      };
      if constexpr (std::is_floating_point_v<T>) {
        impute(reals_, [&](T value) {
          return std::isnan(value) ? std::isnan(missing_real_) : value == missing_real_;
        });
      } else {
        impute(integers_, [&](T value) { return value == missing_integer_; });
      }
    });
  }

 private:
  std::vector<float> reals_;
  std::vector<int64_t> integers_;
  float missing_real_;
  int64_t missing_integer_;
};

class Binarizer final : public Op {
 public:
  explicit Binarizer(const Attributes& attributes) : threshold_(attributes.get<float>("threshold", 0)) {}

  void infer(Inference& node) const override {
    if (node.yields(Numbers::require(node.in(0).dtype))) node.outputs[0].dims = node.dims(0);
  }

  void run(const Call& call) const override {
    Numbers::visit(call.in(0).dtype(), [&]<class T>(std::type_identity<T>) {
      std::ranges::transform(call.in(0).values<T>(), call.out(0).data<T>(), [&](T value) {
        return static_cast<T>(static_cast<double>(value) > threshold_);
      });
    });
  }

 private:
  double threshold_;
};

// Joins the rows of its inputs. Each is cut, or padded with zeros, to its stated width.
class FeatureVectorizer final : public Op {
 public:
  explicit FeatureVectorizer(const Attributes& attributes)
      : widths_(attributes.get<std::vector<int64_t>>("inputdimensions")) {
    for (const int64_t width : widths_) {
      if (width < 0) fail("its inputdimensions hold the negative size {}", width);
      total_width_ = total_width_ + width;
    }
  }

  void infer(Inference& node) const override {
    if (node.inputs.size() != widths_.size()) {
      fail("it has {}, but {} inputdimensions", count_of(std::ssize(node.inputs), "input"), widths_.size());
    }
    Dim rows;
    for (const ValueType* input : node.inputs) {
      Numbers::require(input->dtype);
      if (input->dims) rows = unify(rows, input->dims->size() > 1 ? input->dims->front() : 1);
    }
    node.outputs[0] = {.dtype = DType::kFloat32, .dims = Dims{rows, total_width_}};
  }

  void run(const Call& call) const override {
    const int64_t rows = call.out(0).shape()[0];
    std::ranges::fill(call.out(0).values<float>(), 0.0F);
    float* columns = call.out(0).data<float>();
    for (size_t i = 0; i < widths_.size(); ++i) {
      const int64_t given = call.in(i).size() / rows;
      Numbers::visit(call.in(i).dtype(), [&]<class T>(std::type_identity<T>) {
        for (int64_t row = 0; row < rows; ++row) {
          std::copy_n(call.in(i).data<T>() + row * given, std::min(given, widths_[i]),
                      columns + row * total_width_.size);
        }
      });
      columns += widths_[i];
    }
  }

 private:
  std::vector<int64_t> widths_;
  Dim total_width_ = 0;
};

// Picks along the last axis. The indices are read as a flat list, and a vector as one row.
class ArrayFeatureExtractor final : public Op {
 public:
  void infer(Inference& node) const override {
    if (node.in(1).dtype != DType::kInt64)
      fail("its indices must be int64, but are {}", name_of(node.in(1).dtype));
    if (!node.yields(node.in(0).dtype)) return;
    Dims dims = node.dims(0).size() > 1 ? node.dims(0) : as_matrix(node.dims(0));
    dims.back() = product(node.dims(1));
    node.outputs[0].dims = std::move(dims);
  }

  void run(const Call& call) const override {
    const int64_t width = call.in(0).shape().back();
    const std::span<const int64_t> indices = call.in(1).values<int64_t>();
    for (const int64_t index : indices) {
      if (index < 0 || index >= width)
        fail("the index {} is out of range for {}", index, count_of(width, "feature"));
    }
    int64_t next = 0;
    for (int64_t first = 0; first < call.in(0).size(); first += width) {
      for (const int64_t index : indices) copy_elements(call.in(0), first + index, call.out(0), next++, 1);
    }
  }
};

}  // namespace

std::vector<OpDef> ml_ops() {
  return {
      {.name = "ZipMap", .make = make_op<ZipMap>, .domain = kMlDomain},
      {.name = "Normalizer", .make = make_op<Normalizer>, .domain = kMlDomain},
      {.name = "Scaler", .make = make_op<Scaler>, .domain = kMlDomain},
      {.name = "Imputer", .make = make_op<Imputer>, .domain = kMlDomain},
      {.name = "Binarizer", .make = make_op<Binarizer>, .domain = kMlDomain},
      {.name = "FeatureVectorizer",
       .make = make_op<FeatureVectorizer>,
       .max_inputs = OpDef::kAny,
       .domain = kMlDomain},
      {.name = "ArrayFeatureExtractor",
       .make = make_op<ArrayFeatureExtractor>,
       .min_inputs = 2,
       .max_inputs = 2,
       .domain = kMlDomain},
  };
}

}  // namespace kilter::engine
