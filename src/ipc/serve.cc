#include "ipc/serve.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <new>

#include "ipc/channel.h"

namespace kilter::ipc {

int serve(const std::function<Message(Message& request)>& handle) {
  // The parent may have died before the signal was asked for. It is the process that made the socket.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  ucred parent{};
  socklen_t size = sizeof parent;
  if (getsockopt(kWorkerSocket, SOL_SOCKET, SO_PEERCRED, &parent, &size) != 0 || parent.pid != getppid()) {
    std::fputs("This program is a part of kilter, which starts it. Try: kilter --help\n", stderr);
    return 2;
  }
  fcntl(kWorkerSocket, F_SETFD, FD_CLOEXEC);
  std::setvbuf(stdout, nullptr, _IONBF, 0);  // or a crash would take a library's last words with it

  Channel channel{Descriptor(kWorkerSocket)};
  const Channel::Wait wait = [](short events) {
    pollfd watched{kWorkerSocket, events, 0};
    poll(&watched, 1, -1);
  };
  while (std::optional<Channel::Received> request = channel.receive(wait)) {
    Message reply;
    bool is_error = true;
    try {
      reply = handle(request->message);
      is_error = false;
    } catch (const std::bad_alloc&) {
      reply = Message::of("out of memory");
    } catch (const std::exception& error) {
      reply = Message::of(error.what());
    }
    if (!channel.send(reply, is_error, wait)) break;
  }
  return 0;
}

}  // namespace kilter::ipc
