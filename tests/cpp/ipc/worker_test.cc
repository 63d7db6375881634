#include "ipc/worker.h"

#include <gmock/gmock.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <numeric>

#include "base/fail.h"
#include "ipc/serve.h"

namespace kilter::ipc {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::ElementsAreArray;
using testing::HasSubstr;
using testing::ThrowsMessage;

Message answer(Message& request) {
  const auto order = request.take<std::string>();
  if (order == "echo") return Message::of(request.take<std::vector<Tensor>>());
  if (order == "throw") fail("no such column");
  if (order == "chatter") std::fputs(std::string(1 << 20, 'x').c_str(), stderr);
  if (order == "exit") _exit(7);
  if (order == "abort") {
    const rlimit no_core{};
    setrlimit(RLIMIT_CORE, &no_core);
    std::puts("last \x1b[2Jwords");
    std::abort();
  }
  if (order == "hang") {
    while (true) std::puts("still here");
  }
  return Message::of(order);
}

// The test program is its own worker.
class WorkerTest : public testing::Test {
 protected:
  static void SetUpTestSuite() { setenv("KILTER_TEST_SERVE", "1", 1); }
  static Worker start(double timeout = 60) { return {"/proc/self/exe", "the stand-in", Seconds(timeout)}; }
};

class ServeIfAsked : public testing::Environment {
  void SetUp() override {
    if (std::getenv("KILTER_TEST_SERVE") != nullptr) _exit(serve(answer));
  }
  void TearDown() override { unsetenv("KILTER_TEST_SERVE"); }
};
// NOLINTNEXTLINE(bugprone-throwing-static-initialization): gtest's own main() gives no later chance
const testing::Environment* const kServeIfAsked = testing::AddGlobalTestEnvironment(new ServeIfAsked);

char process_state(pid_t pid) {
  std::string line;
  std::getline(std::ifstream(fmt::format("/proc/{}/stat", pid)), line);
  return line.empty() ? '\0' : line[line.rfind(')') + 2];
}

void expect_echo(Worker& worker, size_t count) {
  std::vector<double> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0.5);
  const std::vector<Tensor> sent{Tensor::of<int8_t>({1, 2, 3}), Tensor::of(numbers), Tensor(),
                                 Tensor::of<std::string>({2, 1}, {"a", std::string("b\0c", 3)}),
                                 Tensor(DType::kFloat32, {0, 4})};
  const auto back = worker.call(Message::of("echo", sent)).take<std::vector<Tensor>>();
  ASSERT_EQ(back.size(), 5);
  EXPECT_THAT(back[0].values<int8_t>(), ElementsAre(1, 2, 3));
  EXPECT_THAT(back[1].values<double>(), ElementsAreArray(numbers));
  EXPECT_EQ(back[2].dtype(), DType::kUndefined);
  EXPECT_THAT(back[3].values<std::string>(), ElementsAre("a", std::string("b\0c", 3)));
  EXPECT_EQ(back[4].shape(), (Shape{0, 4}));
}

TEST_F(WorkerTest, CarriesSmallAndLargeTensors) {
  Worker worker = start();
  expect_echo(worker, 3);
  expect_echo(worker, 200'000);
}

TEST_F(WorkerTest, CarriesLargeTensorsUnderAFileSizeLimit) {
  rlimit before{};
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit small{4096, before.rlim_max};
  setrlimit(RLIMIT_FSIZE, &small);
  Worker worker = start();
  setrlimit(RLIMIT_FSIZE, &before);
  expect_echo(worker, 200'000);
}

TEST_F(WorkerTest, LivesOnAfterAnError) {
  Worker worker = start();
  EXPECT_THAT([&] { worker.call(Message::of("throw")); }, ThrowsMessage<Error>("no such column"));
  EXPECT_EQ(worker.call(Message::of("chatter")).take<std::string>(), "chatter");
}

TEST_F(WorkerTest, ReportsASignalWithTheLastOutput) {
  Worker worker = start();
  const auto says_so = ThrowsMessage<Error>(
      AllOf(HasSubstr("the stand-in crashed with signal 6"), HasSubstr("words"), Not(HasSubstr("\x1b"))));
  EXPECT_THAT([&] { worker.call(Message::of("abort")); }, says_so);
  EXPECT_EQ(worker.state(), Worker::State::kCrashed);
  EXPECT_THAT([&] { worker.call(Message::of("again")); }, says_so);
}

TEST_F(WorkerTest, ReportsAnExit) {
  Worker worker = start();
  EXPECT_THAT([&] { worker.call(Message::of("exit")); },
              ThrowsMessage<Error>(HasSubstr("crashed: it exited with status 7")));
}

TEST_F(WorkerTest, EndsAHang) {
  Worker worker = start(0.3);
  EXPECT_THAT([&] { worker.call(Message::of("hang")); }, ThrowsMessage<Error>(HasSubstr("hung")));
  EXPECT_EQ(worker.state(), Worker::State::kHung);
  EXPECT_EQ(process_state(worker.pid()), '\0');
}

TEST_F(WorkerTest, PausesUntilTheNextRequestAndEndsWithItsHandle) {
  pid_t pid = 0;
  {
    Worker worker = start();
    pid = worker.pid();
    worker.pause();
    EXPECT_EQ(process_state(pid), 'T');
    EXPECT_EQ(worker.call(Message::of("hello")).take<std::string>(), "hello");
    worker.pause();
  }
  EXPECT_EQ(process_state(pid), '\0');
}

TEST_F(WorkerTest, NamesAMissingProgram) {
  EXPECT_THAT([] { const Worker worker("/no/such/worker", "it"); },
              ThrowsMessage<Error>(HasSubstr("/no/such/worker")));
}

}  // namespace
}  // namespace kilter::ipc
