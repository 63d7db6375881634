#include "explain/scratch.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <random>

#include "base/elements.h"
#include "base/memory.h"

namespace kilter::explain {
namespace {

constexpr uint64_t kMostBytes = uint64_t{8} << 30;
constexpr size_t kPage = 4096;

}  // namespace

ScratchFile::ScratchFile(std::string_view extension) {
  std::error_code error;
  const Path folder = std::filesystem::temp_directory_path(error);
  if (error) fail("there is no temporary folder ({}); set TMPDIR", error.message());
  std::random_device random;
  path_ =
      std::filesystem::absolute(folder) / fmt::format("kilter-{:08x}{:08x}{}", random(), random(), extension);
  // Before the file exists, so that no signal falls between the two.
  cleanup_ = CleanupEntry::for_file(path_.c_str());
  descriptor_ = Descriptor(open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (descriptor_.get() < 0) fail("cannot write in {}: {}; set TMPDIR", folder.string(), system_message());
}

ScratchFile::~ScratchFile() { unlink(path_.c_str()); }

void ScratchFile::append(std::string_view bytes) {
  const std::string folder = path_.parent_path().string();
  if (size_ + bytes.size() > kMostBytes)
    fail("it would take over {} GiB of temporary files", kMostBytes >> 30);
  std::error_code ignored;  // unknown space counts as plenty
  if (bytes.size() + size_ / 4 > std::filesystem::space(folder, ignored).available / 2) {
    fail("{} has too little free space; set TMPDIR", folder);
  }
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor_.get(), bytes.data(), bytes.size());
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) fail("cannot write in {}: {}; set TMPDIR", folder, system_message());
    bytes.remove_prefix(written);
    size_ += written;
  }
}

uint64_t WeightFile::place(const std::string& name, const Tensor& tensor, DType dtype) {
  if (const auto known = offsets_.find({name, dtype}); known != offsets_.end()) return known->second;
  if (!file_) file_.emplace(".data");
  file_->append(std::string(round_up(file_->size(), kPage) - file_->size(), '\0'));
  const uint64_t offset = file_->size();
  if (dtype == tensor.dtype()) {
    file_->append({tensor.data<char>(), tensor.byte_size()});
  } else {
    constexpr int64_t kStep = 1 << 20;
    const Tensor flat = tensor.reshaped({tensor.size()});
    for (int64_t first = 0; first < flat.size(); first += kStep) {
      const Tensor part = cast_to(flat.rows(first, std::min(first + kStep, flat.size())), dtype);
      file_->append({part.data<char>(), part.byte_size()});
    }
  }
  return offsets_[{name, dtype}] = offset;
}

}  // namespace kilter::explain
