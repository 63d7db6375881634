#include "engine/ops/einsum_equation.h"

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "base/text.h"

namespace kilter::engine {
namespace {

constexpr std::string_view kAlphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
static_assert(kAlphabet.size() == EinsumEquation::kLetters);

}  // namespace

EinsumEquation::EinsumEquation(std::string_view text) {
  std::string compact(text);
  std::erase(compact, ' ');
  const size_t arrow = compact.find("->");
  const std::string_view left = std::string_view(compact).substr(0, arrow);
  std::array<size_t, kLetters> uses{};
  for (size_t begin = 0; begin <= left.size();) {
    const size_t end = std::min(left.find(',', begin), left.size());
    for (const size_t letter : inputs_.emplace_back(parse_term(left.substr(begin, end - begin))).letters)
      ++uses[letter];
    begin = end + 1;
  }
  if (arrow == std::string::npos) {
    output_.ellipsis = 0;
    for (size_t letter = 0; letter < kLetters; ++letter) {
      if (uses[letter] == 1) output_.letters.push_back(letter);
    }
    return;
  }
  output_ = parse_term(std::string_view(compact).substr(arrow + 2));
  for (const size_t letter : output_.letters) {
    if (uses[letter] == 0)
      fail("the output of {} repeats {}, or no input has it", quote(text), kAlphabet[letter]);
    uses[letter] = 0;
  }
}

EinsumEquation::Term EinsumEquation::parse_term(std::string_view text) {
  Term term;
  for (size_t at = 0; at < text.size(); ++at) {
    if (const size_t letter = kAlphabet.find(text[at]); letter != std::string_view::npos) {
      term.letters.push_back(letter);
    } else if (!term.ellipsis && text.substr(at, 3) == "...") {
      term.ellipsis = term.letters.size();
      at += 2;
    } else {
      fail("a term of its equation must be letters and at most one ellipsis, but is {}", quote(text));
    }
  }
  return term;
}

// Ellipses of different lengths line up at their ends, as in broadcasting.
EinsumEquation::Labels EinsumEquation::spell_out(const Term& term, size_t ellipsis_rank) {
  Labels labels = term.letters;
  for (size_t i = 0; term.ellipsis && i < ellipsis_rank; ++i)
    labels.insert(labels.begin() + *term.ellipsis, kLabels - 1 - i);
  return labels;
}

EinsumEquation::Terms EinsumEquation::label(std::span<const size_t> ranks) const {
  if (ranks.size() != inputs_.size()) {
    fail("its equation is for {}, but it has {}", count_of(std::ssize(inputs_), "input"), ranks.size());
  }
  Terms terms;
  size_t widest = 0;
  for (size_t i = 0; i < ranks.size(); ++i) {
    const size_t letters = inputs_[i].letters.size();
    if (inputs_[i].ellipsis ? ranks[i] < letters : ranks[i] != letters) {
      fail("its equation has {} for input {}, whose rank is {}",
           count_of(static_cast<int64_t>(letters), "letter"), i, ranks[i]);
    }
    widest = std::max(widest, ranks[i] - letters);
    terms.inputs.push_back(spell_out(inputs_[i], ranks[i] - letters));
  }
  terms.output = spell_out(output_, widest);
  return terms;
}

}  // namespace kilter::engine
