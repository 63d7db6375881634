#include "runtimes/adapters/litert_api.h"

#include <fmt/ranges.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "base/text.h"

namespace kilter::litert {
namespace {

constexpr std::array<std::pair<DType, int>, 15> kElementCodes{{{DType::kFloat32, 1},
                                                               {DType::kInt32, 2},
                                                               {DType::kUint8, 3},
                                                               {DType::kInt64, 4},
                                                               {DType::kBool, 6},
                                                               {DType::kInt16, 7},
                                                               {DType::kComplex64, 8},
                                                               {DType::kInt8, 9},
                                                               {DType::kFloat16, 10},
                                                               {DType::kFloat64, 11},
                                                               {DType::kComplex128, 12},
                                                               {DType::kUint64, 13},
                                                               {DType::kUint32, 16},
                                                               {DType::kUint16, 17},
                                                               {DType::kBfloat16, 19}}};

// The library has no call for its release, so its wheel is asked.
std::string wheel_version(const Path& library) {
  constexpr std::string_view kPrefix = "ai_edge_litert-";
  std::error_code error;
  const Path package = std::filesystem::canonical(library, error).parent_path();
  if (package.filename() != "ai_edge_litert") return {};
  for (const auto& entry : std::filesystem::directory_iterator(package.parent_path(), error)) {
    const std::string name = entry.path().stem();
    if (name.starts_with(kPrefix) && entry.path().extension() == ".dist-info")
      return name.substr(kPrefix.size());
  }
  return {};
}

// Releases before 2.1.6 have the same names with other arguments, and only later ones number their ABI.
SharedLibrary known_library(const Path& path) {
  const SharedLibrary library(path, "LiteRT");
  library.symbol("LiteRtCreateEnvironment");
  if (!library.has("LiteRtCreateModelFromFd")) {
    fail("{} is older than LiteRT 2.1.6, and has another ABI; try `pip install -U ai-edge-litert`",
         path.string());
  }
  if (library.has("LiteRtGetRuntimeAbiVersion")) {
    int (*abi_version)(const char**) = library.symbol("LiteRtGetRuntimeAbiVersion");
    const char* version = "";
    if (abi_version(&version) != 0 || !std::string_view(version).starts_with("1.")) {
      fail("{} has version {} of LiteRT's ABI, and Kilter knows only 1", path.string(), quote(version));
    }
  }
  return library;
}

// The first few errors, without their places in LiteRT's source. Later ones only follow from them.
std::string errors_in(std::string_view log) {
  constexpr std::string_view kMark = "ERROR: ";
  std::vector<std::string_view> errors;
  for (std::string_view line : split(log, '\n')) {
    if (!line.starts_with(kMark)) continue;
    line.remove_prefix(kMark.size());
    const std::string_view first_word = line.substr(0, line.find(' '));
    if (first_word.find(".cc:") != std::string_view::npos ||
        first_word.find(".h:") != std::string_view::npos) {
      line.remove_prefix(first_word.size());
    }
    line = trim(line);
    if (line.ends_with('.')) line.remove_suffix(1);
    if (!line.empty() && errors.size() < 2 && std::ranges::count(errors, line) == 0) errors.push_back(line);
  }
  return printable(fmt::to_string(fmt::join(errors, "; ")));
}

}  // namespace

Layout Layout::of(const Shape& shape) {
  Layout layout;
  const auto fits = [](int64_t size) { return std::in_range<int32_t>(size); };
  if (shape.size() > layout.sizes.size() || !std::ranges::all_of(shape, fits)) {
    fail("LiteRT cannot hold a tensor of the shape {}", to_string(shape));
  }
  layout.rank = shape.size();
  std::ranges::copy(shape, layout.sizes.begin());
  return layout;
}

Shape Layout::shape() const { return {sizes.begin(), sizes.begin() + std::min<size_t>(rank, sizes.size())}; }

TensorType::TensorType(DType dtype, const Shape& shape) : layout(Layout::of(shape)) {
  const auto* found = std::ranges::find(kElementCodes, dtype, &std::pair<DType, int>::first);
  if (found == kElementCodes.end()) fail("LiteRT takes and gives no {}", name_of(dtype));
  element = found->second;
}

Api::Api(const Path& path) : library(known_library(path)), version(wheel_version(path)) {}

void attempt(std::string_view action, const std::function<int()>& call) {
  static const Descriptor log(memfd_create("litert-log", MFD_CLOEXEC));
  static const Descriptor original(dup(STDERR_FILENO));
  lseek(log.get(), 0, SEEK_SET);
  dup2(log.get(), STDERR_FILENO);
  const int status = call();
  dup2(original.get(), STDERR_FILENO);
  if (status == 0) return;

  std::string text(std::clamp<off_t>(lseek(log.get(), 0, SEEK_CUR), 0, 1 << 20), '\0');
  text.resize(std::max<ssize_t>(pread(log.get(), text.data(), text.size(), 0), 0));
  const std::string errors = errors_in(text);
  fail("LiteRT cannot {}: {}", action, errors.empty() ? fmt::format("status {}", status) : errors);
}

}  // namespace kilter::litert
