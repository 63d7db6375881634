#pragma once

#include <memory>
#include <vector>

#include "engine/ir/op.h"
#include "engine/ops/scores.h"
#include "kilter/forest.h"

namespace kilter::engine {

// From the sums of a forest's leaves to a tree operator's outputs.
struct TreeHead {
  // How a binary classifier's one score gives the other class's.
  enum class OtherClass : uint8_t { kNone, kComplement, kNegation };

  bool classifies() const { return classes.dtype() != DType::kUndefined; }

  // `sums` has one row of `targets` for each row of the call. It is overwritten.
  void write(double* sums, size_t targets, const Call& call) const;

  std::vector<double> base;  // one for each target, or none
  PostTransform transform = PostTransform::kNone;
  OtherClass other_class = OtherClass::kNone;
  Tensor classes;
  DType score_type = DType::kFloat32;  // undefined to follow the input
};

// All three of ONNX's tree operators.
class TreeOp final : public Op {
 public:
  TreeOp(Forest forest, TreeHead head);

  const std::shared_ptr<const Forest>& forest() const { return forest_; }
  const TreeHead& head() const { return head_; }

  static size_t rows_of(const Call& call) { return call.in(0).rank() == 1 ? 1 : call.in(0).shape()[0]; }

  void infer(Inference& node) const override;
  size_t scratch_bytes(const Call& call) const override;
  void run(const Call& call) const override;

 private:
  std::shared_ptr<const Forest> forest_;
  TreeHead head_;
  uint32_t features_needed_;
};

}  // namespace kilter::engine
