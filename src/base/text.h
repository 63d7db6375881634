#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kilter {

// Without ASCII white space at either end.
std::string_view trim(std::string_view text);

// Keeps empty parts.
std::vector<std::string_view> split(std::string_view text, char separator);

std::string ascii_lower(std::string_view text);

// Each reads the whole text or nothing, whatever the locale.
std::optional<double> parse_double(std::string_view text);
std::optional<int64_t> parse_integer(std::string_view text);

// A user's text as part of a message: in quotes, cut if long, with control characters escaped.
std::string quote(std::string_view text);

// Up to a few quoted names: "'a', 'b' and 3 more".
std::string quote_some(const std::vector<std::string>& names);

// With control characters other than new lines escaped, so that a terminal does not obey them.
std::string printable(std::string_view text);

// One word of a shell command.
std::string shell_word(std::string_view text);

// "1,024"
std::string grouped(int64_t number);

// "1 row", "1,024 rows"
std::string count_of(int64_t count, std::string_view noun);

}  // namespace kilter
