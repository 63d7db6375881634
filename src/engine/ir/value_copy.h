#pragma once

#include "kilter/value.h"

namespace kilter::engine {

// As assignment. A sequence that grows in a loop is copied onto its last self, and then only its new
// items allocate.
inline void copy_value(const Value& from, Value& to) {
  if (from.items.size() > to.items.capacity()) to.items.reserve(2 * from.items.size());
  to = from;
}

}  // namespace kilter::engine
