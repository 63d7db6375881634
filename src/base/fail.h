#pragma once

#include <fmt/format.h>

#include <utility>

#include "kilter/error.h"

namespace kilter {

[[noreturn]] void throw_error(fmt::string_view format, fmt::format_args args);

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw_error(format.str, fmt::make_format_args(args...));
}

// Runs `work`, and puts `place()` in front of the message of an Error that it throws.
template <class Place, class Work>
decltype(auto) with_context(const Place& place, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    fail("{}: {}", place(), error.what());
  }
}

// The system's wording of errno.
std::string system_message();

}  // namespace kilter
