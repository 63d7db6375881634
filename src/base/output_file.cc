#include "base/output_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <random>

#include "base/fail.h"

namespace kilter {

namespace fs = std::filesystem;

OutputFile::OutputFile(Path path) : path_(std::move(path)) {
  std::error_code error;
  destination_ = fs::weakly_canonical(fs::absolute(path_, error), error);
  if (error) fail("cannot write {}: {}", path_.string(), error.message());
  struct stat existing{};
  const bool exists = stat(destination_.c_str(), &existing) == 0;
  if (!destination_.has_filename() || (exists && S_ISDIR(existing.st_mode))) {
    fail("cannot write {}: it is a folder", path_.string());
  }
  // Renaming would replace the device itself.
  if (exists && !S_ISREG(existing.st_mode)) fail("cannot write {}: it is not a regular file", path_.string());
  fs::create_directories(destination_.parent_path(), error);
  if (error) fail("cannot write {}: {}", path_.string(), error.message());

  temporary_ = destination_.parent_path() / fmt::format(".kilter-{:08x}.tmp", std::random_device{}());
  descriptor_ = Descriptor(open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (descriptor_.get() < 0) fail_to_write();
  cleanup_ = CleanupEntry::for_file(temporary_.c_str());
  if (exists) fchmod(descriptor_.get(), (existing.st_mode & 0777) | S_IRUSR | S_IWUSR);
}

OutputFile::~OutputFile() {
  if (!committed_) unlink(temporary_.c_str());
}

void OutputFile::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_.get(), bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail_to_write();
    if (written > 0) bytes.remove_prefix(static_cast<size_t>(written));
  }
}

void OutputFile::commit() {
  // Some file systems report a full disk only when the data is flushed.
  if (fsync(descriptor_.get()) != 0 || rename(temporary_.c_str(), destination_.c_str()) != 0) fail_to_write();
  committed_ = true;
}

void OutputFile::fail_to_write() const { fail("cannot write {}: {}", path_.string(), system_message()); }

void write_file(const Path& path, std::string_view bytes) {
  OutputFile file(path);
  file.write(bytes);
  file.commit();
}

}  // namespace kilter
