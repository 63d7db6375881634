#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "result/result.h"

// A check, as a person reads it.
namespace kilter {

struct Room {
  size_t width = 0;  // as for paragraph()
  size_t items = 0;  // of each list; the rest are counted. At 0, what is least needed goes too
};

// One item a line, under a label.
std::string list_text(std::string_view label, const std::vector<std::string>& items, const Room& room);

// One section for each comparison, or one for all those of a target against itself.
std::vector<std::string> comparisons_text(const Result& result, const Room& room);

// What the verdicts rest on: the tolerances, the pairing, and what was assumed of the inputs.
std::string terms_text(const Result& result, const Room& room);

}  // namespace kilter
