#include "ort/message.h"

#include <algorithm>
#include <vector>

#include "base/text.h"

namespace kilter::ort {
namespace {

// "model.cc:181"
bool is_place(std::string_view word) {
  const size_t colon = word.rfind(':');
  if (colon == std::string_view::npos || !parse_integer(word.substr(colon + 1))) return false;
  const std::string_view file = word.substr(0, colon);
  return file.ends_with(".cc") || file.ends_with(".h") || file.ends_with(".cpp");
}

// A bare file is followed by a function's name, and a path by its whole declaration.
size_t end_of_place(const std::vector<std::string_view>& words, size_t place) {
  if (!words[place].starts_with('/')) return place + 2;
  int64_t depth = 0;
  for (size_t at = place + 1; at < words.size(); ++at) {
    const std::string_view word = words[at];
    depth += std::ranges::count(word, '(') + std::ranges::count(word, '[') - std::ranges::count(word, ')') -
             std::ranges::count(word, ']');
    const std::string_view next = at + 1 < words.size() ? words[at + 1] : "";
    const bool closes = word.ends_with(')') || word.ends_with(']') || word.ends_with('>') || word == "const";
    const bool opened = std::any_of(&words[place], &words[at] + 1, [](std::string_view earlier) {
      return earlier.find('(') != std::string_view::npos;
    });
    if (opened && depth == 0 && closes && next != "const" && next != "[with") return at + 1;
  }
  return place + 1;
}

}  // namespace

std::string tidy_message(std::string_view message) {
  constexpr size_t kMaxBytes = 4000;
  std::string line(message.substr(0, kMaxBytes));
  std::ranges::replace(line, '\n', ' ');
  std::vector<std::string_view> words = split(line, ' ');
  std::erase(words, "");
  std::string kept;
  for (size_t at = 0; at < words.size();) {
    if (is_place(words[at])) {
      at = end_of_place(words, at);
    } else {
      kept.append(kept.empty() ? "" : " ").append(words[at++]);
    }
  }
  return printable(kept);
}

}  // namespace kilter::ort
