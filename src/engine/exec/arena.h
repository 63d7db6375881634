#pragma once

#include <cstddef>
#include <map>

namespace kilter::engine {

// Gives blocks their offsets in one buffer, reusing those that were released.
class ArenaLayout {
 public:
  size_t reserve(size_t bytes);
  void release(size_t offset, size_t bytes);

  size_t size() const { return size_; }

 private:
  std::map<size_t, size_t> gaps_;  // offset to length
  size_t size_ = 0;
};

}  // namespace kilter::engine
