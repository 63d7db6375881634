#include "convert/lightgbm.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include <array>
#include <cmath>

#include "base/floats.h"
#include "base/output_file.h"
#include "base/random.h"
#include "convert/to_onnx.h"
#include "kilter/error.h"

namespace kilter {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Key;
using testing::ThrowsMessage;

// age <= 1.5 ? (town in {0, 3} ? 1 : 3) : (rooms <= 0.5 ? 2 : 4)
const char* const kModel = R"(tree
version=v4
num_class=1
num_tree_per_iteration=1
max_feature_idx=2
objective=binary sigmoid:2
feature_names=age town rooms
feature_infos=[0.5:9] -1:0:3:1 [0:2]

Tree=0
num_leaves=4
num_cat=1
split_feature=0 1 2
threshold=1.5 0 0.5
decision_type=2 1 8
left_child=1 -1 -2
right_child=2 -3 -4
leaf_value=1 2 3 4
cat_boundaries=0 1
cat_threshold=9
is_linear=0

end of trees

parameters:
[categorical_feature: 1]
end of parameters

pandas_categorical:[["a", "b", "c", "d"]]
)";

std::string edit(std::string_view from, std::string_view to, std::string text = kModel) {
  return text.replace(text.find(from), from.size(), to);
}

class LightGbm : public testing::Test {
 protected:
  ~LightGbm() override { unlink(path_.c_str()); }

  const Path& saved(std::string_view text) {
    write_file(path_, text);
    return path_;
  }
  LightGbmModel read(std::string_view text) { return read_lightgbm(saved(text)); }

  void expect_fault(const std::string& text, const std::string& message) {
    EXPECT_THAT([&] { read(text); },
                ThrowsMessage<Error>(AllOf(HasSubstr(path_.string()), HasSubstr(message))));
  }

  Features with_lists(const std::string& lists, const std::vector<std::string>& categorical = {}) {
    return resolve_categories(read(edit(R"([["a", "b", "c", "d"]])", lists)), categorical);
  }

 private:
  Path path_ = testing::TempDir() + "lightgbm_test_" + std::to_string(getpid()) + ".txt";
};

double score(const TreeModel& model, std::array<double, 3> row) {
  return model.forest.votes[model.forest.find_leaf(0, row.data())].weight;
}

TEST_F(LightGbm, RoutesAsTheFormatSays) {
  const TreeModel model = read(kModel).trees;
  EXPECT_EQ(model.link, Link::kSigmoid);
  EXPECT_EQ(model.scale, 2);
  EXPECT_EQ(score(model, {1.5, 3.7, 0}), 1);
  EXPECT_EQ(score(model, {kNan, -0.5, 0}), 1);
  EXPECT_EQ(score(model, {1, -1, 0}), 3);
  EXPECT_EQ(score(model, {1, kNan, 0}), 3);
  EXPECT_EQ(score(model, {next_up(1.5), 0, 0.5}), 2);
  EXPECT_EQ(score(model, {2, 0, kNan}), 4);
}

TEST_F(LightGbm, WindowsTextGivesTheSameBytes) {
  const std::string_view text = kModel;
  const size_t size = text.find("end of trees") - text.find("Tree=0");
  const std::string plain = edit("\n\nTree=0", "\ntree_sizes=" + std::to_string(size) + "\n\nTree=0");
  std::string windows = "\xef\xbb\xbf";
  for (const char c : plain) windows += c == '\n' ? "\r\n" : std::string(1, c);
  EXPECT_TRUE(is_lightgbm_file(saved(windows)));
  EXPECT_EQ(to_onnx(read(windows).trees), to_onnx(read(plain).trees));
}

TEST_F(LightGbm, IsRecognisedByContent) {
  EXPECT_TRUE(is_lightgbm_file(saved("tree\nvers")));
  EXPECT_FALSE(is_lightgbm_file(saved("tree\noak\nash\n")));
  EXPECT_FALSE(is_lightgbm_file(saved("")));
}

TEST_F(LightGbm, NamesEachFault) {
  expect_fault("", "empty");
  expect_fault("age,town\n", "found 'age,town'");
  expect_fault("version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "git lfs pull");
  expect_fault(R"({"name": "tree", "num_tree_per_iteration": 1})", "JSON dump");
  expect_fault(edit("binary", "hinge"), "unknown objective 'hinge'");
  expect_fault(edit("sigmoid:2", "sigmoid:-1"), "positive factor");
  expect_fault(edit("binary", "multiclass"), "num_class is 1");
  expect_fault(edit("max_feature_idx=2", "max_feature_idx=3"),
               "feature_names has 3 values, but should have 4");
  expect_fault(edit("age town", "town town"), "'town' twice");
  expect_fault(edit("left_child=1", "left_child=3"),
               "tree 0: left_child of split 0 is 3, a child index out of range");
  expect_fault(edit("-3 -4", "-3 -5"), "is -5, a child index out of range");
  expect_fault(edit("1 -1 -2", "1 0 -2"), "makes a cycle");
  expect_fault(edit("1 -1 -2", "1 1 -2"), "makes a cycle");
  expect_fault(edit("1 -1 -2", "1 -1 -1"), "already the child");
  expect_fault(edit("1 -1 -2", "-1 1 -2"), "no path from the root leads to split 1");
  expect_fault(edit("0 1 2", "0 1 3"), "split_feature holds 3, a feature index out of range");
  expect_fault(edit("1.5 0 0.5", "1,5 0 0.5"), "threshold holds '1,5'");
  expect_fault(edit("1.5 0 0.5", "1.5 1 0.5"), "names category set 1");
  expect_fault(edit("1 2 3 4", "1 2 3"), "leaf_value has 3 values");
  expect_fault(edit("is_linear=0", "is_linear=1"), "'leaf_const=' is absent");
}

TEST_F(LightGbm, ChecksStructureBeforeSizes) {
  const std::string sized = edit("\n\nTree=0", "\ntree_sizes=5\n\nTree=0");
  expect_fault(sized, "delete the tree_sizes line");
  expect_fault(edit("1 -1 -2", "1 0 -2", sized), "cycle");
}

TEST_F(LightGbm, NoticesACutWhereverItCanBeTold) {
  const std::string text = kModel;
  for (size_t length = text.find("num_class"); length + 1 < text.size(); ++length) {
    std::string cut = text.substr(0, length);
    const std::string kept = cut.substr(0, cut.find_last_not_of('\n') + 1);
    // Whole files of older versions, and of the C API, end with these.
    if (kept.ends_with("end of trees") || kept.ends_with("end of parameters")) continue;
    expect_fault(cut, "cut short");
  }
}

TEST_F(LightGbm, RandomDamageIsRefusedOrConverts) {
  constexpr std::string_view kCharacters = "0123456789-= \n.e";
  Random random(1);
  int refused = 0;
  for (int trial = 0; trial < 300; ++trial) {
    std::string text = kModel;
    text[random.below(text.size())] = kCharacters[random.below(kCharacters.size())];
    LightGbmModel model;
    try {
      model = read(text);
    } catch (const Error&) {
      ++refused;
      continue;
    }
    EXPECT_NO_THROW(model.trees.forest.validate()) << text;
    EXPECT_NO_THROW(to_onnx(model.trees)) << text;
  }
  EXPECT_GT(refused, 100);
}

TEST_F(LightGbm, GivesListsToTheDeclaredColumnsFirst) {
  EXPECT_THAT(resolve_categories(read(kModel)).categories, ElementsAre(Key(1)));
  // Too short for the codes of town, and age was not trained on whole numbers.
  EXPECT_THAT(with_lists("[[1, 2, 3]]").categories, ElementsAre(Key(2)));
  const Features both = with_lists(R"([[1, 2.5, Infinity, 9007199254740993], [true, false, "Infinity"]])");
  EXPECT_THAT(both.categories.at(1), ElementsAre(1.0, 2.5, Category("inf"), Category("9007199254740993")));
  EXPECT_THAT(both.categories.at(2), ElementsAre(true, false, Category("Infinity")));
}

TEST_F(LightGbm, AsksWhenListsAreAmbiguous) {
  const LightGbmModel model = read(edit("[0.5:9]", "[0:2]", edit(R"("c", "d")", R"("c")")));
  EXPECT_THAT([&] { resolve_categories(model); },
              ThrowsMessage<Error>(AllOf(HasSubstr("any of 'age', 'rooms'"), HasSubstr("--categorical"))));
  EXPECT_THAT(resolve_categories(model, {"rooms"}).categories, ElementsAre(Key(2)));
  EXPECT_THAT(resolve_categories(model, {"0"}).categories, ElementsAre(Key(0)));
  EXPECT_THAT([&] { resolve_categories(model, {"town"}); },
              ThrowsMessage<Error>(HasSubstr("not trained on")));
  EXPECT_THAT([&] { resolve_categories(model, {"size"}); }, ThrowsMessage<Error>(HasSubstr("'size'")));
  EXPECT_THAT([&] { resolve_categories(model, {"age", "rooms"}); },
              ThrowsMessage<Error>(HasSubstr("1 category list")));
  EXPECT_THAT([&] { with_lists("[[1]]"); }, ThrowsMessage<Error>(HasSubstr("no choice of columns")));
}

TEST_F(LightGbm, ReadsAFileOfFeatureNames) {
  EXPECT_THAT(read_feature_names(saved(R"(["a", "b"])")), ElementsAre("a", "b"));
  EXPECT_THAT(read_feature_names(saved(R"({"feature_names": ["a"]})")), ElementsAre("a"));
  EXPECT_THAT([&] { read_feature_names(saved(R"(["a", "a"])")); }, ThrowsMessage<Error>(HasSubstr("twice")));
  EXPECT_THAT([&] { read_feature_names(saved("a,b")); }, ThrowsMessage<Error>(HasSubstr("JSON list")));
}

}  // namespace
}  // namespace kilter
