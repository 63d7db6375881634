#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/features.h"
#include "data/tables/cells.h"

namespace kilter {

// Turns the cells of one column into a feature's values: numbers, or positions in its category list.
class ColumnCoder {
 public:
  // `name` is the table's name for the column.
  ColumnCoder(const Features& features, size_t feature, std::string name, bool text_is_missing = false);

  const std::string& name() const { return name_; }
  bool has_text_categories() const { return !by_text_.empty(); }
  bool is_category(std::string_view text) const { return by_text_.contains(text); }

  double from_number(double value) { return categorical_ ? code_of_number(value) : value; }

  // A cell that the file declares to be text. It is a text category only if it is spelt the same.
  double from_string(std::string_view text, NumberReader& numbers);

  // A CSV cell, which has no type, and whose spaces and leading zeros may not have survived.
  double from_cell(std::string_view cell, NumberReader& numbers);

  // Throws if the column seems to hold codes, not categories, which would make every value missing.
  void check_not_coded(bool at_end) const;

  void add_notes(std::vector<std::string>& notes) const;

 private:
  double code_of_number(double value);
  double matched(double code);
  double unseen(std::string_view text);

  std::string name_;
  bool text_is_missing_;
  bool categorical_ = false;
  bool has_number_categories_ = false;
  std::map<std::string, double, std::less<>> by_text_;
  std::map<double, double> by_value_;  // also text that reads as a number; NaN where two read the same
  int64_t matched_ = 0;
  int64_t unseen_ = 0;
  int64_t unseen_numbers_ = 0;
  std::string first_unseen_;
};

}  // namespace kilter
