#pragma once

#include <arrow/result.h>

#include "base/fail.h"

namespace kilter {

inline void require(const arrow::Status& status) {
  if (status.ok()) return;
  // The detail holds the system's reason, such as a full disk.
  fail("{}{}", status.message(), status.detail() ? ": " + status.detail()->ToString() : "");
}

template <class T>
T require(arrow::Result<T> result) {
  require(result.status());
  return std::move(result).ValueUnsafe();
}

}  // namespace kilter
