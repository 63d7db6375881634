#include <gmock/gmock.h>

#include <numeric>

#include "base/elements.h"
#include "base/output_file.h"
#include "data/npy.h"
#include "data/row_source.h"
#include "data/row_writer.h"

namespace kilter {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

class Files : public testing::Test {
 protected:
  void SetUp() override {
    std::string pattern = testing::TempDir() + "kilter-XXXXXX";
    ASSERT_NE(mkdtemp(pattern.data()), nullptr);
    folder_ = pattern;
  }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  std::unique_ptr<RowSource> open_npy(const std::string& dict, const std::string& elements, Dims dims) const {
    write_file(folder_ / "x",
               std::string(kNpyMagic) + "\1\0"s + static_cast<char>(dict.size()) + '\0' + dict + elements);
    const std::vector<Port> inputs{{.name = "x", .dtype = DType::kFloat32, .dims = std::move(dims)}};
    return RowSource::open(folder_ / "x", inputs, {});
  }

  Path folder_;
};

std::vector<double> next_values(RowSource& source, int64_t rows, size_t input = 0) {
  return to_vector<double>(source.next(rows).value_or(std::vector<Value>{}).at(input).tensor);
}

TEST_F(Files, ReadsFortranOrderInPieces) {
  std::string elements(12, '\0');
  std::iota(elements.begin(), elements.end(), 0);
  const auto source =
      open_npy("{'descr': '|u1', 'fortran_order': True, 'shape': (2, 2, 3)}", elements, {Dim(), 2, 3});
  EXPECT_THAT(next_values(*source, 1), ElementsAre(0, 4, 8, 2, 6, 10));
  EXPECT_EQ(source->progress(), 0.5);
  EXPECT_THAT(next_values(*source, 5), ElementsAre(1, 5, 9, 3, 7, 11));
  EXPECT_FALSE(source->next(1));
}

TEST_F(Files, ReadsBigEndianHalvesAsARowOrAColumn) {
  const std::string dict = "{'descr': '>f2', 'fortran_order': False, 'shape': (2,)}";
  EXPECT_THAT(next_values(*open_npy(dict, "\x3e\x00\xc0\x00"s, {Dim(), 2}), 1), ElementsAre(1.5, -2));
  EXPECT_THAT(next_values(*open_npy(dict, "\x3e\x00\xc0\x00"s, {Dim(), 1}), 1), ElementsAre(1.5));
}

TEST_F(Files, NamesWhatIsWrongWithAnArray) {
  const auto expect_error = [&](const std::string& type, const std::string& shape,
                                const std::string& message) {
    const std::string dict = "{'descr': " + type + ", 'fortran_order': False, 'shape': " + shape + "}";
    EXPECT_THAT([&] { open_npy(dict, "123456", {Dim(), 2}); }, ThrowsMessage<Error>(HasSubstr(message)));
  };
  expect_error("'<f8'", "(1, 2)", "cut short");
  expect_error("'|O'", "(1, 2)", "Python objects");
  expect_error("[('a', '<f8')]", "(1,)", "structured");
  expect_error("'<c8'", "(0, 2)", "the array is complex64");
  expect_error("'|i1'", "(2, 3)", "takes the shape [?, 2], but the array has [2, 3]");
  expect_error("'|i1'", "(-1, 2)", "negative");
  expect_error("'<f8'", "(4611686018427387904, 2)", "more than");
}

TEST_F(Files, AnNpzReadsBackByName) {
  const auto writer = RowWriter::create(folder_ / "out.npz");
  for (const std::string label : {"a", "\u00e9t\u00e9"}) {
    writer->write(std::vector<NamedTensor>{{"label", Tensor::of<std::string>({label})},
                                           {"score", Tensor::of<float>({1, 2}, {0.5, 2})}});
  }
  writer->commit();
  const std::vector<Port> inputs{{.name = "score", .dtype = DType::kFloat32},
                                 {.name = "label", .dtype = DType::kString}};
  const auto rows = RowSource::open(folder_ / "out.npz", inputs, {})->next(9).value_or(std::vector<Value>{});
  EXPECT_THAT(rows.at(0).tensor.values<float>(), ElementsAre(0.5, 2, 0.5, 2));
  EXPECT_THAT(rows.at(1).tensor.values<std::string>(), ElementsAre("a", "\u00e9t\u00e9"));
}

TEST_F(Files, CsvKeepsTextAsTextAndNumbersExact) {
  const auto writer = RowWriter::create(folder_ / "out.csv");
  writer->write(std::vector<NamedTensor>{{"=label", Tensor::of<std::string>({"@SUM(A1)", "-1", "a,\"b\""})},
                                         {"p", Tensor::of<double>({3, 2}, {0.1, 0.1 + 0.2, -1, 1e-30, 2, 3}),
                                          Tensor::of<std::string>({"no", "yes"})}});
  writer->commit();
  EXPECT_EQ(read_file(folder_ / "out.csv"),
            "'=label,p_no,p_yes\n'@SUM(A1),0.1,0.30000000000000004\n-1,-1,1e-30\n\"a,\"\"b\"\"\",2,3\n");
}

TEST_F(Files, AWriterLeavesNothingWithoutCommit) {
  for (const char* name : {"out.npz", "out.csv"}) {
    RowWriter::create(folder_ / name)->write(std::vector<NamedTensor>{{"x", Tensor::of<float>({1})}});
  }
  EXPECT_TRUE(std::filesystem::is_empty(folder_));
}

}  // namespace
}  // namespace kilter
