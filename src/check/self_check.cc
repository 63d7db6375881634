#include "check/self_check.h"

#include <algorithm>

#include "base/fail.h"
#include "base/text.h"
#include "check/invariants.h"

namespace kilter {
namespace {

// Enough to see a fault, and few enough that a million rows cost no more.
constexpr int kMostTrials = 32;

}  // namespace

SelfCheck::SelfCheck(Subject& subject, const MatchRules& rules, bool has_batch_axis)
    : subject_(subject),
      has_batch_axis_(has_batch_axis && has_separate_rows(subject.signature().inputs)),
      mask_(find_padding_mask(subject.signature().inputs)),
      alone_{Match(subject, subject, rules, "a row alone")},
      bare_{Match(subject, subject, rules, "no padding")} {}

void SelfCheck::add(const Feed& rows, const Answer& answer, RowOrigin origin) {
  if (!are_rows(rows) || !(has_batch_axis_ || row_count(rows) == 1)) return;
  const int64_t count = row_count(rows);
  const int64_t tried = std::min<int64_t>(count, subject_.scores_rows ? kMostTrials / 2 : 3);
  for (int64_t i = 0; i < tried; ++i)
    add_row(rows, answer, i * (count - 1) / std::max<int64_t>(tried - 1, 1), origin);
}

void SelfCheck::add_row(const Feed& rows, const Answer& answer, int64_t row, RowOrigin origin) {
  const auto compare = [&](Property& property, const Feed& feed, const AnswerParts& parts) {
    if (parts.whole.values.empty()) return;
    if (std::exchange(property.origin, origin) != origin) property.match.begin(origin);
    property.match.add({feed, parts.whole, parts.part});
  };
  const Feed one = row_of(rows, row);
  const std::vector<Port>& inputs = subject_.signature().inputs;
  const std::optional<Feed> bare =
      mask_ && bare_.trials < kMostTrials ? without_padding(one, inputs, *mask_) : std::nullopt;
  const bool in_batch = row_count(rows) > 1;
  if (!bare && (!in_batch || alone_.trials >= kMostTrials)) return;
  const std::optional<Answer> alone = in_batch ? run(one, alone_) : answer;
  if (!alone) return;
  if (in_batch) compare(alone_, one, cut_to_row(answer, row_count(rows), row, *alone));
  if (const std::optional<Answer> unpadded = bare ? run(*bare, bare_) : std::nullopt;
      unpadded && bare && mask_) {
    compare(bare_, *bare,
            cut_to_length(*alone, one[*mask_].tensor.size(), *unpadded, (*bare)[*mask_].tensor.size()));
  }
}

std::optional<Answer> SelfCheck::run(const Feed& feed, Property& property) {
  if (!subject_.runner) return std::nullopt;
  ++property.trials;
  try {
    return subject_.run(feed);
  } catch (const Error& error) {
    if (!subject_.runner->is_alive()) subject_.drop(error.what());
    property.match.report(fmt::format("A dynamic axis works only at some sizes: it fails where {} is {}.\n{}",
                                      quote(subject_.signature().inputs[0].name),
                                      to_string(feed[0].tensor.shape()), error.what()),
                          "Export it again with that axis dynamic throughout, or declare its size.");
    return std::nullopt;
  }
}

void SelfCheck::mark_unsteady() {
  alone_.match.mark_reference_unsteady();
  bare_.match.mark_reference_unsteady();
}

void SelfCheck::conclude(Result& result) const {
  for (const Property* property : {&alone_, &bare_}) {
    Comparison comparison = property->match.conclude({});
    const Evidence* evidence = comparison.main_evidence();
    if (evidence == nullptr && comparison.verdict != Verdict::kFail) continue;
    const bool is_alone = property == &alone_;
    const bool differs = evidence != nullptr && evidence->scores.rows_above_tolerance > 0;
    if (subject_.traits.quantises_dynamically && evidence != nullptr && evidence->scores.max_abs > 0 &&
        (comparison.verdict == Verdict::kPass || (comparison.verdict == Verdict::kFail && differs))) {
      comparison.verdict = Verdict::kPass;
      comparison.by_design = true;
      comparison.explanation =
          "Dynamic quantisation takes its scales from all the values of a call, so a row's outputs depend on "
          "its "
          "batch and its padding by design.";
      comparison.advice.clear();
      result.note(comparison.explanation);
    } else if (comparison.verdict == Verdict::kFail && differs) {
      comparison.explanation =
          (is_alone ? "A row's outputs depend on the rest of its batch; the batch is the reference here.\n"
                    : "Padding changes the outputs although it is masked; the padded sequence is the "
                      "reference here.\n") +
          comparison.explanation;
      comparison.advice =
          is_alone ? "Look for a step that works across rows, such as batch normalisation in training "
                     "mode, or a softmax or a mean over axis 0."
                   : "Look for an attention, a mean or a convolution that does not use the mask.";
    }
    result.comparisons.push_back(std::move(comparison));
  }
}

}  // namespace kilter
