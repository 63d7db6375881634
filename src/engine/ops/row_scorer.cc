#include "engine/ops/row_scorer.h"

#include "base/text.h"
#include "engine/ops/shapes.h"

namespace kilter::engine {

RowScorer::RowScorer(const Attributes& attributes)
    : transform_(post_transform_named(attributes.get<std::string>("post_transform", "NONE"))) {}

void RowScorer::infer(Inference& node) const {
  const ValueType& input = node.in(0);
  Numbers::require(input.dtype);
  const Dims rows = input.dims ? as_matrix(*input.dims) : Dims(2);
  if (rows[1].known() && std::cmp_not_equal(rows[1].size, feature_count_)) {
    fail("it takes {}, but its input has {}", count_of(static_cast<int64_t>(feature_count_), "feature"),
         rows[1].size);
  }
  node.outputs.back() = {.dtype = DType::kFloat32, .dims = Dims{rows[0], static_cast<int64_t>(score_count_)}};
  if (classes_.size() > 0) node.outputs[0] = {.dtype = classes_.dtype(), .dims = Dims{rows[0]}};
}

size_t RowScorer::scratch_bytes(const Call& /*call*/) const {
  return (feature_count_ + score_count_ + work_count_) * sizeof(double);
}

void RowScorer::run(const Call& call) const {
  const std::span features(reinterpret_cast<double*>(call.scratch), feature_count_);
  const std::span scores(features.data() + feature_count_, score_count_);
  const std::span work(scores.data() + score_count_, work_count_);
  Tensor& out = call.outputs.back()->tensor;
  for (int64_t row = 0; row < out.shape()[0]; ++row) {
    Numbers::visit(call.in(0).dtype(), [&]<class T>(std::type_identity<T>) {
      std::copy_n(call.in(0).data<T>() + row * feature_count_, feature_count_, features.begin());
    });
    const size_t winner = score(features, scores, work);
    if (classes_.size() > 0) copy_elements(classes_, static_cast<int64_t>(winner), call.out(0), row, 1);
    apply(transform_, scores);
    std::ranges::copy(scores, out.data<float>() + row * score_count_);
  }
}

size_t width_of(std::string_view name, size_t values, int64_t rows) {
  if (rows <= 0 || values == 0 || values % rows != 0) {
    fail("the {} values of its {} cannot fill {}", values, name, count_of(rows, "row"));
  }
  return values / rows;
}

}  // namespace kilter::engine
