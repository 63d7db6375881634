#include <chrono>

#include "base/fail.h"
#include "kilter/program.h"
#include "runtimes/worker/adapter.h"

namespace kilter {
namespace {

Program compile(const LoadRequest& request) {
  try {
    return Program::from_file(request.model, {request.level, request.device, request.fallback,
                                              request.fallback_library, request.fed_initializers});
  } catch (const Error& error) {
    // The target's id will go in front, and names the file already.
    const std::string file = request.model.string() + ": ";
    const std::string_view message = error.what();
    fail("{}", message.substr(message.starts_with(file) ? file.size() : 0));
  }
}

class NativeModel final : public LoadedModel {
 public:
  explicit NativeModel(const LoadRequest& request)
      : program_(compile(request)),
        session_(program_, request.threads),
        level_(request.level),
        timeout_(request.timeout_s) {}

  const Signature& signature() const override { return program_.signature(); }

  std::string description() const override {
    return level_ == 0 ? "CPU, reference operators" : fmt::format("CPU, {}", instruction_set());
  }

  std::vector<FallbackRegion> fallback_regions() const override { return program_.fallback_regions(); }

  std::vector<Value> run(const Feed& feed) override {
    const auto start = std::chrono::steady_clock::now();
    session_.set_timeout(timeout_.count());
    try {
      const std::span<const Value> values = session_.run_values(feed);
      return {values.begin(), values.end()};
    } catch (const Error& error) {
      if (timeout_.count() == 0 || std::chrono::steady_clock::now() - start < timeout_) throw;
      fail("{}; if it is only slow, raise --timeout", error.what());
    }
  }

  // A limit would add a reading of the clock to each call. The parent still ends one that hangs.
  std::vector<TimedCall> timed_calls(std::span<const Feed> feeds) override {
    session_.set_timeout(0);
    return {{"Session::run", [this, feeds](size_t feed) { session_.run_values(feeds[feed]); }}};
  }

 private:
  Program program_;
  Session session_;
  int level_;
  std::chrono::duration<double> timeout_;
};

}  // namespace

constexpr Adapter kNativeAdapter{"native", [](const Path& /*library*/) { return std::string(version()); },
                                 [](const LoadRequest& request) -> std::unique_ptr<LoadedModel> {
                                   return std::make_unique<NativeModel>(request);
                                 }};

}  // namespace kilter
