#include "kilter/program.h"

#include "base/file.h"
#include "base/text.h"
#include "engine/devices/cpu/cpu_device.h"
#include "engine/exec/plan.h"
#include "engine/import/import.h"
#include "engine/passes/passes.h"

namespace kilter {

std::string_view version() { return KILTER_VERSION; }
std::string instruction_set() { return engine::cpu_instruction_set(); }

struct Program::Impl {
  Signature signature;
  engine::Executable executable;
};

Program Program::from_file(const std::filesystem::path& path, const CompileOptions& options) {
  const std::string bytes = read_file(path);
  return with_context([&] { return path.string(); }, [&] { return from_bytes(bytes, options); });
}

Program Program::from_bytes(std::string_view bytes, const CompileOptions& options) {
  if (options.level < 0 || options.level > 3) fail("the level must be 0 to 3, not {}", options.level);
  if (options.device != "cpu") fail("this build has no device {}; it has: cpu", quote(options.device));
  engine::Model model = engine::import_model(bytes);
  engine::optimise(model.graph, options.level);
  return Program(std::make_shared<const Impl>(
      Impl{std::move(model.signature),
           engine::lower(std::move(model.graph), engine::cpu_device(), options.level)}));
}

const Signature& Program::signature() const { return impl_->signature; }

std::vector<std::string> Program::kernel_names() const {
  std::vector<std::string> names;
  for (const auto& kernel : impl_->executable.kernels) names.push_back(kernel->name());
  return names;
}

struct Session::Impl {
  static constexpr size_t kMaxPlans = 8;

  Impl(Program compiled, int threads) : program(std::move(compiled)), pool(threads) {}

  // Moves the plan for these shapes to the front, making it if need be.
  engine::Plan& plan_for(std::span<const Tensor> inputs) {
    auto found = std::ranges::find_if(plans, [&](const auto& plan) { return plan->fits(inputs); });
    if (found == plans.end()) {
      auto plan = std::make_unique<engine::Plan>(program.impl_->executable, inputs, pool);
      if (plan->arena_bytes() > arena.size()) arena = AlignedVector<std::byte>(plan->arena_bytes());
      if (plans.size() == kMaxPlans) plans.pop_back();
      found = plans.insert(plans.end(), std::move(plan));
    }
    std::rotate(plans.begin(), found, found + 1);
    return *plans.front();
  }

  // Whether an input is an output of the last call, which this call would overwrite.
  bool in_arena(const Tensor& input) const {
    return std::greater_equal<>()(input.data(), arena.data()) &&
           std::less<>()(input.data(), arena.data() + arena.size());
  }

  Program program;
  ThreadPool pool;
  AlignedVector<std::byte> arena;
  std::vector<std::unique_ptr<engine::Plan>> plans;  // the latest first
  std::vector<Tensor> copied_inputs;
};

Session::Session(Program program, int threads) {
  constexpr int kMaxThreads = 1024;
  if (threads < 0 || threads > kMaxThreads)
    fail("the thread count must be 0 to {}, not {}", kMaxThreads, threads);
  impl_ = std::make_unique<Impl>(std::move(program), threads == 0 ? available_cores() : threads);
}

Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

std::span<const Value> Session::run(std::span<const Tensor> inputs) {
  if (std::ranges::any_of(inputs, [&](const Tensor& input) { return impl_->in_arena(input); })) {
    std::vector<Tensor> copies;
    for (const Tensor& input : inputs) copies.push_back(input.clone());
    impl_->copied_inputs = std::move(copies);
    inputs = impl_->copied_inputs;
  }
  engine::Plan& plan = impl_->plan_for(inputs);
  return plan.run(inputs, impl_->arena.data());
}

}  // namespace kilter
