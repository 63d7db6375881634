#include "pairing/matching.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "base/fail.h"
#include "base/text.h"
#include "pairing/layouts.h"

namespace kilter {
namespace {

// Without what converters add to a name.
std::string plain(std::string_view name) {
  std::string text = ascii_lower(name);
  if (text.ends_with(":0")) text.resize(text.size() - 2);
  if (constexpr std::string_view kPrefix = "serving_default_"; text.starts_with(kPrefix))
    text.erase(0, kPrefix.size());
  for (const std::string_view suffix : {"_int8", "_uint8", "_int16"}) {
    if (text.ends_with(suffix)) text.resize(text.size() - suffix.size());
  }
  std::ranges::replace_if(
      text, [](char c) { return std::string_view("/.:- ").find(c) != std::string::npos; }, '_');
  return text.erase(0, text.find_first_not_of('_'));
}

bool is_called(const Slot& slot, const std::string& name) {
  return !name.empty() && (slot.port.name == name || slot.detail.other_name == name);
}

bool share_a_name(const Slot& a, const Slot& b) {
  return is_called(a, b.port.name) || is_called(a, b.detail.other_name);
}

Slot plainly_named(const Slot& slot) {
  return {{.name = plain(slot.port.name)}, {plain(slot.detail.other_name)}};
}

bool is_table(const Slot& slot) {
  return slot.port.kind == ValueKind::kTensor || slot.port.kind == ValueKind::kMaps;
}

bool of_one_family(const Slot& a, const Slot& b) {
  if (!is_table(a) || !is_table(b)) return a.port.kind == b.port.kind;
  return a.port.dtype == b.port.dtype || a.is_real() == b.is_real();
}

class Matcher {
 public:
  using Test = std::function<bool(const Slot&, const Slot&)>;

  Matcher(const Sides& sides, const std::vector<Slot>& references, const std::vector<Slot>& candidates)
      : sides_(sides),
        references_(references),
        candidates_(candidates),
        partners_(references.size()),
        left_(references.size()),
        right_(candidates.size()) {
    std::iota(left_.begin(), left_.end(), 0);
    std::iota(right_.begin(), right_.end(), 0);
  }

  std::vector<std::optional<size_t>> match() {
    obey_rules();
    join_namesakes();
    join_where(share_a_name);
    join_where([](const Slot& a, const Slot& b) { return plain(a.port.name) == plain(b.port.name); });
    join_where([](const Slot& a, const Slot& b) { return share_a_name(plainly_named(a), plainly_named(b)); });

    const Test could_be = [&](const Slot& a, const Slot& b) {
      return of_one_family(a, b) && could_arrange(sides_, a, b);
    };
    join_where(could_be);
    // Only where layouts cannot differ is the same shape better evidence than one that can be arranged.
    join_where([&](const Slot& a, const Slot& b) { return could_be(a, b) && have_one_shape(a, b); });
    join_where(could_be);
    refuse_to_choose(could_be);

    // These differ in shape or type, but there is nothing else that they could stand for.
    join_where(of_one_family);
    join_where([](const Slot&, const Slot&) { return true; });
    return partners_;
  }

 private:
  void join(size_t reference, size_t candidate) {
    partners_[reference] = candidate;
    std::erase(left_, reference);
    std::erase(right_, candidate);
  }

  void obey_rules() {
    for (const auto& names : sides_.rules.pairs(sides_.reference, sides_.candidate)) {
      const auto index_of = [](const std::vector<Slot>& slots, const std::string& name) -> size_t {
        auto found = std::ranges::find(slots, name, [](const Slot& slot) { return slot.port.name; });
        if (found == slots.end())
          found = std::ranges::find_if(slots, [&](const Slot& slot) { return is_called(slot, name); });
        return found - slots.begin();
      };
      const size_t reference = index_of(references_, names.first);
      const size_t candidate = index_of(candidates_, names.second);
      if (reference == references_.size() || candidate == candidates_.size()) continue;
      if (partners_[reference] == candidate) continue;
      if (partners_[reference] || std::ranges::count(right_, candidate) == 0) {
        fail("--pair gives the {} {} two partners", sides_.noun,
             quote(partners_[reference] ? names.first : names.second));
      }
      join(reference, candidate);
    }
  }

  // A model may list one output twice.
  void join_namesakes() {
    for (const size_t reference : std::vector(left_)) {
      const auto is_namesake = [&](size_t index) {
        return candidates_[index].port.name == references_[reference].port.name;
      };
      if (const auto found = std::ranges::find_if(right_, is_namesake); found != right_.end())
        join(reference, *found);
    }
  }

  // Joins those of which each is the other's only match.
  void join_where(const Test& test) {
    std::vector<std::pair<size_t, size_t>> matches;
    std::vector<int> of_reference(references_.size());
    std::vector<int> of_candidate(candidates_.size());
    for (const size_t reference : left_) {
      for (const size_t candidate : right_) {
        if (!test(references_[reference], candidates_[candidate])) continue;
        if (++of_reference[reference] == 1) matches.emplace_back(reference, candidate);
        ++of_candidate[candidate];
      }
    }
    for (const auto& [reference, candidate] : matches) {
      if (of_reference[reference] == 1 && of_candidate[candidate] == 1) join(reference, candidate);
    }
  }

  bool have_one_shape(const Slot& a, const Slot& b) const {
    const std::optional<Dims> ours = a.dims();
    const std::optional<Dims> theirs = b.dims();
    return ours && theirs && (ours->size() < 3 || sides_.reference.format == sides_.candidate.format) &&
           std::ranges::equal(*ours, *theirs, {}, &Dim::size, &Dim::size);
  }

  void refuse_to_choose(const Test& could_be) const {
    constexpr int kMostLines = 6;
    std::string lines;
    std::string example;
    int count = 0;
    for (const size_t index : left_) {
      const Slot& reference = references_[index];
      std::vector<std::string> choices;
      for (const size_t candidate : right_) {
        if (could_be(reference, candidates_[candidate])) choices.push_back(candidates_[candidate].port.name);
      }
      if (choices.empty() || ++count > kMostLines) continue;
      lines += fmt::format("\n  {} could be {}{}", reference.describe(), choices.size() > 1 ? "any of " : "",
                           quote_some(choices));
      if (example.empty()) example = printable(shell_word(reference.port.name + "=" + choices[0]));
    }
    if (count == 0) return;
    if (count > kMostLines) lines += fmt::format("\n  and {} more", count - kMostLines);
    fail(
        "cannot tell which {} of {} is which: names and shapes leave a choice.{}\nSay which, as in --pair {}",
        sides_.noun, printable(sides_.candidate.id.empty() ? "the candidate" : sides_.candidate.id), lines,
        example);
  }

  const Sides& sides_;
  const std::vector<Slot>& references_;
  const std::vector<Slot>& candidates_;
  std::vector<std::optional<size_t>> partners_;
  std::vector<size_t> left_;   // references without a partner
  std::vector<size_t> right_;  // candidates, likewise
};

}  // namespace

std::vector<std::optional<size_t>> match_slots(const Sides& sides, const std::vector<Slot>& references,
                                               const std::vector<Slot>& candidates) {
  return Matcher(sides, references, candidates).match();
}

}  // namespace kilter
