#pragma once

#include <string>
#include <string_view>

namespace kilter::ort {

// One of ONNX Runtime's messages on one line, without the places in its source that it names.
std::string tidy_message(std::string_view message);

}  // namespace kilter::ort
