#include "runtimes/adapters/python_process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstring>

#include "base/fail.h"

namespace kilter {
namespace {

constexpr int kPythonSocket = 3;
constexpr int kPollMilliseconds = 200;

[[noreturn]] void become_python(const Path& interpreter, const Path& script, int socket, pid_t parent) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() == parent && dup2(socket, kPythonSocket) >= 0 && fcntl(kPythonSocket, F_SETFD, 0) == 0) {
    // Unbuffered, so that a crash keeps its last words; and no bytecode is left beside the user's modules.
    execl(interpreter.c_str(), interpreter.c_str(), "-u", "-B", script.c_str(), nullptr);
  }
  std::perror(interpreter.c_str());
  _exit(127);
}

bool has_ended(pid_t pid) {
  siginfo_t event{};
  return waitid(P_PID, pid, &event, WEXITED | WNOHANG | WNOWAIT) != 0 || event.si_pid != 0;
}

}  // namespace

PythonProcess::PythonProcess(const Path& interpreter) : interpreter_(interpreter) {
  const Path script = std::filesystem::read_symlink("/proc/self/exe").parent_path() / "python/serve.py";
  if (access(script.c_str(), R_OK) != 0) fail("{} is missing; reinstall Kilter", script.string());
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    fail("cannot start Python: {}", system_message());
  }
  socket_ = Descriptor(ends[0]);
  const Descriptor theirs(ends[1]);
  const pid_t parent = getpid();
  pid_ = fork();
  if (pid_ < 0) fail("cannot start Python: {}", system_message());
  if (pid_ == 0) become_python(interpreter, script, theirs.get(), parent);
}

PythonPacket PythonProcess::call(const PythonPacket& request) {
  const auto write_count = [&](uint64_t count) {
    write({reinterpret_cast<const char*>(&count), sizeof count});
  };
  const auto write_part = [&](const std::string& part) {
    write_count(part.size());
    write(part);
  };
  write_count(1 + request.files.size());
  write_part(request.json);
  for (const std::string& file : request.files) write_part(file);

  const auto read_count = [&] {
    uint64_t count = 0;
    std::memcpy(&count, read(sizeof count).data(), sizeof count);
    return count;
  };
  const uint64_t parts = read_count();
  PythonPacket reply{.json = read(read_count())};
  while (reply.files.size() + 1 < parts) reply.files.push_back(read(read_count()));
  has_answered_ = true;
  return reply;
}

void PythonProcess::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t sent = send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) follow_its_end();
    if (sent > 0) bytes.remove_prefix(static_cast<size_t>(sent));
  }
}

std::string PythonProcess::read(size_t count) {
  std::string bytes(count, '\0');
  for (size_t done = 0; done < count;) {
    // The socket alone does not tell of its end: a process that it forked may hold that open.
    const bool ended = has_ended(pid_);
    pollfd watched{socket_.get(), POLLIN, 0};
    if (poll(&watched, 1, kPollMilliseconds) <= 0) {
      if (ended) follow_its_end();
      continue;
    }
    const ssize_t got = recv(socket_.get(), bytes.data() + done, count - done, 0);
    if (got == 0 || (got < 0 && errno != EINTR)) follow_its_end();
    if (got > 0) done += static_cast<size_t>(got);
  }
  return bytes;
}

void PythonProcess::follow_its_end() {
  int status = 0;
  while (waitpid(pid_, &status, 0) < 0 && errno == EINTR) {
  }
  if (!has_answered_) {
    fail("{} did not start as Python 3.8 or later does; name another with --python", interpreter_.string());
  }
  if (WIFSIGNALED(status)) {
    const rlimit no_core{};
    setrlimit(RLIMIT_CORE, &no_core);
    signal(WTERMSIG(status), SIG_DFL);
    raise(WTERMSIG(status));
  }
  _exit(WEXITSTATUS(status));
}

}  // namespace kilter
