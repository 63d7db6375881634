#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/cleanup.h"
#include "base/file.h"
#include "kilter/tensor.h"

namespace kilter::explain {

// A private file in the temporary folder. It goes with this object, or on Ctrl-C.
class ScratchFile {
 public:
  explicit ScratchFile(std::string_view extension);
  ScratchFile(const ScratchFile&) = delete;
  ScratchFile& operator=(const ScratchFile&) = delete;
  ~ScratchFile();

  const Path& path() const { return path_; }
  uint64_t size() const { return size_; }

  // Throws if the file would grow beyond its limit, or take most of the free space.
  void append(std::string_view bytes);

 private:
  Path path_;
  Descriptor descriptor_;
  CleanupEntry cleanup_;
  uint64_t size_ = 0;
};

// The external data of all the temporary models cut from one graph, so that each weight is written once.
// Runtimes refuse links to the user's own data files, as those lie outside a temporary model's folder.
class WeightFile {
 public:
  std::string location() const { return file_->path().filename().string(); }

  // Writes the tensor as `dtype` if it is new, and gives its offset.
  uint64_t place(const std::string& name, const Tensor& tensor, DType dtype);

 private:
  std::optional<ScratchFile> file_;
  std::map<std::pair<std::string, DType>, uint64_t> offsets_;
};

}  // namespace kilter::explain
