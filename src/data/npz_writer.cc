#include <utf8proc.h>

#include <algorithm>
#include <fstream>

#include "base/fail.h"
#include "base/text.h"
#include "data/backends.h"
#include "data/zip_file.h"

namespace kilter {
namespace {

constexpr size_t kPiece = 1 << 20;

std::string to_utf32(std::string_view text) {
  std::string wide;
  while (!text.empty()) {
    utf8proc_int32_t code = 0;
    const auto length =
        utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text), &code);
    if (length < 0) code = 0xfffd;
    wide.append(reinterpret_cast<const char*>(&code), sizeof(code));
    text.remove_prefix(std::max<utf8proc_ssize_t>(length, 1));
  }
  return wide;
}

// An npy file starts with its shape and its longest string, so the elements wait on disk until both
// are known. Strings wait with their length in front.
class PendingArray {
 public:
  PendingArray(const Path& path, const NamedTensor& first)
      : name_(first.name),
        dtype_(first.tensor.dtype()),
        shape_(first.tensor.rank() == 0 ? Shape{1} : first.tensor.shape()),
        item_bytes_(dtype_ == DType::kString ? 4 : bits_of(dtype_) / 8),
        elements_(std::make_unique<OutputFile>(path)) {
    shape_[0] = 0;
  }

  void append(const Tensor& tensor) {
    const Shape shape = tensor.rank() == 0 ? Shape{1} : tensor.shape();
    if (tensor.dtype() != dtype_ ||
        !std::equal(shape.begin() + 1, shape.end(), shape_.begin() + 1, shape_.end())) {
      fail("cannot write {}: the output {} changes from rows of {} to rows of {}", elements_->path().string(),
           quote(name_), to_string(shape_), to_string(shape));
    }
    shape_[0] += shape[0];
    if (dtype_ != DType::kString) {
      elements_->write({tensor.data<char>(), tensor.byte_size()});
      return;
    }
    std::string bytes;
    for (const std::string& text : tensor.values<std::string>()) {
      const std::string wide = to_utf32(text);
      const size_t length = wide.size();
      item_bytes_ = std::max(item_bytes_, length);
      bytes.append(reinterpret_cast<const char*>(&length), sizeof(length)).append(wide);
    }
    elements_->write(bytes);
  }

  ZipMember finish() {
    auto npy = std::make_unique<OutputFile>(elements_->path());
    npy->write(npy_preamble(dtype_, item_bytes_, shape_));
    if (dtype_ == DType::kString) {
      pad_strings(*npy);
    } else {
      const InputFile waiting(elements_->temporary_path());
      for (uint64_t at = 0; at < waiting.size(); at += kPiece) npy->write(waiting.read(at, kPiece));
    }
    elements_ = std::move(npy);
    return {name_ + ".npy", elements_->temporary_path()};
  }

 private:
  void pad_strings(OutputFile& npy) const {
    std::ifstream waiting(elements_->temporary_path(), std::ios::binary);
    std::string bytes;
    for (int64_t left = element_count(shape_); left > 0; --left) {
      size_t length = 0;
      waiting.read(reinterpret_cast<char*>(&length), sizeof(length));
      bytes.append(item_bytes_, '\0');
      waiting.read(&bytes[bytes.size() - item_bytes_], static_cast<std::streamsize>(length));
      if (!waiting) fail("cannot write {}: {}", npy.path().string(), system_message());
      if (bytes.size() >= kPiece || left == 1) npy.write(std::exchange(bytes, {}));
    }
  }

  std::string name_;
  DType dtype_;
  Shape shape_;
  size_t item_bytes_;
  std::unique_ptr<OutputFile> elements_;  // never committed
};

class NpzWriter final : public RowWriter {
 public:
  explicit NpzWriter(const Path& path) : file_(path) {}

  void write(std::span<const NamedTensor> outputs) override {
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (i == arrays_.size()) arrays_.emplace_back(file_.path(), outputs[i]);
      arrays_[i].append(outputs[i].tensor);
    }
  }

  void commit() override {
    std::vector<ZipMember> members;
    members.reserve(arrays_.size());
    for (PendingArray& array : arrays_) members.push_back(array.finish());
    write_zip(file_, members);
    file_.commit();
  }

 private:
  OutputFile file_;
  std::vector<PendingArray> arrays_;
};

}  // namespace

std::unique_ptr<RowWriter> create_npz(const Path& path) { return std::make_unique<NpzWriter>(path); }

}  // namespace kilter
