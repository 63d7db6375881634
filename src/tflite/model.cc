#include "tflite/model.h"

#include <algorithm>
#include <cstring>

#include "base/fail.h"
#include "base/text.h"

namespace kilter::tflite {

std::optional<Tensor> TensorInfo::contents() const {
  if (!is_constant() || is_sparse || dtype == DType::kUndefined || dtype == DType::kString)
    return std::nullopt;
  Tensor copy(dtype, shape);
  if (copy.size() > 0) std::memcpy(copy.data(), data.data(), copy.byte_size());
  if (dtype == DType::kBool) {
    for (uint8_t& byte : copy.values<uint8_t>()) byte = byte != 0 ? 1 : 0;
  }
  return copy;
}

size_t Model::entry_index(std::string_view key) const {
  const auto found = std::ranges::find(entries, key.empty() ? "serving_default" : key, &Entry::key);
  if (found != entries.end()) return found - entries.begin();
  if (key.empty()) return 0;
  if (entries[0].key.empty()) fail("the model has no signatures; leave out signature=");
  std::vector<std::string> keys(entries.size());
  std::ranges::transform(entries, keys.begin(), &Entry::key);
  fail("the model has no signature {}; it has {}", quote(key), quote_some(keys));
}

bool Model::has_state() const {
  return std::ranges::any_of(subgraphs, [](const Subgraph& graph) {
    return std::ranges::any_of(graph.tensors, &TensorInfo::is_variable) ||
           std::ranges::count(graph.operators, "ASSIGN_VARIABLE", &Operator::type) > 0;
  });
}

}  // namespace kilter::tflite
