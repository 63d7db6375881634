#include "base/protobuf_fields.h"

namespace kilter::protobuf {
namespace {

enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kBytes = 2, kFixed32 = 5 };

std::optional<uint64_t> take_varint(std::string_view& bytes) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
    const auto byte = static_cast<uint8_t>(bytes[0]);
    bytes.remove_prefix(1);
    value |= static_cast<uint64_t>(byte & 0x7f) << shift;
    if (byte < 0x80) return value;
  }
  return std::nullopt;
}

std::optional<uint64_t> varint_length(std::string_view bytes) {
  const size_t before = bytes.size();
  return take_varint(bytes) ? std::optional(before - bytes.size()) : std::nullopt;
}

std::vector<std::string_view> payloads(std::string_view message, uint64_t number, WireType type) {
  std::vector<std::string_view> found;
  while (const std::optional<uint64_t> tag = take_varint(message)) {
    std::optional<uint64_t> length;
    switch (*tag & 7) {
      case kVarint: length = varint_length(message); break;
      case kFixed64: length = 8; break;
      case kFixed32: length = 4; break;
      case kBytes: length = take_varint(message); break;
      default: break;
    }
    if (!length || *length > message.size() || *tag >> 3 == 0) break;
    if (*tag == (number << 3 | type)) found.push_back(message.substr(0, *length));
    message.remove_prefix(*length);
  }
  return found;
}

}  // namespace

std::vector<std::string_view> fields(std::string_view message, uint64_t number) {
  return payloads(message, number, kBytes);
}

std::string_view field(std::string_view message, uint64_t number) {
  const std::vector<std::string_view> found = fields(message, number);
  return found.empty() ? "" : found.back();
}

std::optional<int64_t> integer(std::string_view message, uint64_t number) {
  std::vector<std::string_view> found = payloads(message, number, kVarint);
  return found.empty() ? std::nullopt : std::optional<int64_t>(take_varint(found.back()));
}

}  // namespace kilter::protobuf
