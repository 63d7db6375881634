#pragma once

#include <cstdint>

#include "base/file.h"

namespace kilter {

enum class DataFormat : uint8_t { kCsv, kParquet, kNpy, kNpz, kFolder };

// By content. Throws for an empty file, and for a known format that cannot be read.
DataFormat detect_format(const Path& path);

}  // namespace kilter
