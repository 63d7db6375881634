#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "kilter/dtype.h"

namespace kilter {

using Shape = std::vector<int64_t>;

// Both throw if a dimension is negative or the result is too large to address.
int64_t element_count(const Shape& shape);
size_t byte_count(DType dtype, const Shape& shape);

// "[2, 3]"
std::string to_string(const Shape& shape);

enum class MemorySpace : uint8_t { kHost };

// A dense row-major array. Copies share their elements; clone() does not.
class Tensor {
 public:
  Tensor() = default;

  // Owns new, zeroed elements.
  Tensor(DType dtype, Shape shape);

  // Borrows `data`, which `owner` or the caller keeps alive.
  static Tensor view(DType dtype, Shape shape, const void* data, std::shared_ptr<void> owner = {});

  template <class T>
  static Tensor of(Shape shape, const std::vector<T>& values) {
    Tensor tensor(kDTypeOf<T>, std::move(shape));
    tensor.require_size(values.size());
    std::copy(values.begin(), values.end(), tensor.data<T>());
    return tensor;
  }

  template <class T>
  static Tensor of(const std::vector<T>& values) {
    return of(Shape{static_cast<int64_t>(values.size())}, values);
  }

  DType dtype() const { return dtype_; }
  MemorySpace space() const { return space_; }
  const Shape& shape() const { return shape_; }
  size_t rank() const { return shape_.size(); }
  int64_t size() const { return size_; }
  size_t byte_size() const;

  template <class T = std::byte>
  T* data() {
    return static_cast<T*>(data_);
  }
  template <class T = std::byte>
  const T* data() const {
    return static_cast<const T*>(data_);
  }
  template <class T>
  std::span<T> values() {
    return {data<T>(), static_cast<size_t>(size_)};
  }
  template <class T>
  std::span<const T> values() const {
    return {data<T>(), static_cast<size_t>(size_)};
  }

  // Points a view at other elements of the same type and shape.
  void rebind(const void* data) { data_ = const_cast<void*>(data); }

  // Becomes a view of `other` that does not keep it alive. At an unchanged rank it allocates nothing.
  void borrow(const Tensor& other) {
    dtype_ = other.dtype_;
    shape_ = other.shape_;
    size_ = other.size_;
    data_ = other.data_;
    owner_.reset();
  }

  Tensor clone() const;

  // A tensor that keeps its elements alive: this one if it does, and otherwise a clone.
  Tensor kept() const { return owner_ ? *this : clone(); }

  // Shares the elements under another shape of the same size.
  Tensor reshaped(Shape shape) const;

  // Shares the elements of rows [begin, end) along the first axis.
  Tensor rows(int64_t begin, int64_t end) const;

 private:
  void require_size(size_t count) const;

  DType dtype_ = DType::kUndefined;
  MemorySpace space_ = MemorySpace::kHost;
  Shape shape_;
  int64_t size_ = 0;
  void* data_ = nullptr;
  std::shared_ptr<void> owner_;
};

}  // namespace kilter
