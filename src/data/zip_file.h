#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "base/output_file.h"
#include "data/npy.h"

struct zip;

namespace kilter {

class ZipReader {
 public:
  struct Entry {
    std::string name;
    uint64_t size = 0;
  };

  explicit ZipReader(const Path& path);

  const std::vector<Entry>& entries() const { return entries_; }

  // Each read must start where the last one ended. The checksum is checked at the entry's end.
  ReadBytes open(size_t entry) const;

 private:
  std::shared_ptr<zip> archive_;
  std::vector<Entry> entries_;
};

struct ZipMember {
  std::string name;
  Path content;  // it is the `size` bytes from `offset` of this file
  uint64_t offset = 0;
  uint64_t size = 0;
};

// Stores the members, uncompressed, in `file`. It does not commit.
void write_zip(OutputFile& file, const std::vector<ZipMember>& members);

}  // namespace kilter
