#include "proof/proof.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>
#include <functional>

#include "base/text.h"
#include "proof/search.h"

namespace kilter {
namespace {

using namespace proof;

// Two equal forests need about 200 steps for each split of one.
uint64_t steps_for(const ForestFormula& reference, const ForestFormula& candidate) {
  uint64_t steps = 60'000'000;
  for (const ForestFormula* formula : {&reference, &candidate}) {
    for (const ForestFormula::Part& part : formula->parts) steps += 200 * part.forest->splits.size();
  }
  return steps;
}

std::vector<Column> columns_of(const ForestFormula& formula, std::string_view owner, size_t features,
                               Budget& budget) {
  try {
    std::vector<Column> columns = normal_form(formula, budget);
    for (const ForestFormula::Part& part : formula.parts) {
      if (part.forest->features_needed() > features)
        throw Undecided("its trees read more than its input has");
    }
    return columns;
  } catch (const Undecided& undecided) {
    throw Undecided(fmt::format("in the {}, {}", owner, undecided.what()));
  }
}

// A model that names no classes has them in rising order, as scikit-learn keeps them.
void require_same_classes(const ForestFormula& reference, const ForestFormula& candidate, size_t columns) {
  const auto& named = reference.classes.empty() ? candidate.classes : reference.classes;
  const auto rises = [](const std::string& a, const std::string& b) {
    const auto first = parse_integer(a);
    const auto second = parse_integer(b);
    return first && second ? *first < *second : a < b;
  };
  const bool agree = reference.classes.empty() || candidate.classes.empty()
                         ? std::ranges::adjacent_find(named, std::not_fn(rises)) == named.end()
                         : reference.classes == candidate.classes;
  const auto fits = [&](const ForestFormula& formula) {
    return formula.classes.empty() || (formula.classes.size() == columns && formula.scores.size() == columns);
  };
  if (!agree || !fits(reference) || !fits(candidate))
    throw Undecided("the models name their classes differently");
}

// Empty if all but the trees is the same, up to rounding.
std::string difference_of_heads(const Side& reference, const Side& candidate) {
  for (size_t i = 0; i < reference.columns().size(); ++i) {
    const Column& ours = reference.columns()[i];
    const Column& theirs = candidate.columns()[i];
    if (ours.link != theirs.link) return "the links differ";
    if (ours.factor != theirs.factor || ours.offset != theirs.offset)
      return "the steps after the link differ";
    const double base = reference.bases()[i];
    const double other = candidate.bases()[i];
    // A base that came through a logarithm carries the rounding of a number near 1.
    const double unlinked = ours.link == Link::kIdentity ? 0 : 4 * FLT_EPSILON;
    if (!differ_by_rounding(base, other) && !(std::abs(base - other) <= unlinked))
      return "the base scores differ";
  }
  return "";
}

// How far the candidate's exact margins can be from the reference's.
std::vector<double> margin_gaps(const Side& reference, const Side& candidate, std::vector<double> gaps) {
  for (size_t i = 0; i < gaps.size(); ++i) {
    gaps[i] += std::abs(reference.bases()[i] - candidate.bases()[i]) + reference.columns()[i].margin.blur() +
               candidate.columns()[i].margin.blur();
  }
  if (reference.columns()[0].link == Link::kSoftmax) std::ranges::fill(gaps, std::ranges::max(gaps));
  return gaps;
}

// To two digits, and above what computing it may have lost.
double rounded_up(double bound) {
  const double step = std::pow(10, std::floor(std::log10(std::max(bound, 1e-290))) - 1);
  return parse_double(fmt::format("{:.1e}", std::ceil(bound * 1.001 / step) * step)).value_or(HUGE_VAL);
}

// With x the reference's exact score, the computed ones differ by the reference's error, plus the gap
// between the exact scores, plus the candidate's error.
void bound_scores(const Side& reference, const Side& candidate, const std::vector<double>& gaps,
                  const ProofSettings& settings, ForestProof& proof) {
  proof.within_tolerance = true;
  for (size_t i = 0; i < gaps.size(); ++i) {
    const Column& ours = reference.columns()[i];
    const Slack& theirs = candidate.columns()[i].slack;
    Slack gap = through_link(ours.link, ours.margin, {.absolute = gaps[i]});
    gap.absolute = gap.absolute * std::abs(ours.factor) + gap.relative * std::abs(ours.offset);
    const auto most_at = [&](double x) {
      const double exact_gap = gap.absolute + gap.relative * x;
      return ours.slack.absolute + ours.slack.relative * x + exact_gap + theirs.absolute +
             theirs.relative * (x + exact_gap);
    };
    if (!std::isfinite(most_at(ours.size()))) throw Undecided("the scores' rounding has no finite bound");
    proof.bound = std::max(proof.bound, rounded_up(most_at(ours.size())));
    // Both sides of this are linear in |x|, so its ends decide.
    for (const double x : {0.0, ours.size()}) {
      const double least_computed = x * (1 - ours.slack.relative) - ours.slack.absolute;
      proof.within_tolerance &= most_at(x) * 1.001 <= settings.atol + settings.rtol * least_computed;
    }
  }
  proof.within_tolerance |= proof.bound <= settings.atol;
}

void decide(const ForestFormula& reference, const ForestFormula& candidate, const ProofSettings& settings,
            ForestProof& proof) {
  if (settings.features > size_t{1} << 20) throw Undecided("the models take too many features");
  Budget budget(steps_for(reference, candidate));
  std::array columns = {columns_of(reference, "reference", settings.features, budget),
                        columns_of(candidate, "candidate", settings.features, budget)};
  for (const size_t side : {0, 1}) {
    if (columns[side].size() == 1 && columns[1 - side].size() == 2)
      columns[side].insert(columns[side].begin(), complement_of(columns[side][0]));
  }
  if (columns[0].size() != columns[1].size()) throw Undecided("the models give different numbers of scores");
  require_same_classes(reference, candidate, columns[0].size());

  const Domain domain(proof.input_type);
  Side ours(reference, std::move(columns[0]), domain, budget);
  Side theirs(candidate, std::move(columns[1]), domain, budget);
  Walk walk;
  const bool can_pair = ours.trees().size() == theirs.trees().size();
  if (can_pair) walk = walk_trees(ours, theirs, domain, settings.features, budget);
  proof.reason = can_pair ? difference_of_heads(ours, theirs)
                          : fmt::format("the reference has {} with splits, and the candidate {}",
                                        count_of(std::ssize(ours.trees()), "tree"), theirs.trees().size());
  if (proof.reason.empty()) proof.reason = walk.difference;
  if (proof.reason.empty()) {
    bound_scores(ours, theirs, margin_gaps(ours, theirs, std::move(walk.gaps)), settings, proof);
    proof.outcome = ForestProof::Outcome::kProved;
    return;
  }
  if (can_pair) proof.outcome = ForestProof::Outcome::kDiffers;
  // A lone score is tested against the second of two.
  const size_t first_column = reference.scores.size() == candidate.scores.size() ? 0 : 1;
  proof.row =
      find_row(ours, theirs, domain, std::move(walk.witnesses), first_column, settings).value_or(proof.row);
}

}  // namespace

ForestProof prove(const ForestFormula& reference, const ForestFormula& candidate,
                  const ProofSettings& settings) {
  const bool narrow = reference.input_type == DType::kFloat32 || candidate.input_type == DType::kFloat32;
  ForestProof proof{.input_type = narrow ? DType::kFloat32 : DType::kFloat64};
  try {
    decide(reference, candidate, settings, proof);
  } catch (const Undecided& undecided) {
    return {.input_type = proof.input_type, .reason = undecided.what()};
  }
  return proof;
}

}  // namespace kilter
