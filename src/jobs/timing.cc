#include "jobs/timing.h"

#include <algorithm>
#include <numeric>

#include "base/elements.h"
#include "base/text.h"
#include "check/domain.h"
#include "check/made_up_rows.h"
#include "jobs/frame.h"
#include "probes/plausible_rows.h"

namespace kilter {
namespace {

void copy_row(const Value& from, int64_t from_row, Value& to, int64_t to_row) {
  const int64_t width = from.tensor.size() / from.tensor.shape()[0];
  copy_elements(from.tensor, from_row * width, to.tensor, to_row * width, width);
}

Value with_rows(const Value& like, int64_t rows) {
  Shape shape = like.tensor.shape();
  shape.at(0) = rows;
  return {.tensor = Tensor(like.tensor.dtype(), shape)};
}

int64_t pool_rows(const Feed& like, const BenchSettings& settings) {
  size_t bytes = 0;
  for (const Value& value : like) bytes += value.tensor.byte_size();
  return pool_rows_wanted(settings, std::max<size_t>(bytes / std::max<int64_t>(row_count(like), 1), 1));
}

bool times_whole(const BenchSettings& settings) { return settings.batches == std::vector<int64_t>{0}; }

Feed generated_pool(Lineup& lineup, const BenchSettings& settings, Result& result) {
  const InputShapes& inputs = lineup.shapes();
  if (const Tensor rows = likely_rows_of(lineup.subjects()); rows.size() > 0 && !times_whole(settings)) {
    result.note("Timed on random rows; --input times your own.");
    return feed_of(rows);
  }
  for (const Subject& subject : lineup.subjects()) {
    if (!subject.alive() || !subject.forest) continue;
    const size_t width = lineup.features().names.size();
    result.note("Timed on rows made up from the trees' thresholds; --input times your own.");
    const bool is_given = times_whole(settings) && inputs.has_batch_axis();
    const int64_t rows =
        is_given ? inputs.shapes()[0][0] : pool_rows_wanted(settings, width * sizeof(double));
    return feed_of(
        within_domain(plausible_rows(*subject.forest, width, rows, settings.seed), lineup.subjects()));
  }
  Random random(settings.seed);
  const InputGenerator& generator = lineup.generator();
  if (result.assumptions.empty() && !lineup.scores_rows()) result.assumptions = generator.assumptions();
  const std::vector<Shape> usual = generator.usual_shapes();
  const auto largest = std::ranges::max_element(usual, {}, element_count);
  result.note(
      fmt::format("Timed on random rows{}; --input times your own.",
                  lineup.scores_rows() || usual.empty()
                      ? ""
                      : fmt::format(", such as {} {}", quote(inputs.ports()[largest - usual.begin()].name),
                                    to_string(*largest))));
  if (times_whole(settings)) return generator.draw(inputs.given() ? inputs.shapes() : usual, random);
  return generator.draw(generator.usual_shapes(pool_rows(zero_inputs(inputs.ports(), usual), settings)),
                        random);
}

// Sets the batch to 0 for inputs that are not rows.
Feed draw_pool(Lineup& lineup, SampledRows* data, BenchSettings& settings, const Progress& progress,
               Result& result) {
  while (data != nullptr && data->next(lineup.rows_per_call())) {
    if (progress) progress("Drawing rows", data->progress());
  }
  if (data != nullptr ? data->is_whole() : !lineup.shapes().has_batch_axis()) {
    if (std::ranges::max(settings.batches) > 1)
      result.note("The inputs share no batch axis, so --batch does not apply.");
    settings.batches = {0};
  }
  if (data == nullptr) return generated_pool(lineup, settings, result);
  if (data->rows_seen() == 0) {
    result.verdict = std::max(result.verdict, Verdict::kInconclusive);
    result.note("The data has no rows to time.");
    return generated_pool(lineup, settings, result);
  }
  Feed pool = data->sample();
  if (!data->is_whole() && data->rows_seen() < std::min<int64_t>(pool_rows(pool, settings), 1000)) {
    result.note(fmt::format("The data has only {}, so rows repeat, which can flatter the times.",
                            count_of(data->rows_seen(), "row")));
  }
  return pool;
}

}  // namespace

SampledRows::SampledRows(std::unique_ptr<RowSource> source, const BenchSettings& settings, bool takes_rows)
    : source_(std::move(source)), settings_(settings), random_(settings.seed), takes_rows_(takes_rows) {}

std::optional<Feed> SampledRows::next(int64_t max_rows) {
  if (ended_) return std::nullopt;
  auto rows = source_->next(max_rows);
  ended_ = !rows;
  if (rows) keep_some(*rows);
  return rows;
}

// Reservoir sampling.
void SampledRows::keep_some(const Feed& rows) {
  takes_rows_ = takes_rows_ && are_rows(rows);
  if (!takes_rows_) {
    kept_ = rows;
    seen_ = 1;
    return;
  }
  if (kept_.empty()) {
    for (const Value& value : rows) kept_.push_back(with_rows(value, pool_rows(rows, settings_)));
  }
  const int64_t room = row_count(kept_);
  for (int64_t row = 0; row < row_count(rows); ++row, ++seen_) {
    const int64_t slot = seen_ < room ? seen_ : static_cast<int64_t>(random_.below(seen_ + 1));
    for (size_t i = 0; slot < room && i < rows.size(); ++i) copy_row(rows[i], row, kept_[i], slot);
  }
}

Feed SampledRows::sample() {
  if (!takes_rows_) return kept_;
  std::vector<int64_t> order(std::min(seen_, row_count(kept_)));
  std::iota(order.begin(), order.end(), 0);
  random_.shuffle(order);
  const int64_t rows = std::max<int64_t>(std::ssize(order), std::ranges::max(settings_.batches));
  Feed pool;
  for (const Value& kept : kept_) {
    pool.push_back(with_rows(kept, rows));
    for (int64_t row = 0; row < rows; ++row) copy_row(kept, order[row % order.size()], pool.back(), row);
  }
  return pool;
}

void accept_counts(const BenchSettings& settings, std::string_view samples_flag, std::string_view warmup_flag,
                   Result& result) {
  constexpr int64_t kMostCalls = 100'000'000;
  if (settings.n) {
    require_within(samples_flag, static_cast<double>(*settings.n), 1, kMostCalls);
    result.config.emplace_back("n", *settings.n);
  }
  if (settings.warmup) {
    require_within(warmup_flag, static_cast<double>(*settings.warmup), 0, kMostCalls);
    result.config.emplace_back("warmup", *settings.warmup);
  }
}

std::unique_ptr<SampledRows> open_sampled(const Lineup& lineup, const BenchSettings& settings) {
  auto source = lineup.open_data_to_check();
  return source ? std::make_unique<SampledRows>(std::move(source), settings, lineup.takes_rows()) : nullptr;
}

void time_lineup(Lineup& lineup, SampledRows* data, BenchSettings settings, const CommonOptions& options,
                 Result& result) {
  if (!lineup.any_alive()) return;
  const Feed pool = draw_pool(lineup, data, settings, options.progress, result);
  const bool has_reference = lineup.subjects()[0].runner.has_value();
  std::vector<BenchTarget> targets;
  for (Subject& subject : lineup.subjects()) {
    subject.attempt(
        [&](Runner& /*runner*/) { targets.push_back({subject.target, subject.own_inputs(pool)}); });
    subject.runner.reset();
  }
  if (options.progress) settings.progress = [&](double share) { options.progress("Timing", share); };
  Measurements measured = bench(targets, options.run, settings);
  if (times_whole(settings)) {
    const int64_t rows = lineup.takes_rows() ? row_count(pool) : 1;
    for (Latency& latency : measured.latency) latency.batch = rows;
    for (Speedup& speedup : measured.speedups) speedup.batch = rows;
  }
  result.latency = std::move(measured.latency);
  if (has_reference) result.speedups = std::move(measured.speedups);
  for (Subject& subject : lineup.subjects()) {
    if (measured.errors.contains(subject.target.id)) subject.error = measured.errors[subject.target.id];
  }
  for (const std::string& note : measured.notes) result.note(note);
}

}  // namespace kilter
