#include "base/cleanup.h"

#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>

namespace kilter {
namespace {

// Lock-free and of a fixed size, because a signal handler reads it.
struct Slot {
  std::atomic<bool> taken;
  std::atomic<const char*> path;
  std::atomic<pid_t> child;
};
std::array<Slot, 256> slots;

void clean_up_and_die(int signal_number) {
  // Children first: one of them may be writing a file.
  for (const Slot& slot : slots) {
    const pid_t child = slot.child;
    if (child <= 0) continue;
    kill(-child, SIGKILL);  // what it has started, if it leads a process group
    if (kill(child, SIGKILL) == 0) waitpid(child, nullptr, 0);
  }
  for (const Slot& slot : slots) {
    if (const char* path = slot.path) unlink(path);
  }
  // Dying of the signal itself tells a shell to stop its script too.
  signal(signal_number, SIG_DFL);
  raise(signal_number);
}

}  // namespace

CleanupEntry CleanupEntry::claim(const char* path, pid_t child) {
  CleanupEntry entry;
  for (size_t index = 0; index < slots.size() && entry.slot_ < 0; ++index) {
    if (slots[index].taken.exchange(true)) continue;
    slots[index].path = path;
    slots[index].child = child;
    entry.slot_ = static_cast<int>(index);
  }
  return entry;
}

CleanupEntry CleanupEntry::for_file(const char* path) { return claim(path, 0); }
CleanupEntry CleanupEntry::for_child(pid_t child) { return claim(nullptr, child); }

CleanupEntry::~CleanupEntry() {
  if (slot_ < 0) return;
  slots[slot_].path = nullptr;
  slots[slot_].child = 0;
  slots[slot_].taken = false;
}

void clean_up_on_signals() {
  for (const int signal_number : {SIGINT, SIGTERM, SIGHUP, SIGPIPE}) {
    // One that is ignored stays so, as under nohup.
    if (signal(signal_number, clean_up_and_die) == SIG_IGN) signal(signal_number, SIG_IGN);
  }
  // A file size limit then fails the write, as a full disk does.
  signal(SIGXFSZ, SIG_IGN);
}

}  // namespace kilter
