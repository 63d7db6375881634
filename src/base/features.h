#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <variant>
#include <vector>

namespace kilter {

// One entry of a pandas category list. Its code is its position in the list.
using Category = std::variant<std::string, double, bool>;

// How the columns of a table become a model's input.
struct Features {
  std::vector<std::string> names;                      // one for each column of the input
  std::map<size_t, std::vector<Category>> categories;  // by column

  // Whether the names were made up by a library, as in Column_0, Column_1, ...
  bool has_placeholder_names() const {
    for (size_t i = 0; i < names.size(); ++i) {
      if (names[i] != "Column_" + std::to_string(i)) return false;
    }
    return true;
  }

  static Features placeholders(size_t count) {
    Features features;
    for (size_t i = 0; i < count; ++i) features.names.push_back("Column_" + std::to_string(i));
    return features;
  }

  bool operator==(const Features&) const = default;
};

}  // namespace kilter
