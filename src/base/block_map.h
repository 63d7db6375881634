#pragma once

#include <memory_resource>
#include <unordered_map>

namespace kilter {

// A hash map that only grows, with its entries side by side in a few blocks. Entries that are scattered
// over the heap miss the cache when they are many, and so does freeing them.
template <class Key, class Item>
struct BlockMap : private std::pmr::monotonic_buffer_resource, std::pmr::unordered_map<Key, Item> {
  BlockMap() : std::pmr::unordered_map<Key, Item>(static_cast<std::pmr::memory_resource*>(this)) {}
};

}  // namespace kilter
