#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/features.h"

namespace kilter {

// With each accent joined to its letter (NFC).
std::string composed(std::string_view text);

// The same for names that differ only in letter case, Unicode form, or spaces and underscores around words.
std::string fold_name(std::string_view name);

// The column of each feature, by name, or else by position if the features have only placeholders.
// Throws if one is absent, or if two columns fit it equally well.
std::vector<size_t> match_columns(const Features& features, const std::vector<std::string>& header,
                                  std::vector<std::string>& notes);

// The column of that name, or else the only one that differs from it as fold_name() allows.
size_t find_kept_column(const std::string& name, const std::vector<std::string>& header);

}  // namespace kilter
