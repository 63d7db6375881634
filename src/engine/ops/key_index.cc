#include "engine/ops/key_index.h"

#include <fmt/ranges.h>

#include <bit>
#include <cmath>

#include "engine/ops/shapes.h"

namespace kilter::engine {
namespace {

using KeyNumbers = TypeSet<int64_t, float, double, int32_t, int16_t>;

// Equal for numbers that match, and for no others.
int64_t code_of(const Tensor& tensor, int64_t index) {
  int64_t code = 0;
  KeyNumbers::visit(tensor.dtype(), [&]<class T>(std::type_identity<T>) {
    const T value = tensor.data<T>()[index];
    if constexpr (std::is_integral_v<T>) {
      code = value;
    } else if (value != 0) {
      code = std::bit_cast<int64_t>(std::isnan(value) ? std::numeric_limits<double>::quiet_NaN()
                                                      : double{value});
    }
  });
  return code;
}

Tensor vector_of(std::string_view name, const Attributes::Item& item) {
  if (const auto* list = std::get_if<std::vector<std::string>>(&item)) return Tensor::of(*list);
  if (const auto* list = std::get_if<std::vector<int64_t>>(&item)) return Tensor::of(*list);
  if (const auto* list = std::get_if<std::vector<float>>(&item)) return Tensor::of(*list);
  if (const auto* tensor = std::get_if<Tensor>(&item)) return tensor->reshaped({tensor->size()});
  fail("the attribute {} has the wrong type", name);
}

}  // namespace

KeyIndex::KeyIndex(const Tensor& keys) : dtype_(keys.dtype()), size_(keys.size()) {
  if (dtype_ == DType::kString) {
    for (int64_t i = 0; i < size_; ++i) texts_[keys.data<std::string>()[i]] = i;
  } else {
    KeyNumbers::require(dtype_);
    for (int64_t i = 0; i < size_; ++i) numbers_[code_of(keys, i)] = i;
  }
}

void KeyIndex::require_type(DType dtype) const {
  if (dtype != dtype_) fail("it looks up keys of {}, but is given {}", name_of(dtype_), name_of(dtype));
}

int64_t KeyIndex::find(const Tensor& tensor, int64_t index) const {
  if (tensor.dtype() != DType::kString) return find_integer(code_of(tensor, index));
  const auto found = texts_.find(tensor.data<std::string>()[index]);
  return found == texts_.end() ? kAbsent : found->second;
}

int64_t KeyIndex::find_integer(int64_t number) const {
  const auto found = numbers_.find(number);
  return found == numbers_.end() ? kAbsent : found->second;
}

Tensor read_one_list(const Attributes& attributes, std::initializer_list<std::string_view> names) {
  Tensor chosen;
  int filled = 0;
  for (const std::string_view name : names) {
    const auto found = attributes.items().find(name);
    if (found == attributes.items().end()) continue;
    Tensor list = vector_of(name, found->second);
    filled += list.size() > 0 ? 1 : 0;
    if (chosen.size() == 0) chosen = std::move(list);
  }
  if (filled > 1 || chosen.dtype() == DType::kUndefined) {
    fail("it needs exactly one of {}", fmt::join(names.begin(), names.end(), ", "));
  }
  return chosen;
}

}  // namespace kilter::engine
