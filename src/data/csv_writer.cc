#include "base/elements.h"
#include "base/output_file.h"
#include "base/text.h"
#include "data/backends.h"

namespace kilter {
namespace {

// A spreadsheet would run such text. A leading apostrophe keeps it text.
bool reads_as_formula(std::string_view text) {
  const std::string_view start = trim(text).substr(0, 1);
  return start.find_first_of("=+-@") == 0 && !parse_double(text);
}

void append_text(std::string_view text, std::string& line) {
  const bool quoted = text.empty() || text.find_first_of(",;\t\"\r\n") != std::string_view::npos;
  if (quoted) line += '"';
  if (reads_as_formula(text)) line += '\'';
  for (const char c : text) line.append(c == '"' ? 2 : 1, c);
  if (quoted) line += '"';
}

class CsvWriter final : public RowWriter {
 public:
  CsvWriter(const Path& path, char delimiter) : file_(path), delimiter_(delimiter) {}

  void write(std::span<const NamedTensor> outputs) override {
    const auto columns =
        with_context([&] { return file_.path().string(); }, [&] { return table_columns(outputs); });
    if (columns.empty()) return;
    std::string text;
    if (!std::exchange(has_header_, true)) {
      for (const NamedTensor& column : columns) {
        append_text(column.name, text);
        text += delimiter_;
      }
      text.back() = '\n';
    }
    for (int64_t row = 0; row < columns[0].tensor.size(); ++row) {
      for (const NamedTensor& column : columns) {
        if (column.tensor.dtype() == DType::kString) {
          append_text(column.tensor.data<std::string>()[row], text);
        } else {
          // The sign of a NaN means nothing, and would start a formula.
          const std::string number = element_text(column.tensor, row);
          text += number == "-nan" ? "nan" : number;
        }
        text += delimiter_;
      }
      text.back() = '\n';
    }
    file_.write(text);
  }

  void commit() override { file_.commit(); }

 private:
  OutputFile file_;
  char delimiter_;
  bool has_header_ = false;
};

}  // namespace

std::unique_ptr<RowWriter> create_csv(const Path& path, char delimiter) {
  return std::make_unique<CsvWriter>(path, delimiter);
}

}  // namespace kilter
