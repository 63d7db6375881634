#pragma once

#include <string>

#include "result/result.h"

// What the figures of a comparison show, in sentences.
namespace kilter {

// "On your row 3, 'p' is 0.4 where the reference gives 0.7."
std::string worst_row_text(const WorstValue& worst, RowOrigin origin);

// Whether a default tolerance in steps hides the loss of a whole channel.
bool has_ruined_channel(const Comparison& comparison);

// Sets the explanation and the advice of a network whose values differ.
void describe_failure(Comparison& comparison);

}  // namespace kilter
