#pragma once

#include <sys/types.h>

#include <utility>

namespace kilter {

// While it lives, a fatal signal such as Ctrl-C removes a file or ends a child process.
class CleanupEntry {
 public:
  CleanupEntry() = default;
  CleanupEntry(CleanupEntry&& other) noexcept : slot_(std::exchange(other.slot_, -1)) {}
  CleanupEntry& operator=(CleanupEntry&& other) noexcept {
    std::swap(slot_, other.slot_);
    return *this;
  }
  ~CleanupEntry();

  // `path` must outlive the entry.
  static CleanupEntry for_file(const char* path);
  static CleanupEntry for_child(pid_t child);

 private:
  static CleanupEntry claim(const char* path, pid_t child);

  int slot_ = -1;
};

// For a program's main(): a library must leave its host's signals alone.
void clean_up_on_signals();

}  // namespace kilter
