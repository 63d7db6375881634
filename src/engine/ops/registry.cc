#include "engine/ops/registry.h"

#include <map>
#include <stdexcept>

namespace kilter::engine {
namespace {

struct Table {
  Table() {
    for (const std::vector<OpDef>& family : op_families())
      rows.insert(rows.end(), family.begin(), family.end());
    std::ranges::sort(rows, {}, [](const OpDef& def) { return std::tie(def.domain, def.name, def.since); });
    for (const OpDef& def : rows) {
      std::vector<const OpDef*>& known = versions[type_name(def.domain, def.name)];
      if (!known.empty() && known.back()->since == def.since) {
        throw std::logic_error(fmt::format("{} has two rows for opset {}", def.name, def.since));
      }
      known.push_back(&def);
    }
  }

  std::vector<OpDef> rows;
  std::map<std::string, std::vector<const OpDef*>, std::less<>> versions;
};

const Table& table() {
  static const Table table;
  return table;
}

}  // namespace

std::string type_name(std::string_view domain, std::string_view name) {
  return domain.empty() ? std::string(name) : fmt::format("{}.{}", domain, name);
}

int newest_opset(std::string_view domain) {
  if (domain.empty()) return 27;
  if (domain == kMlDomain) return 5;
  return domain == kMicrosoftDomain || domain == kTrainingDomain || domain == "ai.onnx.preview" ? 1 : 0;
}

const OpDef* find_op(std::string_view type, int opset) {
  const auto found = table().versions.find(type);
  if (found == table().versions.end()) return nullptr;
  const OpDef* latest = nullptr;
  for (const OpDef* def : found->second) {
    if (def->since <= opset && opset <= newest_opset(def->domain)) latest = def;
  }
  return latest;
}

const OpDef& newest_op(std::string_view type) {
  const auto found = table().versions.find(type);
  if (found == table().versions.end()) unsupported("it needs {}", type);
  return *found->second.back();
}

std::span<const OpDef> all_ops() { return table().rows; }

}  // namespace kilter::engine
