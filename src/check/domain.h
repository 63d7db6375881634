#pragma once

#include <vector>

#include "check/subject.h"

// Generated rows for models that do not take every number, as most of scikit-learn's.
namespace kilter {

// The rows, in which a number stands for each NaN or infinity that one of the subjects refuses.
Tensor within_domain(const Tensor& rows, const std::vector<Subject>& subjects);

// Those of the first subject that has some; otherwise empty.
Tensor likely_rows_of(const std::vector<Subject>& subjects);

}  // namespace kilter
