#include "runtimes/library_search.h"

#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

#include "base/text.h"
#include "ipc/worker.h"
#include "runtimes/pickle.h"

namespace kilter {
namespace {

using Paths = std::vector<Path>;

// Entries of `folder` that match a shell pattern, the highest version first.
Paths matches(const Path& folder, std::string_view pattern) {
  Paths found;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    std::error_code ignored;
    if (fnmatch(std::string(pattern).c_str(), entry->path().filename().c_str(), 0) == 0 &&
        entry->exists(ignored)) {
      found.push_back(entry->path());
    }
  }
  std::ranges::sort(found, [](const Path& a, const Path& b) { return strverscmp(a.c_str(), b.c_str()) > 0; });
  return found;
}

Path first_match(const Paths& folders, const Path& below, std::string_view pattern) {
  for (const Path& folder : folders) {
    if (const Paths found = matches(folder / below, pattern); !found.empty()) return found.front();
  }
  return {};
}

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

// A relative one would load a library from whatever folder the user is in.
Paths absolute_ones(const std::vector<std::string_view>& names) {
  Paths paths;
  for (const std::string_view name : names) {
    if (name.starts_with('/')) paths.emplace_back(name);
  }
  return paths;
}

Paths active_prefixes() {
  const Path own = ipc::worker_path("../..").lexically_normal();
  return absolute_ones({variable("VIRTUAL_ENV"), own.native(), variable("CONDA_PREFIX")});
}

Paths site_folders(const Paths& prefixes) {
  Paths folders;
  for (const Path& prefix : prefixes) {
    for (const char* lib : {"lib", "lib64"}) {
      for (const Path& python : matches(prefix / lib, "python3*"))
        folders.push_back(python / "site-packages");
    }
  }
  return folders;
}

// Asked of the interpreter, since what is on PATH may be a launcher for one that lives elsewhere.
Paths python_import_path() {
  // NOLINTNEXTLINE(bugprone-command-processor): the command is fixed text
  FILE* python = popen("python3 -c 'import sys; print(*sys.path, sep=chr(10))' </dev/null 2>/dev/null", "re");
  if (python == nullptr) return {};
  std::string text;
  std::array<char, 4096> buffer;
  while (const size_t got = std::fread(buffer.data(), 1, buffer.size(), python))
    text.append(buffer.data(), got);
  pclose(python);
  return absolute_ones(split(text, '\n'));
}

Paths system_folders() {
  Paths folders = absolute_ones(split(variable("LD_LIBRARY_PATH"), ':'));
  folders.insert(folders.end(), {"/usr/local/lib", "/usr/local/lib64"});
  for (const Path& multiarch : matches("/usr/lib", "*-linux-gnu")) folders.push_back(multiarch);
  folders.insert(folders.end(), {"/usr/lib64", "/usr/lib"});
  return folders;
}

}  // namespace

Path find_library(const Runtime& runtime) {
  if (runtime.name == "python") return find_python();
  const auto in_wheel = [&](const Paths& sites) {
    return first_match(sites, runtime.wheel_folder, runtime.library);
  };
  const Paths prefixes = active_prefixes();
  Path found = in_wheel(site_folders(prefixes));
  if (found.empty()) {
    static const Paths import_path = python_import_path();
    found = in_wheel(import_path);
  }
  if (found.empty()) found = in_wheel(site_folders({Path("/") / variable("HOME") / ".local"}));
  if (found.empty()) found = first_match(prefixes, "lib", runtime.library);
  if (found.empty()) found = first_match(system_folders(), "", runtime.library);
  return found;
}

}  // namespace kilter
