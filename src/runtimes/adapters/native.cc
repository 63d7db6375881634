#include "base/fail.h"
#include "kilter/program.h"
#include "runtimes/worker/adapter.h"

namespace kilter {
namespace {

class NativeModel final : public LoadedModel {
 public:
  explicit NativeModel(const LoadRequest& request)
      : program_(Program::from_file(request.model, {request.level, request.device})),
        session_(program_, request.threads),
        level_(request.level) {}

  const Signature& signature() const override { return program_.signature(); }

  std::string description() const override {
    return level_ == 0 ? "CPU, reference operators" : fmt::format("CPU, {}", instruction_set());
  }

  std::vector<Value> run(const Feed& feed) override {
    const std::span<const Value> values = session_.run(feed);
    return {values.begin(), values.end()};
  }

  std::vector<TimedCall> timed_calls(std::span<const Feed> feeds) override {
    return {{"Session::run", [this, feeds](size_t feed) { session_.run(feeds[feed]); }}};
  }

 private:
  Program program_;
  Session session_;
  int level_;
};

}  // namespace

constexpr Adapter kNativeAdapter{"native", [](const Path& /*library*/) { return std::string(version()); },
                                 [](const LoadRequest& request) -> std::unique_ptr<LoadedModel> {
                                   return std::make_unique<NativeModel>(request);
                                 }};

}  // namespace kilter
