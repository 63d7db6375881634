#include "check/refusals.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/text.h"

namespace kilter {
namespace {

// Runtimes put the place in their source first and the cause last.
std::string abridged(std::string_view error, const std::string& id) {
  constexpr size_t kMostBytes = 200;
  if (error.starts_with(id + ": ")) error.remove_prefix(id.size() + 2);
  std::string text(trim(error));
  std::ranges::replace(text, '\n', ' ');
  if (text.size() <= kMostBytes) return text;
  const size_t space = text.find(' ', text.size() - kMostBytes);
  return space == std::string::npos ? text : "..." + text.substr(space);
}

size_t dims_apart(const std::vector<Shape>& one, const std::vector<Shape>& other) {
  size_t count = 0;
  for (size_t i = 0; i < one.size(); ++i) {
    for (size_t axis = 0; axis < std::min(one[i].size(), other[i].size()); ++axis)
      count += one[i][axis] != other[i][axis];
  }
  return count;
}

}  // namespace

void Refusals::refused(const Subject& subject, int sample, const Shapes& shapes, std::string error) {
  records_[&subject].refused[sample] = {shapes, std::move(error)};
}

const Refusals::Record& Refusals::of(const Subject* subject) const {
  static const Record kNone;
  const auto found = records_.find(subject);
  return found == records_.end() ? kNone : found->second;
}

std::string Refusals::describe(const Shapes& shapes, const Shapes& unlike) const {
  constexpr size_t kMostListed = 2;
  std::vector<std::string> parts;
  for (size_t i = 0; i < shapes.size() && parts.size() < kMostListed; ++i) {
    if (unlike.empty() || shapes[i] != unlike[i])
      parts.push_back(quote(inputs_.at(i).name) + " " + to_string(shapes[i]));
  }
  return fmt::to_string(fmt::join(parts, ", "));
}

std::optional<std::string> Refusals::fatal(const Subject& subject) const {
  const Record& record = of(&subject);
  if (!record.ran.empty() || record.refused.empty()) return std::nullopt;
  const Refusal& first = record.refused.begin()->second;
  if (first.shapes.empty()) return first.error;
  return fmt::format(
      "{}\nIt ran on no generated input, such as {}. --shape, --seq-len and --range choose others, and "
      "--input gives your own.",
      first.error, describe(first.shapes, {}));
}

std::optional<std::string> Refusals::finding(const Subject& subject, const Subject* other) const {
  const Record& record = of(&subject);
  const std::string& id = subject.target.id;
  for (const auto& [sample, refusal] : record.refused) {
    if (record.ran.empty() || of(other).refused.contains(sample)) continue;
    const Shapes& nearest = *std::ranges::min_element(
        record.ran, {}, [&](const Shapes& shapes) { return dims_apart(shapes, refusal.shapes); });
    const std::string error = "\nIts error: " + abridged(refusal.error, id);
    if (nearest == refusal.shapes)
      return fmt::format("{} fails on some values of {}, and runs on others.{}", id, describe(nearest, {}),
                         error);
    return fmt::format("A dynamic axis works only at some sizes: {} runs on {}, but fails on {}.{}", id,
                       describe(nearest, refusal.shapes), describe(refusal.shapes, nearest), error);
  }
  return std::nullopt;
}

size_t Refusals::shapes_tried(const Subject& subject) const {
  const Record& record = of(&subject);
  std::set<Shapes> tried(record.ran.begin(), record.ran.end());
  for (const auto& [sample, refusal] : record.refused) tried.insert(refusal.shapes);
  return tried.size();
}

}  // namespace kilter
