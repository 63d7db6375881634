#include "ipc/message.h"

#include <gtest/gtest.h>

#include "kilter/error.h"

namespace kilter::ipc {
namespace {

struct Record {
  std::filesystem::path file;
  std::optional<int> present;
  std::optional<int> absent;
  std::map<size_t, std::vector<std::variant<std::string, double, bool>>> lists;
  std::vector<bool> flags;
  DType dtype = DType::kUndefined;

  static auto fields(auto& self) {
    return std::tie(self.file, self.present, self.absent, self.lists, self.flags, self.dtype);
  }
  bool operator==(const Record&) const = default;
};

TEST(Message, GivesBackWhatWasPutIn) {
  const Record record{"a/b.csv", 4, {}, {{2, {"low", 1.5, true}}, {7, {}}}, {true, false}, DType::kInt8};
  Message message = Message::of(record, "text", -2.5);
  EXPECT_EQ(message.take<Record>(), record);
  EXPECT_EQ(message.take<std::string>(), "text");
  EXPECT_EQ(message.take<double>(), -2.5);
}

TEST(Message, RefusesToReadPastItsEnd) {
  EXPECT_THROW(Message::of(int32_t{1}).take<int64_t>(), Error);
  EXPECT_THROW(Message::of(size_t{1} << 60).take<std::string>(), Error);
  EXPECT_THROW(Message::of(DType::kFloat32).take<Tensor>(), Error);
}

}  // namespace
}  // namespace kilter::ipc
