#include "base/fail.h"

#include <cerrno>
#include <system_error>

namespace kilter {

void throw_error(fmt::string_view format, fmt::format_args args) { throw Error(fmt::vformat(format, args)); }

std::string system_message() { return std::generic_category().message(errno); }

}  // namespace kilter
