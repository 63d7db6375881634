#include "proof/value_set.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "base/floats.h"

namespace kilter::proof {
namespace {

void append(ValueSet& set, Key begin, Key end) {
  if (!set.empty() && set.back() == begin) {
    set.back() = end;
  } else {
    set.insert(set.end(), {begin, end});
  }
}

}  // namespace

void divide(const ValueSet& values, const ValueSet& test, ValueSet& inside, ValueSet& outside) {
  inside.clear();
  outside.clear();
  size_t next = 0;
  for (size_t i = 0; i < values.size(); i += 2) {
    for (Key begin = values[i]; begin < values[i + 1];) {
      while (next < test.size() && test[next] <= begin) ++next;
      const Key end = next < test.size() ? std::min(test[next], values[i + 1]) : values[i + 1];
      append(next % 2 == 1 ? inside : outside, begin, end);
      begin = end;
    }
  }
}

Domain::Domain(DType type)
    : narrow_(type == DType::kFloat32),
      infinity_(narrow_ ? std::bit_cast<int32_t>(HUGE_VALF) : std::bit_cast<int64_t>(kInfinity)),
      all_{-infinity_, infinity_ + 2} {}

double Domain::value(Key key) const {
  if (key > infinity_) return kNan;
  const Key bits = std::abs(key);
  const double size =
      narrow_ ? std::bit_cast<float>(static_cast<int32_t>(bits)) : std::bit_cast<double>(bits);
  return key < 0 ? -size : size;
}

// Narrowing and truncating never reverse an order, so a decision can change only where what the split sees
// reaches or passes one of a few numbers. Between those places, Forest::goes_left itself is asked.
ValueSet Domain::going_left(const ForestFormula::Part& part, const Forest::Split& split,
                            Budget& budget) const {
  const Forest& forest = *part.forest;
  const bool truncates = split.reading == Forest::Reading::kTruncated;
  const auto first_where = [&](const auto& holds) {
    Key low = -infinity_;
    for (Key high = infinity_ + 1; low < high;) {
      const Key middle = std::midpoint(low, high);
      const double seen = seen_by(part, value(middle));
      if (holds(truncates ? std::trunc(seen) : seen)) {
        high = middle;
      } else {
        low = middle + 1;
      }
    }
    return low;
  };
  std::vector<Key> cuts = {-infinity_, infinity_ + 1, infinity_ + 2};
  const auto cut_around = [&](double number) {
    budget.spend(32);
    cuts.push_back(first_where([&](double seen) { return seen >= number; }));
    cuts.push_back(first_where([&](double seen) { return seen > number; }));
  };
  if (split.test == Forest::Test::kMember) {
    std::ranges::for_each(forest.sets[split.set], cut_around);
  } else {
    cut_around(split.threshold);
  }
  if (split.reading != Forest::Reading::kPlain) {
    cut_around(truncates ? kInfinity : forest.zero_band);
    cut_around(truncates ? -kInfinity : -forest.zero_band);
  }
  std::ranges::sort(cuts);
  ValueSet left;
  for (size_t i = 0; i + 1 < cuts.size(); ++i) {
    if (cuts[i] < cuts[i + 1] && forest.goes_left(split, seen_by(part, value(cuts[i]))))
      append(left, cuts[i], cuts[i + 1]);
  }
  return left;
}

double Domain::pick_between(Key first, Key last) const {
  if (first <= 0 && last >= 0) return 0;
  if (last < 0) return -pick_between(-last, -first);
  const double low = value(first);
  if (!std::isfinite(low)) return low;
  const double high = value(std::min(last, infinity_ - 1));
  for (double scale = 1; scale < 1e7; scale *= 10) {  // NOLINT(bugprone-float-loop-counter): exact
    const double round = std::ceil(low * scale) / scale;
    const double member = narrow_ ? narrowed(round) : round;
    if (member >= low && member <= high) return member;
  }
  return high;
}

double Domain::pick(const ValueSet& values, Random* random) const {
  if (random != nullptr) {
    const size_t at = 2 * random->below(values.size() / 2);
    const double drawn = pick_between(values[at], values[at + 1] - 1);
    if (!std::isinf(drawn)) return drawn;
  }
  const auto oddness = [](double number) {
    return std::pair(std::isinf(number) ? 2 : std::isnan(number), std::abs(number));
  };
  double best = kInfinity;
  for (size_t i = 0; i < values.size(); i += 2) {
    double member = pick_between(values[i], values[i + 1] - 1);
    if (std::isinf(member) && values[i + 1] == all_[1]) member = kNan;
    if (i == 0 || oddness(member) < oddness(best)) best = member;
  }
  return best;
}

}  // namespace kilter::proof
