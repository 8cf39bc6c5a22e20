// Runs work in a child process, so that a plugin that crashes or hangs can be reported.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace tenon::cli {

// What a child tells its parent: any number of fields, of any bytes.
using Message = std::vector<std::string>;
using MessageHandler = std::function<void(const Message&)>;

// How a child came to its end.
struct ChildEnd {
  enum class Kind {
    kFinished,  // The work returned.
    kThrew,     // The work threw an exception.
    kSignal,    // A signal killed it.
    kExit,      // Something called exit(), with any code, before the work returned.
    kHang,      // It sent no message within the time limit, and was killed.
  };

  bool finished() const { return kind == Kind::kFinished; }

  Kind kind = Kind::kFinished;
  // The exception's message, or such as "crashed with SIGSEGV (Segmentation fault)", "exited with
  // code 3" and "hung: no answer in 10 s". Empty if it finished.
  std::string description;
  // The last few KiB that it wrote to standard output and standard error. Not made printable.
  std::string output;
};

// Calls `work(send)` in a forked copy of this process, and `receive` here with each message that it
// sends, as they come. Those sent before a crash all arrive. Only one thread at a time may `send`.
//
// The time limit starts anew with each message; 0 means none. The child dies with this process, and
// it and the processes that it started are gone when this returns or `receive` throws.
//
// Threads do not survive a fork, so the caller must not have opened a plugin or a session.
ChildEnd RunInChild(const std::function<void(const MessageHandler& send)>& work,
                    const MessageHandler& receive, double limit_seconds);

}  // namespace tenon::cli
