// ONNX's backend suite, natively and with no fallback. ctest gives the paths in ONNX_CASES and EXCEPTIONS.
#include <gmock/gmock.h>

#include <cmath>
#include <fstream>
#include <map>
#include <sstream>

#include "base/elements.h"
#include "base/file.h"
#include "kilter/program.h"

namespace kilter::test {
namespace {

struct Exception {
  std::string kind;
  std::string word;
};

Path path_in(const char* variable) {
  const char* value = std::getenv(variable);
  if (value == nullptr) fail("{} is not set; run this test through ctest", variable);
  return value;
}

const std::map<std::string, Exception>& exceptions() {
  static const auto listed = [] {
    std::map<std::string, Exception> found;
    std::istringstream lines(read_file(path_in("EXCEPTIONS")));
    for (std::string line, name, kind, word; std::getline(lines, line);) {
      if (std::istringstream(line) >> name >> kind >> word && name[0] != '#') found[name] = {kind, word};
    }
    return found;
  }();
  return listed;
}

std::vector<Path> cases() {
  std::vector<Path> folders;
  for (const char* suite : {"node", "simple", "pytorch-converted", "pytorch-operator"}) {
    for (const auto& entry : std::filesystem::directory_iterator(path_in("ONNX_CASES") / suite)) {
      folders.push_back(entry.path());
    }
  }
  std::ranges::sort(folders);
  return folders;
}

// For a case that passes, the tolerances are those of ONNX's own runner.
void expect_same(const Tensor& found, const Tensor& expected, const std::string& kind) {
  ASSERT_EQ(name_of(found.dtype()), name_of(expected.dtype()));
  ASSERT_EQ(found.shape(), expected.shape());
  if (kind == "random") return;
  if (!is_floating(found.dtype())) {
    for (int64_t i = 0; i < found.size(); ++i)
      ASSERT_EQ(element_text(found, i), element_text(expected, i)) << "at " << i;
    return;
  }
  const double atol = kind == "noisy" ? 1e-6 : 1e-7;
  const double rtol = found.dtype() == DType::kBfloat16 ? 1.0 / 64 : 1e-3;
  const std::vector<double> ours = to_vector<double>(found);
  const std::vector<double> theirs = to_vector<double>(expected);
  for (size_t i = 0; i < ours.size(); ++i) {
    const bool agrees = std::isfinite(theirs[i])
                            ? std::abs(ours[i] - theirs[i]) <= atol + rtol * std::abs(theirs[i])
                            : ours[i] == theirs[i] || (std::isnan(ours[i]) && std::isnan(theirs[i]));
    ASSERT_TRUE(agrees) << fmt::format("element {} is {}, but must be {}", i, ours[i], theirs[i]);
  }
}

void expect_same(const Value& found, const Value& expected, const std::string& kind) {
  ASSERT_EQ(found.kind, expected.kind);
  ASSERT_EQ(found.items.size(), expected.items.size());
  expect_same(found.tensor, expected.tensor, kind);
  for (size_t i = 0; i < found.items.size(); ++i) expect_same(found.items[i], expected.items[i], kind);
}

std::vector<Value> read_values(const Path& folder, const char* stem, const std::vector<Port>& ports) {
  std::vector<Value> values;
  values.reserve(ports.size());
  for (const Port& port : ports)
    values.push_back(read_value(folder / fmt::format("{}_{}.pb", stem, values.size()), port));
  return values;
}

class Case : public testing::TestWithParam<Path> {};

TEST_P(Case, Passes) {
  const auto listed = exceptions().find(GetParam().filename());
  const std::string kind = listed == exceptions().end() ? "" : listed->second.kind;
  for (const int level : {0, 3}) {
    SCOPED_TRACE(fmt::format("level {}", level));
    const auto load = [&] {
      return Program::from_file(GetParam() / "model.onnx", {.level = level, .fallback = false});
    };
    if (kind == "refused") {
      EXPECT_THAT(load, testing::ThrowsMessage<Error>(testing::HasSubstr(listed->second.word)));
      continue;
    }
    const Program program = load();
    Session session(program);
    const Path data = GetParam() / "test_data_set_0";
    const std::vector<Value> inputs = read_values(data, "input", program.signature().inputs);
    const std::vector<Value> expected = read_values(data, "output", program.signature().outputs);
    // The second call finds the first one's values in its memory.
    for (int call = 0; call < 2 && !HasFailure(); ++call) {
      const std::span<const Value> outputs = session.run_values(inputs);
      for (size_t i = 0; i < expected.size(); ++i) {
        SCOPED_TRACE(fmt::format("output {}", i));
        expect_same(outputs[i], expected[i], kind);
      }
    }
    if (HasFailure()) return;
  }
}

INSTANTIATE_TEST_SUITE_P(Onnx, Case, testing::ValuesIn(cases()), [](const auto& test) {
  // Two suites have cases of one name.
  const std::string suite = test.param.parent_path().filename();
  return test.param.filename().string() + (suite == "node" ? "" : "_" + suite.substr(suite.find('-') + 1));
});

TEST(Suite, IsWholeAndMostlyPassed) {
  EXPECT_EQ(cases().size(), 1905);
  EXPECT_GE(cases().size() - exceptions().size(), 1830);
}

}  // namespace
}  // namespace kilter::test
