#include "probes/split_rows.h"

#include <algorithm>

#include "probes/probe_queue.h"
#include "probes/rows.h"

namespace kilter {
namespace {

// Work is counted in visits to a node by all the runtimes of a check, about 50 ns each, and not in
// time, so that a seed gives the same rows on every machine.
constexpr double kBudget = 5e7;
constexpr double kSolverStepCost = 0.5;

// How many probes wait for a row. More fill the rows better, but each is tried on every row.
constexpr size_t kLeastWaiting = 64;
constexpr size_t kMostWaiting = 1024;

// A forest without splits still needs rows.
constexpr size_t kLeastRows = 8;

std::vector<const Forest*> distinct_forests(const std::vector<const Forest*>& forests) {
  std::vector<const Forest*> distinct;
  for (const Forest* forest : forests) {
    if (forest != nullptr && std::ranges::find(distinct, forest) == distinct.end())
      distinct.push_back(forest);
  }
  return distinct;
}

std::vector<Paths> paths_of(const std::vector<const Forest*>& forests) {
  std::vector<Paths> paths;
  paths.reserve(forests.size());
  for (const Forest* forest : forests) paths.emplace_back(*forest);
  return paths;
}

double widest_zero_band(const std::vector<const Forest*>& forests) {
  double band = 0;
  for (const Forest* forest : forests) band = std::max(band, forest->zero_band);
  return band;
}

}  // namespace

class SplitRows::Builder {
 public:
  Builder(const std::vector<const Forest*>& forests, const SplitRowOptions& options)
      : options_(options),
        random_(options.seed),
        forests_(distinct_forests(forests)),
        paths_(paths_of(forests_)),
        known_(forests_, options.features),
        values_(known_, narrow(), widest_zero_band(forests_)),
        queue_(forests_, paths_, values_, options.seed),
        row_(known_, options.features, narrow(), random_),
        trial_(known_, options.features, narrow(), random_),
        row_cost_(static_cast<double>(options.features)) {
    if (options.real_rows.size() > 0) options_.real_rows = float64_rows(options.real_rows, options.features);
    for (const Forest* forest : forests_) aimed_.emplace_back(forest->splits.size());
    if (forests_.empty()) return;
    row_cost_ += paths_[0].steps_per_row();
    most_waiting_ = std::clamp(forests_[0]->roots.size(), kLeastWaiting, kMostWaiting);
    admit_probes();
  }

  Tensor next(size_t most) {
    std::vector<double> values;
    int64_t count = 0;
    for (; std::cmp_less(count, most) && !done(); ++count) {
      build_row();
      for (size_t feature = 0; feature < options_.features; ++feature) values.push_back(row_.value(feature));
    }
    return Tensor::of({count, static_cast<int64_t>(options_.features)}, values);
  }

  size_t split_count() const { return queue_.split_count(); }
  size_t splits_aimed_at() const { return aimed_count_; }
  bool stopped_early() const { return done() && has_probes(); }
  double progress() const { return done() ? 1 : std::min(std::max(queue_.progress(), budget_spent()), 1.0); }

 private:
  bool narrow() const { return options_.precision == DType::kFloat32; }

  bool has_probes() const { return !waiting_.empty() || !queue_.empty(); }

  double budget_spent() const {
    if (options_.exhaustive) return 0;
    const auto steps = static_cast<double>(row_.steps() + trial_.steps());
    return (static_cast<double>(rows_) * row_cost_ + steps * kSolverStepCost) / kBudget;
  }

  bool done() const {
    return forests_.empty() || (rows_ >= kLeastRows && (!has_probes() || budget_spent() >= 1));
  }

  bool place(RowSolver& solver, const Probe& probe) const {
    return solver.place(*forests_[probe.forest], paths_[probe.forest], probe);
  }

  bool is_possible(const Probe& probe) {
    trial_.forget_probes();
    return place(trial_, probe);
  }

  // Probes that their own path rules out are dropped here, or they would wait for ever.
  void admit_probes() {
    while (waiting_.size() < most_waiting_ && !queue_.empty() && budget_spent() < 1) {
      const bool are_edges = queue_.take(taken_);
      for (Probe probe : taken_) {
        bool possible = is_possible(probe);
        if (!possible && are_edges && probe.value) {
          probe.value.reset();
          possible = is_possible(probe);
        }
        if (possible) waiting_.push_back(probe);
      }
    }
  }

  void start_row() {
    const Tensor& real = options_.real_rows;
    // Every other row, so that the values which real rows lack are tried too.
    if (real.size() > 0 && rows_ % 2 == 0) {
      row_.start({real.data<double>() + random_.below(real.shape()[0]) * real.shape()[1], options_.features});
      return;
    }
    std::vector<double> drawn(options_.features);
    for (size_t feature = 0; feature < drawn.size(); ++feature)
      drawn[feature] = known_.draw(feature, random_);
    row_.start(drawn);
  }

  void build_row() {
    start_row();
    size_t kept = 0;
    for (size_t i = 0; i < waiting_.size(); ++i) {
      const Probe probe = waiting_[i];
      if (place(row_, probe)) {
        aimed_count_ += aimed_[probe.forest][probe.branch.split] ? 0 : 1;
        aimed_[probe.forest][probe.branch.split] = true;
      } else if (i > 0) {  // the first had the row to itself, so no later row would suit it better
        waiting_[kept++] = probe;
      }
    }
    waiting_.resize(kept);
    ++rows_;
    admit_probes();
  }

  SplitRowOptions options_;
  Random random_;
  std::vector<const Forest*> forests_;
  std::vector<Paths> paths_;
  FeatureValues known_;
  SplitValues values_;
  ProbeQueue queue_;
  RowSolver row_;
  RowSolver trial_;
  double row_cost_;
  size_t most_waiting_ = 0;
  std::vector<Probe> taken_;
  std::vector<Probe> waiting_;
  std::vector<std::vector<bool>> aimed_;  // by forest and split
  size_t aimed_count_ = 0;
  size_t rows_ = 0;
};

SplitRows::SplitRows(const std::vector<const Forest*>& forests, const SplitRowOptions& options)
    : builder_(std::make_unique<Builder>(forests, options)) {}

SplitRows::~SplitRows() = default;

Tensor SplitRows::next(size_t most) { return builder_->next(most); }
size_t SplitRows::split_count() const { return builder_->split_count(); }
size_t SplitRows::splits_aimed_at() const { return builder_->splits_aimed_at(); }
bool SplitRows::stopped_early() const { return builder_->stopped_early(); }
double SplitRows::progress() const { return builder_->progress(); }

}  // namespace kilter
