#pragma once

#include <memory>
#include <optional>

#include "base/thread_pool.h"
#include "engine/kernels/forest/columns.h"
#include "engine/kernels/forest/deep_walker.h"
#include "engine/kernels/forest/sweeper.h"
#include "engine/kernels/forest/walker.h"

namespace kilter::kernels {

// A forest laid out for speed. It reaches the same leaves as Forest::find_leaf and adds them in the
// same order, whatever the batch, the thread count or the instruction set.
class PackedForest {
 public:
  enum class Method : uint8_t { kFastest, kWalk, kSweep };

  // Null unless the input is float32 or float64 and the packed form has a sensible size.
  // Only tests name a method.
  static std::unique_ptr<const PackedForest> pack(std::shared_ptr<const Forest> forest, DType input,
                                                  Method method = Method::kFastest);

  size_t scratch_bytes(size_t rows, size_t threads) const;

  // Writes [row][target] aggregated scores.
  void score(Rows rows, double* scores, std::byte* scratch, ThreadPool& pool) const;

 private:
  PackedForest(std::shared_ptr<const Forest> forest, Columns columns, std::span<const Columns::Test> tests,
               Method method, const TreeList& list);

  size_t block_rows(size_t rows, size_t threads) const;

  std::shared_ptr<const Forest> forest_;
  Columns columns_;
  std::optional<DeepWalker> deep_walker_;
  std::optional<Walker> walker_;  // where there is no deep one
  std::optional<Sweeper> sweeper_;
  size_t fewest_to_sweep_ = SIZE_MAX;
  size_t thread_bytes_ = 0;
  double walk_cycles_ = 0;  // for a row
};

}  // namespace kilter::kernels
