#include "convert/lightgbm_fields.h"

#include "base/fail.h"
#include "base/text.h"

namespace kilter {
namespace {

template <class Parse>
auto parse_each(std::string_view key, const std::vector<std::string_view>& words, const Parse& parse,
                std::string_view expected) {
  std::vector<typename decltype(parse(key))::value_type> values;
  values.reserve(words.size());
  for (const std::string_view word : words) {
    const auto value = parse(word);
    if (!value) fail("{} holds {}, where {} was expected", key, quote(word), expected);
    values.push_back(*value);
  }
  return values;
}

}  // namespace

LightGbmFields::LightGbmFields(std::string_view block) {
  for (const std::string_view line : split(block, '\n')) {
    const size_t equals = line.find('=');
    const std::string_view key = trim(line.substr(0, equals));
    if (key.empty()) continue;
    const std::string_view value = equals == std::string_view::npos ? "" : line.substr(equals + 1);
    if (!values_.emplace(key, value).second) fail("the line {} occurs twice", quote(key));
  }
}

std::string_view LightGbmFields::text(std::string_view key) const {
  const auto found = values_.find(key);
  if (found == values_.end()) fail("the line '{}=' is absent", key);
  return found->second;
}

std::vector<std::string_view> LightGbmFields::words(std::string_view key) const {
  std::vector<std::string_view> parts = split(text(key), ' ');
  std::erase(parts, std::string_view());
  return parts;
}

std::vector<std::string_view> LightGbmFields::words(std::string_view key, size_t count) const {
  std::vector<std::string_view> parts = words(key);
  if (parts.size() != count) {
    fail("{} has {}, but should have {}", key, count_of(std::ssize(parts), "value"), count);
  }
  return parts;
}

std::vector<double> LightGbmFields::numbers(std::string_view key, size_t count) const {
  return parse_each(key, words(key, count), parse_double, "a number");
}

std::vector<int64_t> LightGbmFields::integers(std::string_view key, size_t count) const {
  return parse_each(key, words(key, count), parse_integer, "a whole number");
}

int64_t LightGbmFields::integer(std::string_view key, int64_t least, int64_t most) const {
  const int64_t value = integers(key, 1).front();
  if (value < least || value > most) fail("{} is {}, but should be from {} to {}", key, value, least, most);
  return value;
}

}  // namespace kilter
