// The host's services that need no graph or step: errors, logging and threads.
#pragma once

#include <tenon/plugin.h>
#include <tenon/plugin/result.h>

#include <algorithm>
#include <type_traits>

namespace tenon::plugin {
namespace detail {

// Set by the entry point. Hidden, so that each plugin has its own.
[[gnu::visibility("hidden")]] inline const TenonHost* host = nullptr;

inline TenonError* ToError(const Status& status) noexcept {
  if (status.ok()) return nullptr;
  return host->make_error(static_cast<TenonErrorCode>(status.code()), status.message().c_str());
}

inline Status FromError(TenonError* error) {
  if (error == nullptr) return {};
  const std::unique_ptr<TenonError, void (*)(TenonError*)> owner(error, host->release_error);
  return {static_cast<ErrorCode>(host->error_code(error)), host->error_message(error)};
}

// Calls a function that returns Status or nothing.
template <class F, class... Args>
Status CallForStatus(F& function, Args&&... args) {
  if constexpr (std::is_void_v<std::invoke_result_t<F&, Args...>>) {
    function(std::forward<Args>(args)...);
    return {};
  } else {
    return function(std::forward<Args>(args)...);
  }
}

// Stands at every entry from the host, so that no exception leaves the plugin.
template <class F>
TenonError* Guard(F&& function) noexcept {
  try {
    return ToError(CallForStatus(function));
  } catch (...) {
    return ToError(StatusFromException());
  }
}

}  // namespace detail

inline void Log(TenonSeverity severity, const char* source, const std::string& message) {
  detail::host->log(severity, source, message.c_str());
}

// A borrowed handle to the session's threads. Bodies return Status or nothing.
class ThreadPool {
 public:
  explicit ThreadPool(TenonThreadPool* pool) : pool_(pool) {}

  int64_t thread_count() const { return static_cast<int64_t>(detail::host->thread_count(pool_)); }

  // Calls body(index, worker) for each index below `count`. `worker` selects per-thread scratch.
  template <class F>
  Status For(int64_t count, F body) const {
    if (count <= 0) return {};
    const auto call = [](void* state, size_t index, size_t worker) {
      return detail::Guard([&] {
        return (*static_cast<F*>(state))(static_cast<int64_t>(index), static_cast<int64_t>(worker));
      });
    };
    return detail::FromError(
        detail::host->parallel_for(pool_, static_cast<size_t>(count), call, &body));
  }

  // Calls body(begin, end) on ranges that cover [0, count). `grain` is the least number of items
  // that is worth a thread; ranges start at multiples of it. How they are cut depends on the
  // arguments and the thread count alone.
  template <class F>
  Status ForRanges(int64_t count, int64_t grain, F body) const {
    if (count <= 0) return {};
    constexpr int64_t kRangesPerThread = 4;
    grain = std::max<int64_t>(grain, 1);
    const int64_t grains = count / grain;
    const int64_t threads = grains < 2 ? 1 : thread_count();
    if (threads == 1) return detail::CallForStatus(body, int64_t{0}, count);
    const int64_t ranges = std::min(grains, threads * kRangesPerThread);
    return For(ranges, [&](int64_t range, int64_t) {
      const int64_t end = range + 1 == ranges ? count : grains * (range + 1) / ranges * grain;
      return body(grains * range / ranges * grain, end);
    });
  }

 private:
  TenonThreadPool* pool_;
};

}  // namespace tenon::plugin
