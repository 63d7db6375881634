#include "jobs/skim.h"

#include <optional>
#include <string_view>
#include <vector>

namespace kilter {
namespace {

// Field numbers, from onnx.proto.
constexpr uint64_t kModelGraph = 7;
constexpr uint64_t kModelFunction = 25;
constexpr uint64_t kFunctionNode = 7;
constexpr uint64_t kGraphNode = 1;
constexpr uint64_t kGraphInitializer = 5;
constexpr uint64_t kGraphInput = 11;
constexpr uint64_t kGraphSparseInitializer = 15;
constexpr uint64_t kSparseValues = 1;
constexpr uint64_t kNodeType = 4;
constexpr uint64_t kNodeDomain = 7;
constexpr uint64_t kTensorName = 8;
constexpr uint64_t kValueName = 1;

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

// The strings or messages that a Protocol Buffers message holds under one field number.
std::vector<std::string_view> fields(std::string_view message, uint64_t number) {
  std::vector<std::string_view> found;
  while (const std::optional<uint64_t> tag = take_varint(message)) {
    std::optional<uint64_t> length;
    switch (*tag & 7) {
      case kVarint: length = take_varint(message) ? std::optional<uint64_t>(0) : std::nullopt; break;
      case kFixed64: length = 8; break;
      case kFixed32: length = 4; break;
      case kBytes: length = take_varint(message); break;
      default: break;
    }
    if (!length || *length > message.size() || *tag >> 3 == 0) break;
    if (*tag == (number << 3 | kBytes)) found.push_back(message.substr(0, *length));
    message.remove_prefix(*length);
  }
  return found;
}

std::string_view field(std::string_view message, uint64_t number) {
  const std::vector<std::string_view> found = fields(message, number);
  return found.empty() ? "" : found.back();
}

void skim_nodes(const std::vector<std::string_view>& nodes, Skim& skim) {
  for (const std::string_view node : nodes) {
    if (field(node, kNodeDomain) != "ai.onnx.ml") continue;
    skim.has_ml_operators = true;
    skim.has_trees = skim.has_trees || field(node, kNodeType).starts_with("TreeEnsemble");
  }
}

}  // namespace

Skim skim_onnx(const Path& path) {
  const InputFile file(path);
  const std::shared_ptr<void> pages = file.map();
  const std::string_view model(static_cast<const char*>(pages.get()), file.size());
  const std::string_view graph = field(model, kModelGraph);
  Skim skim;
  skim_nodes(fields(graph, kGraphNode), skim);
  for (const std::string_view function : fields(model, kModelFunction))
    skim_nodes(fields(function, kFunctionNode), skim);

  std::set<std::string_view> stored;
  for (const std::string_view tensor : fields(graph, kGraphInitializer))
    stored.insert(field(tensor, kTensorName));
  for (const std::string_view sparse : fields(graph, kGraphSparseInitializer)) {
    stored.insert(field(field(sparse, kSparseValues), kTensorName));
  }
  for (const std::string_view input : fields(graph, kGraphInput)) {
    if (const std::string_view name = field(input, kValueName); stored.contains(name))
      skim.stored_inputs.emplace(name);
  }
  return skim;
}

}  // namespace kilter
