#pragma once

#include <optional>
#include <vector>

#include "proof/proof.h"
#include "proof/tree_walk.h"

namespace kilter::proof {

// Looks for a row on which the sides' scores are over the tolerance, starting from each witness in turn.
// Columns before `first_column` do not count. As many of the row's features are 0 as can be. Finding
// none proves nothing.
std::optional<std::vector<double>> find_row(Side& reference, Side& candidate, const Domain& domain,
                                            std::vector<Witness> witnesses, size_t first_column,
                                            const ProofSettings& settings);

}  // namespace kilter::proof
