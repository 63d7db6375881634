#include "check/match.h"

#include <algorithm>

#include "base/elements.h"
#include "base/text.h"
#include "probes/explain.h"

namespace kilter {
namespace {

using Cause = Explanation::Cause;

ForestView view_of(const Subject& subject) {
  const bool narrow = subject.takes_float32() || subject.narrows_input;
  return {subject.forest.get(), narrow ? DType::kFloat32 : DType::kFloat64};
}

std::string worst_value_text(const WorstValue& worst, RowOrigin origin) {
  const std::string place = origin == RowOrigin::kUser    ? "your row " + grouped(worst.row + 1)
                            : origin == RowOrigin::kBuilt ? "the worst built row"
                                                          : "the worst random row";
  // With as many digits as it takes to show the difference.
  int digits = 6;
  const auto text = [&](double value) { return fmt::format("{:.{}g}", value, digits); };
  while (digits < 17 && text(worst.reference) == text(worst.candidate)) ++digits;
  return fmt::format("On {}, {} is {} where the reference gives {}.", place, quote(worst.output),
                     text(worst.candidate), text(worst.reference));
}

std::string advice_for(Cause cause, const Subject& reference) {
  const bool convertible = reference.target.runtime == "lightgbm";
  const std::string convert =
      fmt::format("\n  kilter convert {} -o exact.onnx", shell_word(reference.target.file.string()));
  switch (cause) {
    case Cause::kNarrowedInput:
      return "No float32 model is exact for float64 data. Use one that takes float64" +
             (convertible ? ":" + convert : ".");
    case Cause::kRouting:
      if (convertible) return "If both files hold the same model, convert it with exact splits:" + convert;
      return "Check both files against the model that they were converted from.";
    case Cause::kSummation: return "If a difference of this size does no harm, raise --atol or --rtol.";
    default: return "Make sure that both files come from the same trained model.";
  }
}

}  // namespace

Match::Match(const Subject& reference, const Subject& candidate, const CheckSettings& settings)
    : reference_(&reference), candidate_(&candidate), settings_(settings) {}

void Match::begin(RowOrigin origin) {
  rounds_.push_back({Tally(origin, settings_.tolerance, settings_.cutoff)});
}

void Match::end(std::optional<double> branches_reached) {
  rounds_.back().branches_reached = branches_reached;
}

void Match::add(const Answer& expected, const Answer& found, const Feed& rows) {
  Pairing pairing;
  try {
    pairing = pair_outputs(expected, found, settings_.tolerance);
  } catch (const Error& error) {
    error_ = error.what();
    return;
  }
  if (mismatch_.empty()) mismatch_ = pairing.mismatch;
  Round& round = rounds_.back();
  const int64_t rows_before = round.tally.evidence().scores.rows;
  round.tally.add(pairing.pairs, row_count(rows));
  const auto& worst = round.tally.worst();
  if (worst && worst->row >= rows_before && reference_->forest && rows.size() == 1 &&
      rows[0].tensor.rank() == 2) {
    const int64_t row = worst->row - rows_before;
    round.worst_row = to_vector<double>(rows[0].tensor.rows(row, row + 1));
  }
}

// The user's rows come first. Built rows are told of too if they show another cause.
void Match::explain_failure(std::span<const std::string> feature_names, Comparison& comparison) const {
  std::optional<Cause> told;
  for (const Round& round : rounds_) {
    const auto& worst = round.tally.worst();
    if (!worst) continue;
    Explanation why;
    if (!round.worst_row.empty()) {
      why = explain_row(view_of(*reference_), view_of(*candidate_), round.worst_row, feature_names,
                        worst->reference, worst->candidate);
    }
    if (told == why.cause) continue;
    if (!comparison.explanation.empty()) comparison.explanation += "\n";
    if (!why.text.empty()) comparison.explanation += why.text + ".\n";
    comparison.explanation += worst_value_text(*worst, round.tally.evidence().source);
    if (!told) comparison.advice = advice_for(why.cause, *reference_);
    told = why.cause;
  }
}

Comparison Match::conclude(std::span<const std::string> feature_names) const {
  Comparison comparison{.reference = reference_->target.id, .candidate = candidate_->target.id};
  for (const Round& round : rounds_) {
    comparison.evidence.push_back(round.tally.evidence());
    comparison.evidence.back().branches_reached = round.branches_reached;
  }
  const auto conclude_with = [&](Verdict verdict, std::string explanation, std::string advice = "") {
    comparison.verdict = verdict;
    comparison.explanation = std::move(explanation);
    comparison.advice = std::move(advice);
    return comparison;
  };
  if (!reference_->alive()) return conclude_with(Verdict::kError, reference_->error);
  if (!candidate_->alive()) return conclude_with(Verdict::kError, candidate_->error);
  if (!error_.empty()) return conclude_with(Verdict::kError, comparison.candidate + ": " + error_);
  if (!mismatch_.empty()) {
    return conclude_with(Verdict::kFail, mismatch_,
                         "See what each model gives with `kilter run FILE --list-io`.");
  }
  if (reference_unsteady_) {
    return conclude_with(Verdict::kInconclusive,
                         "The reference gave different outputs for the same rows, run twice.",
                         "Export it without its random parts, such as dropout.");
  }
  if (std::ranges::any_of(rounds_, [](const Round& round) { return round.tally.worst().has_value(); })) {
    comparison.verdict = Verdict::kFail;
    explain_failure(feature_names, comparison);
    return comparison;
  }
  if (rounds_.empty() || rounds_[0].tally.evidence().scores.rows == 0) {
    return conclude_with(Verdict::kInconclusive, "The data has no rows.",
                         "Give --input a file with rows in it.");
  }
  if (!rounds_[0].tally.saw_number()) {
    const bool empty = rounds_[0].tally.evidence().scores.values == 0;
    return conclude_with(Verdict::kInconclusive,
                         empty ? "Both models gave only empty outputs." : "Both models gave only NaN.",
                         "Give --input rows for which the reference gives numbers.");
  }
  return comparison;
}

}  // namespace kilter
