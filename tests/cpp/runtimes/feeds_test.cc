#include "runtimes/worker/feeds.h"

#include <gmock/gmock.h>

#include <chrono>
#include <thread>

#include "kilter/error.h"
#include "runtimes/worker/timer.h"

namespace kilter {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

// Gives back its input, and remembers the rows that it was timed on.
class Echo final : public LoadedModel {
 public:
  explicit Echo(const Dim& batch) {
    ports.inputs = ports.outputs = {{"x", ValueKind::kTensor, DType::kFloat32, Dims{batch, 1}}};
  }
  const Signature& signature() const override { return ports; }
  std::string description() const override { return "echo"; }
  std::vector<Value> run(const Feed& feed) override {
    batches.push_back(feed[0].tensor.shape()[0]);
    return feed;
  }
  std::vector<TimedCall> timed_calls(std::span<const Feed> feeds) override {
    std::vector<TimedCall> calls;
    if (has_sleepy_call) {
      calls.push_back({"sleepy", [](size_t) { std::this_thread::sleep_for(std::chrono::milliseconds(20)); }});
    }
    calls.push_back({"plain", [this, feeds](size_t feed) {
                       for (const float value : feeds[feed][0].tensor.values<float>()) seen.push_back(value);
                     }});
    return calls;
  }

  Signature ports;
  bool has_sleepy_call = false;
  std::vector<int64_t> batches;
  std::vector<float> seen;
};

Feed five_rows() { return feed_of(Tensor::of<float>({5, 1}, {0, 1, 2, 3, 4})); }

TEST(Feeds, AreCastToTheModelsType) {
  const Feed feed = fit_to(Echo(Dim("N")).ports, feed_of(Tensor::of<double>({1, 1}, {0.1})));
  EXPECT_THAT(feed[0].tensor.values<float>(), ElementsAre(0.1F));
}

TEST(Feeds, OfTheWrongWidthAreRefused) {
  EXPECT_THAT([] { fit_to(Echo(Dim("N")).ports, feed_of(Tensor(DType::kFloat64, {4, 2}))); },
              ThrowsMessage<Error>(HasSubstr("'x' is float32[N, 1], but the data is float64[4, 2]")));
}

TEST(Feeds, GoInPiecesToAModelWithAFixedBatch) {
  Echo model(2);
  const std::vector<Value> values = run_in_pieces(model, five_rows());
  EXPECT_THAT(values[0].tensor.values<float>(), ElementsAre(0, 1, 2, 3, 4));
  EXPECT_THAT(model.batches, ElementsAre(2, 2, 2));
  EXPECT_EQ(run_in_pieces(model, feed_of(Tensor(DType::kFloat32, {0, 1})))[0].tensor.shape(), (Shape{0, 1}));
}

TEST(Timer, GoesOnWithTheNextRowsInEachBlock) {
  Echo model(Dim("N"));
  Timer timer(model, five_rows(), 2);
  EXPECT_EQ(timer.time({.samples = 1}).seconds.size(), 1);
  EXPECT_EQ(timer.time({.samples = 1, .group = 2}).seconds.size(), 1);
  EXPECT_THAT(model.seen, ElementsAre(0, 1, 2, 3, 0, 1));
}

TEST(Timer, CoversABatchInPieces) {
  Echo model(1);
  Timer timer(model, five_rows(), 3);
  timer.time({.samples = 2});
  EXPECT_EQ(timer.call_name(), "plain (in 3 pieces)");
  EXPECT_EQ(Timer(model, five_rows(), 0).call_name(), "plain (in 5 pieces)");
  EXPECT_THAT(model.seen, ElementsAre(0, 1, 2, 3, 4, 0));
}

TEST(Timer, RepeatsRowsToFillABatch) {
  Echo model(Dim("N"));
  Timer(model, five_rows(), 7).time({.samples = 1});
  EXPECT_THAT(model.seen, ElementsAre(0, 1, 2, 3, 4, 0, 1));
}

TEST(Timer, PassesOverACallThatSleeps) {
  Echo model(Dim("N"));
  model.has_sleepy_call = true;
  EXPECT_EQ(Timer(model, five_rows(), 1).call_name(), "plain");
}

}  // namespace
}  // namespace kilter
