#pragma once

#include <string>

#include "convert/metadata.h"
#include "convert/tree_model.h"

namespace kilter {

// The bytes of an ONNX file that has passed the checker. Its metadata holds `model.features`.
std::string to_onnx(const TreeModel& model, const Precision& precision = {});

}  // namespace kilter
