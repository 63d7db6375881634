#include <utf8proc.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <set>

#include "base/elements.h"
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

// A zip entry's name ends at a NUL.
std::string entry_name(std::string_view name) {
  std::string entry;
  for (const char c : name) entry += c == '\0' ? "\\x00" : std::string(1, c);
  return entry + ".npy";
}

// A scratch file. All arrays share one, as a long sequence has more than a process may open.
class Spool {
 public:
  explicit Spool(const Path& beside) : file_(beside) {}

  const Path& path() const { return file_.temporary_path(); }
  uint64_t size() const { return size_; }

  void write(std::string_view bytes) {
    file_.write(bytes);
    size_ += bytes.size();
  }

 private:
  OutputFile file_;  // never committed
  uint64_t size_ = 0;
};

// An npy file starts with its shape and its longest string, so the elements wait on disk until both
// are known. Strings wait with their length in front.
class PendingArray {
 public:
  explicit PendingArray(const NamedTensor& first)
      : name_(first.name),
        dtype_(numpy_type_for(first.tensor.dtype())),
        is_scalar_(first.tensor.rank() == 0),
        shape_(is_scalar_ ? Shape{1} : first.tensor.shape()),
        item_bytes_(dtype_ == DType::kString ? 4 : bits_of(dtype_) / 8) {
    shape_[0] = 0;
  }

  void append(const Tensor& rows, Spool& waiting) {
    const Tensor tensor = cast_to(rows, numpy_type_for(rows.dtype()));
    const Shape shape = tensor.rank() == 0 ? Shape{1} : tensor.shape();
    if (tensor.dtype() != dtype_ ||
        !std::equal(shape.begin() + 1, shape.end(), shape_.begin() + 1, shape_.end())) {
      fail("the output {} changes from rows of {} to rows of {}", quote(name_), to_string(shape_),
           to_string(shape));
    }
    shape_[0] += shape[0];
    const uint64_t begin = waiting.size();
    if (dtype_ == DType::kString) {
      waiting.write(with_lengths(tensor));
    } else {
      waiting.write({tensor.data<char>(), tensor.byte_size()});
    }
    parts_.emplace_back(begin, waiting.size());
  }

  ZipMember finish(const InputFile& waiting, Spool& npy) const {
    const uint64_t start = npy.size();
    npy.write(npy_preamble(dtype_, item_bytes_, is_scalar_ && shape_[0] == 1 ? Shape{} : shape_));
    for (const auto& [begin, end] : parts_) {
      if (dtype_ == DType::kString) {
        pad_strings(waiting.read(begin, end - begin), npy);
        continue;
      }
      for (uint64_t at = begin; at < end; at += kPiece)
        npy.write(waiting.read(at, std::min(kPiece, end - at)));
    }
    return {entry_name(name_), npy.path(), start, npy.size() - start};
  }

 private:
  std::string with_lengths(const Tensor& strings) {
    std::string bytes;
    for (const std::string& text : strings.values<std::string>()) {
      const std::string wide = to_utf32(text);
      const size_t length = wide.size();
      item_bytes_ = std::max(item_bytes_, length);
      bytes.append(reinterpret_cast<const char*>(&length), sizeof(length)).append(wide);
    }
    return bytes;
  }

  void pad_strings(std::string_view stored, Spool& npy) const {
    std::string bytes;
    while (stored.size() >= sizeof(size_t)) {
      size_t length = 0;
      std::memcpy(&length, stored.data(), sizeof(length));
      bytes.append(stored.substr(sizeof(length), length)).append(item_bytes_ - length, '\0');
      stored = stored.substr(sizeof(length) + length);
      if (bytes.size() >= kPiece || stored.empty()) npy.write(std::exchange(bytes, {}));
    }
  }

  std::string name_;
  DType dtype_;
  bool is_scalar_;  // several become a vector
  Shape shape_;
  size_t item_bytes_;
  std::vector<std::pair<uint64_t, uint64_t>> parts_;  // where each begins and ends in the spool
};

class NpzWriter final : public RowWriter {
 public:
  explicit NpzWriter(const Path& path) : file_(path), waiting_(path) {}

  void write(std::span<const NamedTensor> outputs) override {
    std::set<std::string_view> names;
    const auto context = [&] { return "cannot write " + file_.path().string(); };
    for (const NamedTensor& output : outputs) {
      if (!names.insert(output.name).second)
        fail("{}: two arrays would be named {}", context(), quote(output.name));
      const auto [position, is_new] = positions_.try_emplace(output.name, arrays_.size());
      if (is_new) arrays_.emplace_back(output);
      arrays_[position->second].append(output.tensor, waiting_);
    }
  }

  void commit() override {
    const InputFile waiting(waiting_.path());
    Spool npy(file_.path());
    std::vector<ZipMember> members;
    members.reserve(arrays_.size());
    for (const PendingArray& array : arrays_) members.push_back(array.finish(waiting, npy));
    write_zip(file_, members);
    file_.commit();
  }

 private:
  OutputFile file_;
  Spool waiting_;
  std::vector<PendingArray> arrays_;
  std::map<std::string, size_t> positions_;
};

}  // namespace

std::unique_ptr<RowWriter> create_npz(const Path& path) { return std::make_unique<NpzWriter>(path); }

}  // namespace kilter
