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
  explicit Normalizer(const Attributes& attributes) {
    const auto norm = attributes.get<std::string>("norm", "MAX");
    if (norm != "MAX" && norm != "L1" && norm != "L2") fail("the norm {} is unknown", quote(norm));
    power_ = norm == "MAX" ? 0 : norm[1] - '0';
  }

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

}  // namespace

std::vector<OpDef> ml_ops() {
  return {
      {.name = "ZipMap", .make = make_op<ZipMap>, .domain = kMlDomain},
      {.name = "Normalizer", .make = make_op<Normalizer>, .domain = kMlDomain},
  };
}

}  // namespace kilter::engine
