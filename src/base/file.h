#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

namespace kilter {

using Path = std::filesystem::path;

// Closes a file descriptor.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  int get() const { return number_; }
  int release() { return std::exchange(number_, -1); }

 private:
  int number_ = -1;
};

// A regular file, open for reading. Errors name it.
class InputFile {
 public:
  explicit InputFile(Path path);

  const Path& path() const { return path_; }
  uint64_t size() const { return size_; }

  // The whole file, read-only, for as long as the pointer lives. Pages are read when first used.
  std::shared_ptr<void> map() const;

  // Shorter than `count` only at the end of the file.
  std::string read(uint64_t offset, size_t count) const;

 private:
  Path path_;
  Descriptor descriptor_;
  uint64_t size_ = 0;
};

std::string read_file(const Path& path);

// Whether a file that starts so is the stand-in that Git keeps for a large file.
inline bool is_lfs_pointer(std::string_view start) { return start.starts_with("version https://git-lfs"); }

// In lower case, with its dot.
std::string extension_of(const Path& path);

}  // namespace kilter
