#pragma once

#include <string>

#include "base/file.h"

namespace kilter {

// Of a file's bytes, in hexadecimal.
std::string sha256_of(const Path& path);

}  // namespace kilter
