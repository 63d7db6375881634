#pragma once

#include <string>
#include <unordered_map>

#include "engine/ir/attributes.h"

namespace kilter::engine {

// Finds strings or numbers in a list of keys. NaN matches NaN, and of equal keys the last is found.
class KeyIndex {
 public:
  static constexpr int64_t kAbsent = -1;

  explicit KeyIndex(const Tensor& keys);

  DType dtype() const { return dtype_; }
  int64_t size() const { return size_; }

  // Throws unless `dtype` is that of the keys.
  void require_type(DType dtype) const;

  // The position among the keys of one element. Integers of any width can be found among integers.
  int64_t find(const Tensor& tensor, int64_t index) const;
  int64_t find_integer(int64_t number) const;

 private:
  DType dtype_;
  int64_t size_;
  std::unordered_map<std::string, int64_t> texts_;
  std::unordered_map<int64_t, int64_t> numbers_;
};

// The one attribute among `names` that the node has, as a vector. Empty lists count only if all are.
Tensor read_one_list(const Attributes& attributes, std::initializer_list<std::string_view> names);

}  // namespace kilter::engine
