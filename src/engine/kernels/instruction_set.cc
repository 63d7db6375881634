#include "engine/kernels/instruction_set.h"

#include <hwy/targets.h>

namespace kilter::kernels {

std::string instruction_set() { return hwy::TargetName(hwy::SupportedAndGeneratedTargets().front()); }

}  // namespace kilter::kernels
