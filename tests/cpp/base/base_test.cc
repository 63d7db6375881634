#include <gmock/gmock.h>

#include <atomic>

#include "base/elements.h"
#include "base/encoding.h"
#include "base/floats.h"
#include "base/output_file.h"
#include "base/text.h"
#include "base/thread_pool.h"

namespace kilter {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;

TEST(Tensor, CountsBytesOfEmptyAndSubByteShapes) {
  EXPECT_EQ(byte_count(DType::kInt4, {3}), 2);
  EXPECT_EQ(byte_count(DType::kFloat64, {0, 5}), 0);
  EXPECT_THROW(element_count({INT64_MAX, 2}), Error);
  EXPECT_THROW(element_count({0, INT64_MAX, 2}), Error);
  EXPECT_THROW(element_count({-1}), Error);
}

TEST(Tensor, SlicesAndStacksRows) {
  const Tensor grid = Tensor::of<int32_t>({3, 2}, {1, 2, 3, 4, 5, 6});
  EXPECT_THAT(to_vector<int32_t>(stack_rows({grid.rows(2, 3), grid.rows(0, 1)})), ElementsAre(5, 6, 1, 2));
  EXPECT_THROW(grid.rows(2, 4), Error);
}

TEST(Elements, FloatsSaturateAsIntegers) {
  EXPECT_THAT(to_vector<int8_t>(Tensor::of<double>({1e9, -1e9, kNan, -3.9})), ElementsAre(127, -128, 0, -3));
}

TEST(Floats, RoundDownNeverRises) {
  EXPECT_EQ(round_down<float>(0.1), 0x1.999998p-4F);
  EXPECT_EQ(round_down<float>(0.5), 0.5F);
  EXPECT_EQ(round_down<float>(1e300), std::numeric_limits<float>::max());
  EXPECT_EQ(round_down<float>(-1e300), -kInfinity);
}

TEST(Text, ReadsNumbersWholeOrNotAtAll) {
  EXPECT_EQ(parse_double("+1.5e2"), 150);
  EXPECT_EQ(parse_double("-inf"), -kInfinity);
  EXPECT_EQ(parse_double("1.5x"), std::nullopt);
  EXPECT_EQ(parse_double(""), std::nullopt);
  EXPECT_EQ(parse_integer("99999999999999999999"), std::nullopt);
}

TEST(Text, KeepsUsersTextInert) {
  EXPECT_EQ(quote("a\x1b[2J\n"), R"('a\x1b[2J\n')");
  EXPECT_EQ(shell_word("it's $x"), R"('it'\''s $x')");
  EXPECT_EQ(count_of(1234567, "row"), "1,234,567 rows");
  EXPECT_EQ(grouped(-123), "-123");
}

TEST(Encoding, ReadsEachCommonFormAsUtf8) {
  const std::string expected = "1,\xc3\xa9\xe2\x82\xac\n";
  for (const std::string& bytes : {expected, "\xef\xbb\xbf" + expected, "1,\xe9\x80\r\n"s,
                                   "\xff\xfe\x31\0,\0\xe9\0\xac\x20\r\0"s, "\0\x31\0,\0\xe9\x20\xac\0\n"s}) {
    EXPECT_EQ(decode_text(bytes), expected);
  }
}

TEST(Encoding, JoinsACharacterCutBetweenPieces) {
  const std::string expected = "abcd\xf0\x9f\x98\x80";
  for (const std::string& bytes : {expected, "\xfe\xff\0a\0b\0c\0d\xd8\x3d\xde\x00"s}) {
    for (size_t cut = 4; cut < bytes.size(); ++cut) {
      TextDecoder decoder;
      std::string text;
      decoder.decode(bytes.substr(0, cut), false, text);
      decoder.decode(bytes.substr(cut), true, text);
      EXPECT_EQ(text, expected);
    }
  }
}

TEST(OutputFile, ReplacesAFileOnlyOnCommit) {
  const Path folder = Path(testing::TempDir()) / ("kilter-output-" + std::to_string(getpid()));
  const Path path = folder / "new" / "file";
  write_file(path, "old");
  OutputFile(path).write("abandoned");
  EXPECT_EQ(read_file(path), "old");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(path.parent_path()), {}), 1);

  std::filesystem::create_symlink(path, folder / "link");
  write_file(folder / "link", "new");
  EXPECT_EQ(read_file(path), "new");
  EXPECT_THROW(write_file(folder, ""), Error);
  std::filesystem::remove_all(folder);
}

TEST(ThreadPool, RunsEachTaskOnce) {
  ThreadPool pool(3);
  for (size_t count = 0; count < 200; ++count) {
    std::vector<std::atomic<int>> runs(count);
    pool.for_each(count, [&](size_t index, size_t /*thread*/) { ++runs[index]; });
    for (const auto& times : runs) EXPECT_EQ(times.load(), 1);
  }
}

}  // namespace
}  // namespace kilter
