#pragma once

#include <optional>
#include <vector>

#include "pairing/output_pairing.h"
#include "runtimes/feed.h"

// Smaller feeds for which a model must give part of what it gave for a larger one.
namespace kilter {

// Whether the first axis counts separate rows, and not the steps of one sequence.
bool has_separate_rows(const std::vector<Port>& inputs);

// The input that marks padding with zeros, if cutting its second axis wherever that appears leaves a valid
// feed.
std::optional<size_t> find_padding_mask(const std::vector<Port>& inputs);

Feed row_of(const Feed& rows, int64_t row);

// One row without its padding. Nothing unless its mask is some ones and then some zeros.
std::optional<Feed> without_padding(const Feed& row, const std::vector<Port>& inputs, size_t mask);

// Both answers, with only the outputs that can be compared.
struct AnswerParts {
  Answer whole;  // cut down to the size of `part`
  Answer part;
};

// Keeps the outputs that have a row for each of the batch's `rows`.
AnswerParts cut_to_row(const Answer& batch, int64_t rows, int64_t row, const Answer& alone);

// Cuts each axis that is as long as the padded sequence in one answer, and as the bare one in the other.
AnswerParts cut_to_length(const Answer& padded, int64_t padded_length, const Answer& bare,
                          int64_t bare_length);

}  // namespace kilter
