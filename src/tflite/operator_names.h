#pragma once

#include <string>

namespace kilter::tflite {

// "CONV_2D" for 3; "BUILTIN_300" for a code that is newer than Kilter.
std::string builtin_name(int code);

}  // namespace kilter::tflite
