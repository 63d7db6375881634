#include "engine/ops/trees.h"

#include "engine/devices/cpu/lowerings.h"
#include "engine/kernels/forest/packed_forest.h"

namespace kilter::engine {
namespace {

class ForestKernel final : public Kernel {
 public:
  ForestKernel(std::shared_ptr<const TreeOp> op, std::unique_ptr<const kernels::PackedForest> packed)
      : op_(std::move(op)), packed_(std::move(packed)) {}

  std::string name() const override { return "PackedForest"; }

  size_t bind(const Call& call) const override {
    return sums_bytes(call) + packed_->scratch_bytes(TreeOp::rows_of(call), call.pool->size());
  }

  void run(const Call& call) const override {
    const Tensor& input = call.in(0);
    auto* sums = reinterpret_cast<double*>(call.scratch);
    const kernels::Rows rows{input.data(), TreeOp::rows_of(call),
                             input.shape().back() * size_t{1} * bits_of(input.dtype()) / 8};
    packed_->score(rows, sums, call.scratch + sums_bytes(call), *call.pool);
    op_->head().write(sums, op_->forest()->targets, call);
  }

 private:
  size_t sums_bytes(const Call& call) const { return round_up(op_->scratch_bytes(call), kCacheLine); }

  std::shared_ptr<const TreeOp> op_;
  std::unique_ptr<const kernels::PackedForest> packed_;
};

}  // namespace

std::unique_ptr<Kernel> lower_trees(const Graph& graph, const Node& node) {
  auto op = std::dynamic_pointer_cast<const TreeOp>(node.op);
  if (!op) return nullptr;
  auto packed = kernels::PackedForest::pack(op->forest(), graph.types[node.inputs[0]].dtype);
  if (!packed) return nullptr;
  return std::make_unique<ForestKernel>(std::move(op), std::move(packed));
}

}  // namespace kilter::engine
