#include "jobs/timing.h"

#include <algorithm>
#include <numeric>

#include "base/elements.h"
#include "base/text.h"
#include "check/made_up_rows.h"
#include "probes/plausible_rows.h"

namespace kilter {
namespace {

void copy_row(const Tensor& from, int64_t from_row, Tensor& to, int64_t to_row) {
  const int64_t width = from.size() / from.shape()[0];
  copy_elements(from, from_row * width, to, to_row * width, width);
}

Tensor with_rows(const Tensor& like, int64_t rows) {
  Shape shape = like.shape();
  shape.at(0) = rows;
  return {like.dtype(), shape};
}

bool are_rows(const std::vector<Tensor>& inputs) {
  return !inputs.empty() && std::ranges::all_of(inputs, [&](const Tensor& input) {
    return input.rank() > 0 && input.shape()[0] == row_count(inputs);
  });
}

int64_t pool_rows(const std::vector<Tensor>& like, const BenchSettings& settings) {
  size_t bytes = 0;
  for (const Tensor& tensor : like) bytes += tensor.byte_size();
  return pool_rows_wanted(settings, std::max<size_t>(bytes / std::max<int64_t>(row_count(like), 1), 1));
}

std::vector<Tensor> generated_pool(Lineup& lineup, const BenchSettings& settings, Result& result) {
  for (const Subject& subject : lineup.subjects()) {
    if (!subject.alive() || !subject.forest) continue;
    const size_t width = lineup.features().names.size();
    result.note("Timed on rows made up from the trees' thresholds; --input times your own.");
    return {plausible_rows(*subject.forest, width, pool_rows_wanted(settings, width * sizeof(double)),
                           settings.seed)};
  }
  result.note("Timed on random rows; --input times your own.");
  Random random(settings.seed);
  return random_inputs(lineup.inputs(), pool_rows(zero_inputs(lineup.inputs(), 1), settings), random);
}

std::vector<Tensor> draw_pool(Lineup& lineup, SampledRows* data, const BenchSettings& settings,
                              const Progress& progress, Result& result) {
  while (data != nullptr && data->next(chunk_rows(lineup.inputs()))) {
    if (progress) progress("Drawing rows", data->progress());
  }
  if (data == nullptr) return generated_pool(lineup, settings, result);
  if (data->rows_seen() == 0) {
    result.verdict = std::max(result.verdict, Verdict::kInconclusive);
    result.note("The data has no rows to time.");
    return generated_pool(lineup, settings, result);
  }
  std::vector<Tensor> pool = data->sample();
  if (data->rows_seen() < std::min<int64_t>(pool_rows(pool, settings), 1000)) {
    result.note(fmt::format("The data has only {}, so rows repeat, which can flatter the times.",
                            count_of(data->rows_seen(), "row")));
  }
  return pool;
}

}  // namespace

SampledRows::SampledRows(std::unique_ptr<RowSource> source, const BenchSettings& settings)
    : source_(std::move(source)), settings_(settings), random_(settings.seed) {}

std::optional<std::vector<Tensor>> SampledRows::next(int64_t max_rows) {
  if (ended_) return std::nullopt;
  auto rows = source_->next(max_rows);
  ended_ = !rows;
  if (rows) keep_some(*rows);
  return rows;
}

// Reservoir sampling.
void SampledRows::keep_some(const std::vector<Tensor>& rows) {
  if (!are_rows(rows)) fail("the arrays in --input differ in length, so rows cannot be drawn from them");
  if (kept_.empty()) {
    for (const Tensor& tensor : rows) kept_.push_back(with_rows(tensor, pool_rows(rows, settings_)));
  }
  const int64_t room = row_count(kept_);
  for (int64_t row = 0; row < row_count(rows); ++row, ++seen_) {
    const int64_t slot = seen_ < room ? seen_ : static_cast<int64_t>(random_.below(seen_ + 1));
    for (size_t i = 0; slot < room && i < rows.size(); ++i) copy_row(rows[i], row, kept_[i], slot);
  }
}

std::vector<Tensor> SampledRows::sample() {
  std::vector<int64_t> order(std::min(seen_, row_count(kept_)));
  std::iota(order.begin(), order.end(), 0);
  random_.shuffle(order);
  const int64_t rows = std::max<int64_t>(std::ssize(order), std::ranges::max(settings_.batches));
  std::vector<Tensor> pool;
  for (const Tensor& kept : kept_) {
    pool.push_back(with_rows(kept, rows));
    for (int64_t row = 0; row < rows; ++row) copy_row(kept, order[row % order.size()], pool.back(), row);
  }
  return pool;
}

std::unique_ptr<SampledRows> open_sampled(const Lineup& lineup, const BenchSettings& settings) {
  auto source = lineup.open_data_to_check();
  return source ? std::make_unique<SampledRows>(std::move(source), settings) : nullptr;
}

void time_lineup(Lineup& lineup, SampledRows* data, BenchSettings settings, const CommonOptions& options,
                 Result& result) {
  if (!lineup.any_alive()) return;
  const std::vector<Tensor> pool = draw_pool(lineup, data, settings, options.progress, result);
  if (!are_rows(pool)) settings.batches = {0};
  const bool has_reference = lineup.subjects()[0].alive();
  std::vector<BenchTarget> targets;
  for (Subject& subject : lineup.subjects()) {
    if (subject.alive()) targets.push_back({subject.target, subject.own_inputs(pool)});
    subject.runner.reset();
  }
  if (options.progress) settings.progress = [&](double share) { options.progress("Timing", share); };
  Measurements measured = bench(targets, options.run, settings);
  result.latency = std::move(measured.latency);
  if (has_reference) result.speedups = std::move(measured.speedups);
  for (Subject& subject : lineup.subjects()) {
    if (measured.errors.contains(subject.target.id)) subject.error = measured.errors[subject.target.id];
  }
  for (const std::string& note : measured.notes) result.note(note);
}

}  // namespace kilter
