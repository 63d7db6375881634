#pragma once

#include <string>

#include "result/proof_record.h"

namespace kilter {

// As the result file has it: "counterexample".
std::string_view name_of(ProofRecord::Outcome outcome);

// One or two sentences, without a label.
std::string proof_text(const ProofRecord& proof);

}  // namespace kilter
