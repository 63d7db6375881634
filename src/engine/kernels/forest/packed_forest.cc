#include "engine/kernels/forest/packed_forest.h"

#include <algorithm>

#include "engine/kernels/forest/encode.h"

namespace kilter::kernels {
namespace {

constexpr double kEncodeCyclesPerLane = 9;

// Less work than this is done before a helper would have woken.
constexpr double kCyclesWorthAThread = 40e3;

}  // namespace

std::unique_ptr<const PackedForest> PackedForest::pack(std::shared_ptr<const Forest> forest, DType input,
                                                       Method method) {
  if ((input != DType::kFloat32 && input != DType::kFloat64) || !forest->unfolds_compactly()) return nullptr;
  std::vector<Columns::Test> tests;
  std::optional<Columns> columns = Columns::plan(*forest, input, tests);
  if (!columns) return nullptr;
  const TreeList list(*forest);
  return std::unique_ptr<const PackedForest>(
      new PackedForest(std::move(forest), std::move(*columns), tests, method, list));
}

PackedForest::PackedForest(std::shared_ptr<const Forest> forest, Columns columns,
                           std::span<const Columns::Test> tests, Method method, const TreeList& list)
    : forest_(std::move(forest)), columns_(std::move(columns)) {
  if (!columns_.wide_lanes.empty())
    deep_walker_ = DeepWalker::build(list, columns_.doubles ? DType::kFloat64 : DType::kFloat32);
  if (deep_walker_) {
    thread_bytes_ = deep_walker_->scratch_bytes();
    walk_cycles_ = deep_walker_->cycles_per_row();
  } else {
    thread_bytes_ = walker_.emplace(list, columns_, tests).scratch_bytes(columns_);
    walk_cycles_ = walker_->cycles_per_row();
  }
  // The sweep is slow to add leaves that vote for several targets.
  const bool may_sweep = method == Method::kFastest ? list.scalar || !deep_walker_ : method == Method::kSweep;
  if (may_sweep) sweeper_ = Sweeper::build(list, columns_, tests);
  if (!sweeper_) return;
  // The sweep encodes whole granules of rows, and the walk only those that there are.
  const double encode = kEncodeCyclesPerLane * static_cast<double>(columns_.lanes());
  for (size_t rows = kBlockRows; rows > 1; --rows) {
    const double sweep =
        sweeper_->cycles_for(rows) + encode * static_cast<double>(round_up(rows, kRowGranule));
    if (sweep < (walk_cycles_ + (deep_walker_ ? 0 : encode)) * static_cast<double>(rows))
      fewest_to_sweep_ = rows;
  }
  if (method == Method::kSweep) fewest_to_sweep_ = 1;
  if (fewest_to_sweep_ == SIZE_MAX) {
    sweeper_.reset();
  } else {
    thread_bytes_ = std::max(thread_bytes_, sweeper_->scratch_bytes(columns_));
  }
}

size_t PackedForest::block_rows(size_t rows, size_t threads) const {
  const auto least = static_cast<size_t>(kCyclesWorthAThread / (walk_cycles_ + 1)) + 1;
  const size_t share = std::max(ceil_div(rows, threads), least);
  if (deep_walker_ && !sweeper_) return std::min(share, DeepWalker::kMaxRows);
  return std::min(rows >= fewest_to_sweep_ ? round_up(share, kRowGranule) : share, kBlockRows);
}

size_t PackedForest::scratch_bytes(size_t rows, size_t threads) const {
  return thread_bytes_ * (rows > block_rows(rows, threads) ? threads : 1);
}

void PackedForest::score(Rows rows, double* scores, std::byte* scratch, ThreadPool& pool) const {
  const size_t block = rows.count == 1 ? 1 : block_rows(rows.count, pool.size());
  pool.for_each(ceil_div(rows.count, block), [&](size_t index, size_t thread) {
    const Rows part = rows.slice(index * block, std::min(block, rows.count - index * block));
    const std::span part_scores(scores + index * block * forest_->targets, part.count * forest_->targets);
    forest_->start_scores(part_scores);
    if (sweeper_ && part.count >= fewest_to_sweep_) {
      sweeper_->score(columns_, part, part_scores.data(), scratch + thread * thread_bytes_);
    } else if (deep_walker_) {
      deep_walker_->score(part, part_scores.data(), scratch + thread * thread_bytes_);
    } else if (walker_) {
      walker_->score(columns_, part, part_scores.data(), scratch + thread * thread_bytes_);
    }
    forest_->finish_scores(part_scores);
  });
}

}  // namespace kilter::kernels
