#include "ipc/channel.h"

#include <poll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "base/fail.h"
#include "base/memory.h"

namespace kilter::ipc {
namespace {

// Below this, copying through the socket costs less than mapping.
constexpr size_t kLeastSharedBytes = size_t{64} << 10;

// Followed by the tensors' types and shapes, the message's bytes, and the tensors unless shared.
struct Header {
  uint64_t table_bytes;
  uint64_t message_bytes;
  uint64_t shared_bytes;
  uint64_t is_error;
};

using TensorTable = std::vector<std::pair<DType, Shape>>;

struct alignas(cmsghdr) Control {
  std::array<char, CMSG_SPACE(sizeof(int))> bytes{};
};

std::string_view bytes_of(const Tensor& tensor) { return {tensor.data<char>(), tensor.byte_size()}; }
size_t shared_size(const Tensor& tensor) { return round_up(tensor.byte_size(), kCacheLine); }

// No descriptor if the system refuses, as under a limit on the size of files.
Descriptor share(const std::vector<Tensor>& tensors, size_t total) {
  rlimit limit{};
  if (total < kLeastSharedBytes || getrlimit(RLIMIT_FSIZE, &limit) != 0 || total > limit.rlim_cur) return {};
  Descriptor memory(memfd_create("kilter", MFD_CLOEXEC));
  if (memory.get() < 0 || ftruncate(memory.get(), static_cast<off_t>(total)) != 0) return {};
  size_t offset = 0;
  for (const Tensor& tensor : tensors) {
    for (size_t done = 0; done < tensor.byte_size();) {
      const ssize_t wrote = pwrite(memory.get(), tensor.data() + done, tensor.byte_size() - done,
                                   static_cast<off_t>(offset + done));
      if (wrote <= 0) return {};
      done += static_cast<size_t>(wrote);
    }
    offset += shared_size(tensor);
  }
  return memory;
}

std::vector<Tensor> map_tensors(const Descriptor& memory, size_t total, const TensorTable& table) {
  void* start = mmap(nullptr, total, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, memory.get(), 0);
  if (start == MAP_FAILED) fail("cannot map {} bytes of shared memory: {}", total, system_message());
  const std::shared_ptr<void> mapping(start, [total](void* block) { munmap(block, total); });
  std::vector<Tensor> tensors;
  size_t offset = 0;
  for (const auto& [dtype, shape] : table) {
    tensors.push_back(Tensor::view(dtype, shape, static_cast<std::byte*>(start) + offset, mapping));
    offset += shared_size(tensors.back());
    if (offset > total) fail("a worker's tensors are larger than the memory that holds them");
  }
  return tensors;
}

// After a failed call: whether to try again. False when the other end has closed.
bool may_retry(short events, const Channel::Wait& wait) {
  if (errno == EPIPE || errno == ECONNRESET) return false;
  if (errno != EAGAIN && errno != EINTR) fail("cannot talk to a worker: {}", system_message());
  wait(events);
  return true;
}

}  // namespace

bool Channel::send_bytes(std::string_view bytes, int attachment, const Wait& wait) {
  while (!bytes.empty()) {
    iovec part{const_cast<char*>(bytes.data()), bytes.size()};
    msghdr packet{.msg_iov = &part, .msg_iovlen = 1};
    Control control;
    if (attachment >= 0) {
      packet.msg_control = &control;
      packet.msg_controllen = sizeof control;
      cmsghdr* rights = CMSG_FIRSTHDR(&packet);
      rights->cmsg_len = CMSG_LEN(sizeof attachment);
      rights->cmsg_level = SOL_SOCKET;
      rights->cmsg_type = SCM_RIGHTS;
      std::memcpy(CMSG_DATA(rights), &attachment, sizeof attachment);
    }
    const ssize_t sent = sendmsg(socket(), &packet, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent >= 0) {
      bytes.remove_prefix(static_cast<size_t>(sent));
      attachment = -1;
    } else if (!may_retry(POLLOUT, wait)) {
      return false;
    }
  }
  return true;
}

bool Channel::receive_bytes(void* bytes, size_t count, Descriptor& attachment, const Wait& wait) {
  for (size_t done = 0; done < count;) {
    iovec part{static_cast<char*>(bytes) + done, count - done};
    Control control;
    msghdr packet{
        .msg_iov = &part, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
    const ssize_t got = recvmsg(socket(), &packet, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (got == 0 || (got < 0 && !may_retry(POLLIN, wait))) return false;
    if (got < 0) continue;
    done += static_cast<size_t>(got);
    if (const cmsghdr* rights = CMSG_FIRSTHDR(&packet)) {
      int number = -1;
      std::memcpy(&number, CMSG_DATA(rights), sizeof number);
      attachment = Descriptor(number);
    }
  }
  return true;
}

bool Channel::send(const Message& message, bool is_error, const Wait& wait) {
  TensorTable entries;
  size_t total = 0;
  for (const Tensor& tensor : message.tensors_) {
    entries.emplace_back(tensor.dtype(), tensor.shape());
    total += shared_size(tensor);
  }
  const Message table = Message::of(entries);
  const Descriptor memory = share(message.tensors_, total);
  const bool shared = memory.get() >= 0;
  const Header header{table.bytes_.size(), message.bytes_.size(), shared ? total : 0, is_error};

  const std::string start = std::string(reinterpret_cast<const char*>(&header), sizeof header) + table.bytes_;
  if (!send_bytes(start, memory.get(), wait) || !send_bytes(message.bytes_, -1, wait)) return false;
  return shared || std::ranges::all_of(message.tensors_, [&](const Tensor& tensor) {
           return send_bytes(bytes_of(tensor), -1, wait);
         });
}

std::optional<Channel::Received> Channel::receive(const Wait& wait) {
  Descriptor memory;
  const auto fill = [&](void* bytes, size_t count) { return receive_bytes(bytes, count, memory, wait); };
  const auto fill_message = [&](Message& message, size_t count) {
    message.bytes_.resize(count);
    return fill(message.bytes_.data(), count);
  };

  Header header{};
  Message table;
  Message message;
  if (!fill(&header, sizeof header) || !fill_message(table, header.table_bytes) ||
      !fill_message(message, header.message_bytes)) {
    return std::nullopt;
  }
  const auto entries = table.take<TensorTable>();
  if (header.shared_bytes > 0) {
    message.tensors_ = map_tensors(memory, header.shared_bytes, entries);
  } else {
    for (const auto& [dtype, shape] : entries) {
      Tensor& tensor = message.tensors_.emplace_back(dtype, shape);
      if (!fill(tensor.data(), tensor.byte_size())) return std::nullopt;
    }
  }
  return Received{std::move(message), header.is_error != 0};
}

}  // namespace kilter::ipc
