#include "data/format.h"

#include <algorithm>
#include <array>

#include "base/encoding.h"
#include "base/fail.h"
#include "data/npy.h"

namespace kilter {
namespace {

struct Foreign {
  std::string_view magic;
  std::string_view what;
};

constexpr std::array kForeignFormats{
    Foreign{"\x1f\x8b", "compressed with gzip; unpack it first"},
    Foreign{"\x28\xb5\x2f\xfd", "compressed with Zstandard; unpack it first"},
    Foreign{"\xfd\x37zXZ", "compressed with xz; unpack it first"},
    Foreign{"BZh91AY", "compressed with bzip2; unpack it first"},
    Foreign{"\xd0\xcf\x11\xe0", "an Excel workbook; save it as CSV"},
    Foreign{"ARROW1", "an Arrow or Feather file; save it as Parquet"},
    Foreign{"\x80\x04\x95", "a pickle; save the rows as Parquet"},
    Foreign{"\x80\x05\x95", "a pickle; save the rows as Parquet"},
    Foreign{"version https://git-lfs", "a Git LFS pointer; run `git lfs pull`"},
};

bool is_binary(std::string_view head) {
  std::string text;
  TextDecoder().decode(head, true, text);
  const auto controls = std::ranges::count_if(text, [](char c) { return c >= 0 && c < '\t'; });
  return controls > std::ssize(text) / 100;
}

}  // namespace

DataFormat detect_format(const Path& path) {
  if (std::error_code ignored; std::filesystem::is_directory(path, ignored)) return DataFormat::kFolder;
  const std::string head = InputFile(path).read(0, 4096);
  if (head.empty()) fail("{}: the file is empty", path.string());
  if (head.starts_with(kNpyMagic)) return DataFormat::kNpy;
  if (head.starts_with("PK\3\4") || head.starts_with("PK\5\6")) return DataFormat::kNpz;
  // A header may start with a column named PAR1.
  if (head.starts_with("PAR1") && (head.size() == 4 || head[4] == '\x15' || is_binary(head))) {
    return DataFormat::kParquet;
  }
  for (const Foreign& format : kForeignFormats) {
    if (head.starts_with(format.magic)) fail("{}: the file is {}", path.string(), format.what);
  }
  if (is_binary(head)) fail("{}: expected Parquet, CSV, npy or npz, found other binary data", path.string());
  return DataFormat::kCsv;
}

}  // namespace kilter
