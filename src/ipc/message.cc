#include "ipc/message.h"

#include "base/fail.h"

namespace kilter::ipc {
namespace {

[[noreturn]] void fail_short() {
  fail("a message between Kilter and its worker ends early; reinstall Kilter, so that the two match");
}

}  // namespace

std::string_view Message::take_bytes(size_t count) {
  if (count > bytes_.size() - next_byte_) fail_short();
  next_byte_ += count;
  return std::string_view(bytes_).substr(next_byte_ - count, count);
}

// Every item takes at least one byte.
size_t Message::take_count() {
  const auto count = take<size_t>();
  if (count > bytes_.size() - next_byte_) fail_short();
  return count;
}

void Message::write(std::string_view text) {
  write(text.size());
  bytes_.append(text);
}

void Message::write(const Tensor& tensor) {
  write(tensor.dtype());
  if (tensor.dtype() == DType::kString) {
    write(tensor.shape());
    for (const std::string& text : tensor.values<std::string>()) write(text);
  } else if (tensor.dtype() != DType::kUndefined) {
    tensors_.push_back(tensor);
  }
}

void Message::read(Tensor& tensor) {
  const auto dtype = take<DType>();
  if (dtype == DType::kString) {
    tensor = Tensor(dtype, take<Shape>());
    for (std::string& text : tensor.values<std::string>()) read(text);
  } else if (dtype != DType::kUndefined) {
    if (next_tensor_ == tensors_.size()) fail_short();
    tensor = std::move(tensors_[next_tensor_++]);
  }
}

}  // namespace kilter::ipc
