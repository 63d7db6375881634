#pragma once

#include <string_view>

#include "base/cleanup.h"
#include "base/file.h"

namespace kilter {

// Writes under a temporary name and renames on commit(), so that a failure never costs the file
// that was there. Without commit() nothing is left, also after Ctrl-C.
class OutputFile {
 public:
  // Makes missing folders.
  explicit OutputFile(Path path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  const Path& path() const { return path_; }

  // Where the bytes are until commit(); a library or another process may write there too.
  const Path& temporary_path() const { return temporary_; }

  void write(std::string_view bytes);
  void commit();

 private:
  [[noreturn]] void fail_to_write() const;

  Path path_;
  Path destination_;  // `path_` with links followed
  Path temporary_;
  Descriptor descriptor_;
  CleanupEntry cleanup_;
  bool committed_ = false;
};

void write_file(const Path& path, std::string_view bytes);

}  // namespace kilter
