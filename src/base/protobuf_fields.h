#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

// Reads fields of a Protocol Buffers message in place. Of a damaged one it gives what it can.
namespace kilter::protobuf {

// The strings or messages under one field number.
std::vector<std::string_view> fields(std::string_view message, uint64_t number);

// The last of them, or an empty one.
std::string_view field(std::string_view message, uint64_t number);

std::optional<int64_t> integer(std::string_view message, uint64_t number);

}  // namespace kilter::protobuf
