#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/cleanup.h"
#include "base/file.h"
#include "ipc/channel.h"
#include "ipc/message.h"

namespace kilter::ipc {

using Seconds = std::chrono::duration<double>;

// Where the worker program `name` is: in $KILTER_WORKER_DIR if that is set, else in
// ../libexec/kilter beside the running program.
Path worker_path(std::string_view name);

// A child process that answers requests with serve(). It ends with this object, with the thread
// that made it, and at Ctrl-C.
//
// An error in the worker's handler is thrown here with its message unchanged, and the worker lives
// on. A crash or a hang ends the worker, and this and every later call throw an Error that says so.
class Worker {
 public:
  enum class State : uint8_t { kAlive, kCrashed, kHung };

  // `label` is the subject of a sentence: "the table reader". `timeout` limits each send and each
  // receive; zero means no limit. A worker that keeps the limit itself gets `grace` to say so.
  Worker(const Path& program, std::string label, Seconds timeout = {}, Seconds grace = {});
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  // Apart, so that several workers can work at once. Receive a reply before sending again.
  void send(const Message& request);
  Message receive();

  Message call(const Message& request) {
    send(request);
    return receive();
  }

  // Stops all of its threads, until resume() or the next send().
  void pause();
  void resume();

  State state() const { return state_; }
  pid_t pid() const { return pid_; }

 private:
  Channel::Wait waiter();
  void wait_until(short events, std::chrono::steady_clock::time_point start);
  void drain_output();
  bool has_ended() const;
  int end_process();
  [[noreturn]] void report_crash();
  [[noreturn]] void report(State state, std::string_view event, std::string_view advice = {});

  std::string label_;
  Seconds timeout_;
  Seconds grace_;
  Channel channel_;
  Descriptor output_;
  std::string output_tail_;
  pid_t pid_ = 0;
  CleanupEntry cleanup_;
  bool paused_ = false;
  State state_ = State::kAlive;
  std::string failure_;
};

}  // namespace kilter::ipc
