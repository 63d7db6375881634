#pragma once

#include <string_view>

namespace kilter::engine {

// On a node that stands for any number of others: their operators, for people to read.
inline constexpr std::string_view kReplacesAttribute = "kilter.replaces";

}  // namespace kilter::engine
