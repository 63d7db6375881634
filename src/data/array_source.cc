#include <algorithm>

#include "base/fail.h"
#include "base/text.h"
#include "data/backends.h"
#include "data/npy.h"
#include "data/zip_file.h"

namespace kilter {
namespace {

struct Array {
  std::string place;  // for messages
  ReadBytes read;
  NpyHeader header;
};

bool rows_fit(const Shape& shape, const Dims& dims) {
  const auto fits = [](int64_t size, const Dim& dim) { return !dim.known() || dim.size == size; };
  return shape.size() == dims.size() && std::equal(shape.begin() + 1, shape.end(), dims.begin() + 1, fits);
}

// An array that is one axis short is a column, or else a single row.
void fit_to_input(NpyHeader& header, const Port& input) {
  if ((header.dtype == DType::kString) != (input.dtype == DType::kString) || header.shape.empty()) {
    fail("the input {} takes {}, but the array is {}{}", quote(input.name), type_of(input),
         name_of(header.dtype), to_string(header.shape));
  }
  if (!input.dims) return;
  const Dims& dims = *input.dims;
  Shape shape = header.shape;
  if (shape.size() + 1 == dims.size()) {
    shape.insert(dims.size() == 2 && dims[1].size == 1 ? shape.end() : shape.begin(), 1);
  }
  if (!rows_fit(shape, dims)) {
    const bool table = shape.size() == 2 && header.shape.size() == 2 && dims.size() == 2;
    fail("the input {} takes the shape {}, but the array has {}{}", quote(input.name), to_string(dims),
         to_string(header.shape), table ? "; give one column for each feature, in the model's order" : "");
  }
  header.shape = shape;
}

Array load_array(std::string place, ReadBytes read, uint64_t size, const Port& input) {
  Array array{std::move(place), std::move(read), {}};
  with_context([&] { return array.place; },
               [&] {
                 array.header = read_npy_header(array.read, size);
                 fit_to_input(array.header, input);
               });
  return array;
}

// Rows in Fortran order are spread over the whole entry, and a zip entry cannot be read out of order.
ReadBytes unpacked(const ReadBytes& read, uint64_t size) {
  constexpr size_t kPiece = 1 << 20;
  std::error_code error;
  const Path folder = std::filesystem::temp_directory_path(error);
  if (error) fail("cannot unpack it, as there is no temporary folder; set TMPDIR");
  OutputFile scratch(folder / "kilter-array.npy");
  for (uint64_t at = 0; at < size; at += kPiece) scratch.write(read(at, kPiece));
  const auto file = std::make_shared<InputFile>(scratch.temporary_path());  // outlives its name
  return [file](uint64_t offset, size_t count) { return file->read(offset, count); };
}

class ArraySource final : public RowSource {
 public:
  ArraySource(std::vector<Array> arrays, std::vector<std::string> notes)
      : arrays_(std::move(arrays)), notes_(std::move(notes)), rows_(arrays_.at(0).header.shape[0]) {
    for (const Array& array : arrays_) {
      if (array.header.shape[0] == rows_) continue;
      fail("{} has {}, but {} has {}", array.place, count_of(array.header.shape[0], "row"), arrays_[0].place,
           grouped(rows_));
    }
  }

  std::optional<std::vector<Tensor>> next(int64_t max_rows) override {
    if (done_ == rows_) return std::nullopt;
    const int64_t end = done_ + std::clamp<int64_t>(max_rows, 1, rows_ - done_);
    std::vector<Tensor> tensors;
    tensors.reserve(arrays_.size());
    for (const Array& array : arrays_) {
      tensors.push_back(with_context([&] { return array.place; },
                                     [&] { return read_npy_rows(array.header, array.read, done_, end); }));
    }
    done_ = end;
    return tensors;
  }

  double progress() const override {
    return rows_ == 0 ? 1 : static_cast<double>(done_) / static_cast<double>(rows_);
  }
  std::vector<std::string> notes() const override { return notes_; }

 private:
  std::vector<Array> arrays_;
  std::vector<std::string> notes_;
  int64_t rows_;
  int64_t done_ = 0;
};

}  // namespace

std::unique_ptr<RowSource> open_npy(const Path& path, std::span<const Port> inputs) {
  if (inputs.size() != 1) {
    fail("{}: the model has {}; give an npz file with an array named for each", path.string(),
         count_of(std::ssize(inputs), "input"));
  }
  const auto file = std::make_shared<InputFile>(path);
  const auto read = [file](uint64_t offset, size_t count) { return file->read(offset, count); };
  return std::make_unique<ArraySource>(std::vector{load_array(path.string(), read, file->size(), inputs[0])},
                                       std::vector<std::string>{});
}

std::unique_ptr<RowSource> open_npz(const Path& path, std::span<const Port> inputs) {
  const ZipReader archive = with_context([&] { return path.string(); }, [&] { return ZipReader(path); });
  std::vector<std::string> names;
  std::vector<size_t> entries;
  for (size_t entry = 0; entry < archive.entries().size(); ++entry) {
    const std::string& name = archive.entries()[entry].name;
    if (name == "xl/workbook.xml") fail("{}: the file is an Excel workbook; save it as CSV", path.string());
    if (!name.ends_with(".npy")) continue;
    names.push_back(name.substr(0, name.size() - 4));
    entries.push_back(entry);
  }
  if (names.empty()) fail("{}: the archive has no NumPy arrays; unpack it first", path.string());

  std::vector<Array> arrays;
  std::vector<std::string> notes;
  for (const Port& input : inputs) {
    size_t found = std::ranges::find(names, input.name) - names.begin();
    if (found == names.size()) {
      if (names.size() != 1 || inputs.size() != 1) {
        fail("{}: no array is named for the input {}; it has {}", path.string(), quote(input.name),
             quote_some(names));
      }
      found = 0;
      notes.push_back(fmt::format("{}: took its only array, {}, as the input {}", path.string(),
                                  quote(names[0]), quote(input.name)));
    }
    const std::string place = fmt::format("{}, array {}", path.string(), quote(names[found]));
    const uint64_t size = archive.entries()[entries[found]].size;
    const auto where = [&]() -> const std::string& { return place; };
    const auto open = [&] { return archive.open(entries[found]); };
    Array array = load_array(place, with_context(where, open), size, input);
    if (array.header.fortran_order) array.read = with_context(where, [&] { return unpacked(open(), size); });
    arrays.push_back(std::move(array));
  }
  return std::make_unique<ArraySource>(std::move(arrays), std::move(notes));
}

}  // namespace kilter
