#include "proof/normal_form.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <optional>

namespace kilter::proof {
namespace {

using Id = ForestFormula::Id;
using Term = ForestFormula::Term;
using Kind = Term::Kind;

// How many roundings a library's exp, log, sigmoid or softmax is taken to be off by.
constexpr double kFunctionRoundings = 8;

// The relative error of one rounding, with that of following it here in float64.
double unit_of(DType type) {
  return (type == DType::kFloat32 ? FLT_EPSILON : DBL_EPSILON) / 2 + DBL_EPSILON / 2;
}

[[noreturn]] void refuse_head() { throw Undecided("proofs do not cover what follows its trees"); }

// After `count` more roundings to `type`, which may also flush a tiny number to zero.
Column rounded(Column column, DType type, double count = 1) {
  const bool narrow = type == DType::kFloat32;
  const double unit = count * unit_of(type);
  column.slack.absolute = column.slack.absolute * (1 + unit) + (narrow ? FLT_MIN : DBL_MIN);
  column.slack.relative = column.slack.relative * (1 + unit) + unit;
  if (!(column.size() + column.error() < (narrow ? FLT_MAX : DBL_MAX) / 2) ||
      !std::isfinite(column.margin.bulk))
    throw Undecided("its numbers are not all finite, or could overflow");
  return column;
}

Column scaled(Column column, double factor) {
  column.slack.absolute *= std::abs(factor);
  if (column.link != Link::kIdentity) {
    column.factor *= factor;
    column.offset *= factor;
    return column;
  }
  Margin& margin = column.margin;
  for (auto& [target, weight] : margin.weights) weight *= factor;
  margin.constant *= factor;
  margin.bulk *= std::abs(factor);
  ++margin.steps;
  margin.low *= factor;
  margin.high *= factor;
  if (factor < 0) std::swap(margin.low, margin.high);
  return column;
}

Column constant(double value) {
  return {.margin = {.constant = value, .low = value, .high = value, .bulk = std::abs(value)}};
}

bool is_constant(const Column& column) {
  return column.link == Link::kIdentity && column.margin.weights.empty() && column.error() == 0;
}

Column sum_of(Column a, Column b) {
  if (b.link != Link::kIdentity) std::swap(a, b);
  a.slack = {.absolute = a.error() + b.error()};
  if (a.link != Link::kIdentity) {
    if (!is_constant(b)) refuse_head();
    a.offset += b.margin.constant;
    return a;
  }
  for (const auto& [target, weight] : b.margin.weights) a.margin.weights[target] += weight;
  a.margin.steps += b.margin.steps + 1;
  a.margin.bulk += b.margin.bulk;
  a.margin.constant += b.margin.constant;
  a.margin.low += b.margin.low;
  a.margin.high += b.margin.high;
  return a;
}

// What the trees of a part can add up to for one target. Every partial sum, in any order, is in this range.
struct Range {
  double low = 0;
  double high = 0;
  double additions = 0;
};

std::vector<Range> ranges_of(const Forest& forest, Budget& budget) {
  if (forest.aggregate != Forest::Aggregate::kSum && forest.aggregate != Forest::Aggregate::kAverage)
    throw Undecided("its trees are neither summed nor averaged");
  budget.spend(forest.targets);
  std::vector<Range> ranges(forest.targets);
  LeafFinder finder(forest);
  for (const Forest::Child root : forest.roots) {
    std::map<uint32_t, Range> of_tree;
    for (const uint32_t leaf : finder.below(root, budget)) {
      std::map<uint32_t, Range> of_leaf;
      for (const Forest::Vote& vote : forest.votes_of(leaf)) {
        budget.spend(4);
        if (!std::isfinite(vote.weight)) throw Undecided("it has a leaf that is not a finite number");
        Range& range = of_leaf[vote.target];
        (vote.weight < 0 ? range.low : range.high) += vote.weight;
        ++range.additions;
      }
      for (const auto& [target, range] : of_leaf) {
        Range& widest = of_tree[target];
        widest = {std::min(widest.low, range.low), std::max(widest.high, range.high),
                  std::max(widest.additions, range.additions)};
      }
    }
    for (const auto& [target, range] : of_tree) {
      Range& total = ranges[target];
      total = {total.low + range.low, total.high + range.high, total.additions + range.additions};
    }
  }
  return ranges;
}

class Normaliser {
 public:
  Normaliser(const ForestFormula& formula, Budget& budget) : formula_(formula), budget_(budget) {
    for (const ForestFormula::Part& part : formula.parts) ranges_.push_back(ranges_of(*part.forest, budget));
    for (const Term& term : formula.terms) {
      columns_.push_back(follow(term));
      budget.spend(16 * (columns_.back() ? 1 + columns_.back()->margin.weights.size() : 1));
    }
  }

  std::vector<Column> scores() const {
    std::vector<Column> scores;
    for (const Id id : formula_.scores) {
      Column& column = scores.emplace_back(at(id));
      if (column.link != scores[0].link) refuse_head();
      if (column.link == Link::kSoftmax) require_whole_softmax(scores.size() - 1);
      if (column.link == Link::kExp && column.factor > 0 && column.factor != 1 && column.offset == 0) {
        // One converter multiplies by the base score, where others add its logarithm.
        const Column shift = constant(std::log(std::exchange(column.factor, 1)));
        column.margin = sum_of({.margin = column.margin}, shift).margin;
        column = rounded(column, DType::kFloat64, 2 * (1 + shift.size() + column.margin.size()));
      }
    }
    return scores;
  }

 private:
  const Term& term(Id id) const { return formula_.terms[id]; }

  const Column& at(Id id) const {
    if (!columns_[id]) refuse_head();
    return *columns_[id];
  }

  // The operand of `id`, if it is of that kind.
  std::optional<Id> inside(Kind kind, std::optional<Id> id) const {
    return id && term(*id).kind == kind ? std::optional(term(*id).a) : std::nullopt;
  }

  // Absent for a term that has a meaning here only as a piece of a link.
  std::optional<Column> follow(const Term& next) const {
    const DType type = next.type;
    switch (next.kind) {
      case Kind::kTrees: return trees(next);
      case Kind::kConstant: return constant(next.number);
      case Kind::kCast: return rounded(at(next.a), type);
      case Kind::kAdd:
        if (const auto margin = softplus_operand(next)) return linked(Link::kSoftplus, *margin, type);
        [[fallthrough]];
      case Kind::kSub:
        if (!columns_[next.a] || !columns_[next.b]) return std::nullopt;
        return rounded(sum_of(at(next.a), scaled(at(next.b), next.kind == Kind::kSub ? -1 : 1)), type);
      case Kind::kMul:
        if (inside(Kind::kAbs, next.b) == next.a) return linked(Link::kSignedSquare, next.a, type);
        if (is_constant(at(next.a))) return rounded(scaled(at(next.b), at(next.a).margin.constant), type);
        if (!is_constant(at(next.b))) refuse_head();
        return rounded(scaled(at(next.a), at(next.b).margin.constant), type);
      case Kind::kDiv:
        if (!is_constant(at(next.b))) refuse_head();
        return rounded(scaled(at(next.a), 1 / at(next.b).margin.constant), type, 2);
      case Kind::kNeg: return columns_[next.a] ? std::optional(scaled(at(next.a), -1)) : std::nullopt;
      case Kind::kExp:
        return columns_[next.a] ? std::optional(linked(Link::kExp, next.a, type)) : std::nullopt;
      case Kind::kSigmoid: return linked(Link::kSigmoid, next.a, type);
      case Kind::kSoftmax: return softmax(next);
      default: return std::nullopt;
    }
  }

  Column trees(const Term& sum) const {
    const Forest& forest = *formula_.parts[sum.a].forest;
    const Range& range = ranges_[sum.a][sum.b];
    Column column{.margin = {.weights = {{{sum.a, sum.b}, 1}},
                             .low = range.low,
                             .high = range.high,
                             .bulk = range.high - range.low,
                             .steps = range.additions}};
    column = rounded(column, sum.type, 0);
    if (forest.aggregate == Forest::Aggregate::kAverage)
      column = scaled(column, 1 / static_cast<double>(std::max<size_t>(forest.roots.size(), 1)));
    // Each addition rounds a partial sum, which may start from the base. XGBoost's dart also adds the base
    // to each leaf and takes it off again. The spare roundings are for storing and weighting the leaves.
    const double share = (range.additions + 8) * unit_of(sum.type);
    if (share > 0.25) throw Undecided("it has too many trees to bound their rounding");
    const double error = share / (1 - share) * (column.size() + 2 * std::abs(sum.number)) +
                         (range.additions + 1) * column.slack.absolute;
    column = sum_of(column, constant(sum.number));
    column.slack.absolute += error;
    return rounded(column, sum.type, 0);
  }

  // s, if the term is relu(s) + log(exp(-|s|) + 1).
  std::optional<Id> softplus_operand(const Term& sum) const {
    const auto margin = inside(Kind::kRelu, sum.a);
    const auto shifted = inside(Kind::kLog, sum.b);
    const auto decay = inside(Kind::kAdd, shifted);
    if (!margin || !decay || inside(Kind::kAbs, inside(Kind::kNeg, inside(Kind::kExp, decay))) != margin)
      return std::nullopt;
    const Term& one = term(term(*shifted).b);
    return one.kind == Kind::kConstant && one.number == 1 ? margin : std::nullopt;
  }

  Column linked(Link link, Id operand, DType type) const {
    Column column = at(operand);
    if (column.link != Link::kIdentity) refuse_head();
    // LightGBM's own softplus takes exp(s).
    if (link == Link::kSoftplus) rounded({.margin = column.margin, .link = Link::kExp}, DType::kFloat64);
    column.link = link;
    column.slack = through_link(link, column.margin, column.slack);
    if (link == Link::kSigmoid) {
      column.slack.absolute += kFunctionRoundings * unit_of(type);
      return column;
    }
    if (link == Link::kSoftplus) column.slack.absolute += 2 * kFunctionRoundings * unit_of(type);
    return rounded(column, type, link == Link::kExp ? kFunctionRoundings : 2);
  }

  Column softmax(const Term& entry) const {
    budget_.spend(entry.b);
    double moved = 0;
    for (Id id = entry.a; id < entry.a + entry.b; ++id) {
      if (at(id).link != Link::kIdentity) refuse_head();
      // The largest margin is subtracted first.
      moved = std::max(moved, at(id).error() + 2 * unit_of(entry.type) * (at(id).size() + at(id).error()));
    }
    Column column = at(entry.a + static_cast<Id>(entry.number));
    column.link = Link::kSoftmax;
    column.slack = through_link(Link::kSoftmax, column.margin, {.absolute = moved});
    column.slack.absolute += (entry.b + 2 * kFunctionRoundings) * unit_of(entry.type);
    return column;
  }

  // The scores must be the entries of one softmax, in order, and nothing but cast after it.
  void require_whole_softmax(size_t position) const {
    const auto entry_of = [&](Id id) -> const Term& {
      while (term(id).kind == Kind::kCast) id = term(id).a;
      return term(id);
    };
    const Term& entry = entry_of(formula_.scores[position]);
    if (entry.kind != Kind::kSoftmax || entry.a != entry_of(formula_.scores[0]).a ||
        entry.b != formula_.scores.size() || entry.number != static_cast<double>(position) || entry.b < 2) {
      refuse_head();
    }
  }

  const ForestFormula& formula_;
  Budget& budget_;
  std::vector<std::vector<Range>> ranges_;      // by part and target
  std::vector<std::optional<Column>> columns_;  // by term
};

}  // namespace

double apply_link(Link link, double margin) {
  switch (link) {
    case Link::kIdentity:
    case Link::kSoftmax: break;
    case Link::kStep: refuse_head();
    case Link::kSignedSquare: return margin * std::abs(margin);
    case Link::kExp: return std::exp(margin);
    case Link::kSigmoid: return 1 / (1 + std::exp(-margin));
    case Link::kSoftplus: return std::max(margin, 0.0) + std::log1p(std::exp(-std::abs(margin)));
  }
  return margin;
}

double Column::size() const {
  if (link == Link::kSoftmax || link == Link::kSigmoid) return std::abs(factor) + std::abs(offset);
  // Every link rises with its margin.
  const double reach = std::max(-apply_link(link, margin.low), apply_link(link, margin.high));
  return std::abs(factor) * reach + std::abs(offset);
}

Slack through_link(Link link, const Margin& margin, Slack slack) {
  const auto [absolute, relative] = slack;
  const double most = absolute + relative * margin.size();
  switch (link) {
    case Link::kIdentity: break;
    case Link::kStep: refuse_head();
    case Link::kSignedSquare:
      return {absolute * (absolute + 2 * margin.size() * (1 + relative)), relative * (2 + relative)};
    case Link::kExp: return {.relative = std::expm1(most)};
    case Link::kSigmoid: return {.absolute = most / 4};
    case Link::kSoftplus: return {.absolute = most};
    case Link::kSoftmax: return {.absolute = most / 2};
  }
  return slack;
}

Column complement_of(const Column& column) { return sum_of(scaled(column, -1), constant(1)); }

std::vector<Column> normal_form(const ForestFormula& formula, Budget& budget) {
  if (!formula.obstacle.empty()) throw Undecided(formula.obstacle);
  return Normaliser(formula, budget).scores();
}

const std::vector<uint32_t>& LeafFinder::below(Forest::Child root, Budget& budget) {
  ++search_;
  leaves_.clear();
  for (std::vector<Forest::Child> open = {root}; !open.empty();) {
    budget.spend(1);
    const Forest::Child at = open.back();
    open.pop_back();
    const size_t place = Forest::is_leaf(at) ? forest_->splits.size() + Forest::leaf_index(at) : at;
    if (std::exchange(visits_[place], search_) == search_) continue;
    if (Forest::is_leaf(at)) {
      leaves_.push_back(Forest::leaf_index(at));
    } else {
      open.insert(open.end(), {forest_->splits[at].left, forest_->splits[at].right});
    }
  }
  return leaves_;
}

}  // namespace kilter::proof
