#pragma once

#include <string>

namespace kilter::kernels {

// The Highway target that the kernels dispatch to on this processor.
std::string instruction_set();

}  // namespace kilter::kernels
