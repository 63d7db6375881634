#include "runtimes/target.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include <cstdlib>

#include "base/fail.h"
#include "base/output_file.h"
#include "runtimes/library_search.h"

namespace kilter {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

class InAFolder : public testing::Test {
 protected:
  InAFolder() {
    write_file(folder_ / "m.onnx", "x");
    std::filesystem::current_path(folder_);
  }
  ~InAFolder() override {
    std::error_code ignored;
    std::filesystem::current_path(before_, ignored);
    std::filesystem::remove_all(folder_, ignored);
  }

  const Path before_ = std::filesystem::current_path();
  const Path folder_ = Path(testing::TempDir()) / fmt::format("kilter-targets-{}", getpid());
};
using TargetTest = InAFolder;
using LibrarySearchTest = InAFolder;

Target parse(std::string_view text) {
  return parse_target(text, [](const Path& /*file*/) { return "native"; });
}

TEST_F(TargetTest, AddsTheRuntimeToTheId) {
  EXPECT_EQ(parse("m.onnx").id, "m.onnx@native");
  EXPECT_EQ(parse("m.onnx@ort").id, "m.onnx@ort");
  EXPECT_EQ(parse("./m.onnx,level=0").id, "./m.onnx@native,level=0");
}

TEST_F(TargetTest, ReadsSettings) {
  const Target target = parse("m.onnx@ort,level=0,lib=/a@b/c,d.so,threads=2,device=cuda:1");
  EXPECT_EQ(target.file, "m.onnx");
  EXPECT_EQ(target.runtime, "ort");
  EXPECT_EQ(target.level, 0);
  EXPECT_EQ(target.threads, 2);
  EXPECT_EQ(target.device, "cuda:1");
  EXPECT_EQ(target.library, "/a@b/c,d.so");
}

TEST_F(TargetTest, NeverSplitsTheNameOfAFile) {
  for (const std::string name : {"m.onnx@ort", "a,level=1", "run@2/v1,final.onnx", "@"}) {
    write_file(name, "x");
    EXPECT_EQ(parse(name).file, name);
    EXPECT_EQ(parse(name).runtime, "native");
    EXPECT_EQ(parse(name).level, std::nullopt);
    EXPECT_EQ(parse(name + "@lightgbm,threads=1").file, name);
  }
}

TEST_F(TargetTest, SaysWhatIsWrong) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "names no file"},
      {"@ort", "names no file"},
      {".", "it is a folder"},
      {"gone.onnx@ort,level=1", "cannot read gone.onnx:"},
      {"me@home/gone.onnx", "cannot read me@home/gone.onnx:"},
      {"m.onnx@orc", "no runtime 'orc'; use one of native, ort, litert, tract, openvino, lightgbm"},
      {"m.onnx@", "no runtime ''"},
      {"m.onnx,level=4", "from 0 to 3, not '4'"},
      {"m.onnx,threads=two", "not 'two'"},
      {"m.onnx,speed=9", "no setting 'speed'"},
      {"m.onnx@ort,", "expected a setting"},
      {"m.onnx,lib=a.so", "built in"},
      {"m.onnx@lightgbm,level=1", "has no levels"},
  };
  for (const auto& [text, message] : cases) {
    EXPECT_THAT([&] { parse(text); }, ThrowsMessage<Error>(HasSubstr(message))) << text;
  }
}

TEST_F(LibrarySearchTest, PrefersWheelsThenTheActiveEnvironment) {
  const Runtime runtime{.wheel_folder = "kilter_stand_in/lib", .library = "libkilter_stand_in.so*"};
  setenv("VIRTUAL_ENV", (folder_ / "v[1]").c_str(), 1);
  setenv("CONDA_PREFIX", (folder_ / "conda").c_str(), 1);
  EXPECT_EQ(find_library(runtime), "");
  // Each outranks those before it.
  for (const char* name :
       {"conda/lib/libkilter_stand_in.so",
        "conda/lib/python3.9/site-packages/kilter_stand_in/lib/libkilter_stand_in.so",
        "v[1]/lib/python3.12/site-packages/kilter_stand_in/lib/libkilter_stand_in.so.1.9",
        "v[1]/lib/python3.12/site-packages/kilter_stand_in/lib/libkilter_stand_in.so.1.10"}) {
    write_file(name, "x");
    EXPECT_EQ(find_library(runtime), folder_ / name);
  }
  unsetenv("VIRTUAL_ENV");
  unsetenv("CONDA_PREFIX");
}

}  // namespace
}  // namespace kilter
