#include "runtimes/pickle.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string_view>

#include "base/fail.h"
#include "base/text.h"
#include "ipc/worker.h"

namespace kilter {
namespace {

using namespace std::string_view_literals;

// gzip, bzip2, xz, lzma, LZ4, and zlib at each of its levels.
constexpr std::array kCompressed{"\x1f\x8b\x08"sv,     "BZh"sv,      "\xfd\x37zXZ"sv, "\x5d\0\0"sv,
                                 "\x04\x22\x4d\x18"sv, "\x78\x01"sv, "\x78\x5e"sv,    "\x78\x9c"sv,
                                 "\x78\xda"sv};
// The text protocols have no mark, but start an object, or a tuple of them, in these ways.
constexpr std::array kTextStarts{"ccopy_reg\n"sv, "ccopyreg\n"sv};
// Compression says nothing of what is inside, so a name that does is believed.
constexpr std::array kOtherEndings{".onnx"sv,   ".txt"sv, ".json"sv, ".ubj"sv,
                                   ".tflite"sv, ".csv"sv, ".tsv"sv,  ".tar"sv};

bool is_program(const Path& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored) && access(path.c_str(), X_OK) == 0;
}

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

// A relative folder would run a program from wherever the user is.
Path in_prefix(const Path& prefix) {
  for (const char* name : {"bin/python3", "bin/python"}) {
    if (prefix.is_absolute() && is_program(prefix / name)) return prefix / name;
  }
  return {};
}

Path on_search_path(const Path& name) {
  for (const std::string_view folder : split(variable("PATH"), ':')) {
    if (folder.starts_with('/') && is_program(folder / name)) return folder / name;
  }
  return {};
}

}  // namespace

bool is_pickle_file(const Path& path) {
  const std::string start = InputFile(path).read(0, 16);
  const auto begins = [&](std::string_view mark) { return start.starts_with(mark); };
  if (start.size() >= 2 && start[0] == '\x80' && start[1] >= 2 && start[1] <= 5) return true;
  if (std::ranges::any_of(kTextStarts, begins)) return true;
  return std::ranges::any_of(kCompressed, begins) &&
         std::ranges::count(kOtherEndings, extension_of(path.stem())) == 0;
}

// Links are not followed: a virtual environment's interpreter is a link to one that lacks its packages.
Path find_python(const Path& named) {
  if (!named.empty()) {
    const Path whole = std::filesystem::absolute(named);
    Path found = named.has_parent_path() ? Path() : on_search_path(named);
    if (found.empty()) found = is_program(whole) ? whole : in_prefix(whole);
    if (found.empty()) {
      fail("{} is neither a program nor an environment with bin/python; see --python", quote(named.string()));
    }
    return found;
  }
  for (const Path& prefix : {Path(variable("VIRTUAL_ENV")), Path(variable("CONDA_PREFIX")),
                             ipc::worker_path("../..").lexically_normal()}) {
    if (Path found = in_prefix(prefix); !found.empty()) return found;
  }
  return on_search_path("python3");
}

}  // namespace kilter
