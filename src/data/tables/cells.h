#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "data/row_source.h"

namespace kilter {

// Without white space at either end, no-break spaces included.
std::string_view trim_cell(std::string_view cell);

// Each of these takes a trimmed cell.
bool is_missing_word(std::string_view cell);
std::optional<double> parse_truth(std::string_view cell);

// What a cell is worth under each decimal mark: "1.234" is both 1.234 and 1234.
struct Readings {
  explicit Readings(std::string_view cell);

  bool is_number() const { return point || comma; }

  // The mark that this cell proves, or kDetect.
  DecimalMark evidence() const;

  std::optional<double> point;
  std::optional<double> comma;
};

// Reads the numbers of one file, which has one decimal mark throughout.
class NumberReader {
 public:
  // `search` looks through the file for a cell that proves the mark. It is called at most once, and
  // only if a cell could be read both ways before one has. With `point_is_usual`, "1.234" needs no proof.
  NumberReader(DecimalMark mark, bool point_is_usual, std::function<DecimalMark()> search = {})
      : mark_(mark), point_is_usual_(point_is_usual), search_(std::move(search)) {}

  // Nothing if the cell is no number. Throws if it is ambiguous, or has the other mark.
  std::optional<double> read(std::string_view cell);

  DecimalMark mark() const { return mark_; }

 private:
  DecimalMark mark_;
  bool point_is_usual_;
  std::function<DecimalMark()> search_;
};

}  // namespace kilter
