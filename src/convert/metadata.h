#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/features.h"
#include "base/file.h"
#include "kilter/dtype.h"

namespace kilter {

using Metadata = std::map<std::string, std::string>;

// How a threshold becomes a float32.
enum class Rounding : uint8_t {
  kDown,     // routes every float32 input as the source routes that same input
  kNearest,  // more often matches what the source said of a value before it was narrowed
};

struct Precision {
  DType input_type = DType::kFloat64;   // or kFloat32
  Rounding rounding = Rounding::kDown;  // for kFloat32 only
};

Metadata write_metadata(const Features& features, const std::vector<size_t>& categorical_columns,
                        const Precision& precision);

// Nothing if the metadata names no features. Throws if Kilter wrote it and it is damaged.
std::optional<Features> features_from_metadata(const Metadata& metadata);

// Nothing unless Kilter wrote the metadata.
std::optional<Precision> precision_from_metadata(const Metadata& metadata);

// A JSON list of distinct names, or an object that has one under "feature_names".
std::vector<std::string> read_feature_names(const Path& path);

// From a list of lists as Python's json module writes it, or null. Nothing if it is neither.
std::optional<std::vector<std::vector<Category>>> parse_category_lists(std::string_view text);

}  // namespace kilter
