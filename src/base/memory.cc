#include "base/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "base/fail.h"

namespace kilter {

void require_memory(size_t bytes) {
  static const size_t installed = static_cast<size_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  if (bytes <= installed) return;
  fail("out of memory: {} MiB are needed, and this machine has {} MiB", bytes >> 20, installed >> 20);
}

void* allocate_aligned(size_t bytes) {
  require_memory(bytes);
  constexpr size_t kHugePage = size_t{2} << 20;
  const size_t alignment = bytes >= kHugePage / 4 ? kHugePage : kCacheLine;
  const size_t size = round_up(std::max<size_t>(bytes, 1), alignment);
  void* block = size < bytes ? nullptr : std::aligned_alloc(alignment, size);
  if (block == nullptr) fail("out of memory: cannot allocate {} bytes", bytes);
  // Only a hint: scattered reads of a large table would otherwise miss the TLB.
  if (alignment == kHugePage) madvise(block, size, MADV_HUGEPAGE);
  return block;
}

}  // namespace kilter
