#pragma once

#include <cstddef>
#include <cstdlib>
#include <vector>

namespace kilter {

inline constexpr size_t kCacheLine = 64;

constexpr size_t ceil_div(size_t value, size_t unit) { return (value + unit - 1) / unit; }
constexpr size_t round_up(size_t value, size_t unit) { return ceil_div(value, unit) * unit; }

// Throws if the machine has less memory in all. The system would grant such a block, and kill the
// process when it is filled.
void require_memory(size_t bytes);

// Aligned to a cache line; large blocks ask for huge pages. Release with std::free.
void* allocate_aligned(size_t bytes);

template <class T>
struct AlignedAllocator {
  using value_type = T;

  AlignedAllocator() = default;
  template <class U>
  explicit AlignedAllocator(const AlignedAllocator<U>& /*other*/) {}

  T* allocate(size_t count) { return static_cast<T*>(allocate_aligned(count * sizeof(T))); }
  void deallocate(T* data, size_t /*count*/) { std::free(data); }
  bool operator==(const AlignedAllocator&) const = default;
};

template <class T>
using AlignedVector = std::vector<T, AlignedAllocator<T>>;

// Hands out aligned arrays from one block. Without a block it only counts the bytes needed.
class Carver {
 public:
  explicit Carver(std::byte* block = nullptr) : block_(block) {}

  template <class T>
  T* take(size_t count) {
    T* array = block_ == nullptr ? nullptr : reinterpret_cast<T*>(block_ + used_);
    used_ += round_up(count * sizeof(T), kCacheLine);
    return array;
  }

  size_t used() const { return used_; }

 private:
  std::byte* block_;
  size_t used_ = 0;
};

}  // namespace kilter
