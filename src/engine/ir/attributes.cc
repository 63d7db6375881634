#include "engine/ir/attributes.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/text.h"

namespace kilter::engine {

size_t Attributes::position_of(std::string_view name, std::initializer_list<std::string_view> words) const {
  const auto* given = find<std::string>(name);
  if (given == nullptr) return 0;
  const auto* found = std::ranges::find(words, *given);
  if (found == words.end())
    fail("its {} is {}, but must be one of {}", name, quote(*given),
         fmt::join(words.begin(), words.end(), ", "));
  return found - words.begin();
}

}  // namespace kilter::engine
