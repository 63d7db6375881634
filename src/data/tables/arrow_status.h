#pragma once

#include <arrow/result.h>

#include "base/fail.h"

namespace kilter {

inline void require(const arrow::Status& status) {
  if (!status.ok()) fail("{}", status.message());
}

template <class T>
T require(arrow::Result<T> result) {
  require(result.status());
  return std::move(result).ValueUnsafe();
}

}  // namespace kilter
