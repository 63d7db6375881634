#include "convert/metadata.h"

#include <gmock/gmock.h>

#include "kilter/error.h"

namespace kilter {
namespace {

TEST(Metadata, KeepsFeaturesAndPrecision) {
  const Features features{{"a\"b", "größe", "code"}, {{1, {std::string("x"), 2.0, 0.5, true}}}};
  const Metadata metadata = write_metadata(features, {2}, {DType::kFloat32, Rounding::kNearest});
  EXPECT_EQ(metadata.at("categorical_features"), R"(["größe","code"])");
  EXPECT_EQ(metadata.at("categories"), R"({"größe":["x",2,0.5,true]})");
  EXPECT_EQ(features_from_metadata(metadata), features);
  const Precision precision = precision_from_metadata(metadata).value_or(Precision{});
  EXPECT_EQ(precision.input_type, DType::kFloat32);
  EXPECT_EQ(precision.rounding, Rounding::kNearest);
}

TEST(Metadata, OfOtherToolsIsUsedOnlyIfItIsAListOfNames) {
  EXPECT_EQ(features_from_metadata({}), std::nullopt);
  EXPECT_EQ(features_from_metadata({{"feature_names", "a b"}}), std::nullopt);
  EXPECT_EQ(features_from_metadata({{"feature_names", R"(["a"])"}}), Features{{"a"}});
  EXPECT_FALSE(precision_from_metadata({{"input_type", "float32"}}));
}

TEST(Metadata, DamageIsNamed) {
  for (const auto& [key, value] :
       Metadata{{"kilter_format", "2"}, {"feature_names", "["}, {"categories", R"({"z":[]})"}}) {
    Metadata metadata = write_metadata({{"a"}}, {}, {});
    metadata[key] = value;
    EXPECT_THAT([&] { features_from_metadata(metadata); },
                testing::ThrowsMessage<Error>(testing::HasSubstr(key)));
  }
}

}  // namespace
}  // namespace kilter
