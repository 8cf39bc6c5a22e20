// The threads of a session, and those that an environment shares.
#include <sched.h>

#include <charconv>

#include "api.h"
#include "base/text.h"

namespace tenon::capi {
namespace {

// As in ONNX Runtime, a negative count means the default, as 0 does.
size_t ThreadCount(int count) { return std::max(count, 0); }

std::optional<int> ParseProcessor(std::string_view text) {
  text = core::Trimmed(text);
  int number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  const bool is_valid = error == std::errc() && end == text.end();
  return is_valid && number >= 1 && number <= CPU_SETSIZE ? std::optional(number - 1)
                                                          : std::nullopt;
}

Result<core::ThreadStarter> StarterOf(const CustomThreads& custom) {
  if (custom.create == nullptr) return core::ThreadStarter();
  if (custom.join == nullptr) {
    return Fail(ErrorCode::kFailed,
                "a function that creates threads is set, and none that joins them");
  }
  return core::ThreadStarter([custom](void (*work)(void*), void* argument) {
    const auto* const thread = custom.create(custom.state, work, argument);
    return thread != nullptr ? [=] { custom.join(thread); } : std::function<void()>();
  });
}

}  // namespace

Result<std::vector<std::vector<int>>> ParseAffinities(std::string_view text) {
  std::vector<std::vector<int>> threads;
  bool is_valid = true;
  for (const std::string_view thread : core::Split(text, ';')) {
    std::vector<int>& processors = threads.emplace_back();
    for (const std::string_view range : core::Split(thread, ',')) {
      const size_t dash = range.find('-');
      const std::optional<int> first = ParseProcessor(range.substr(0, dash));
      const auto last =
          dash == std::string_view::npos ? first : ParseProcessor(range.substr(dash + 1));
      is_valid = is_valid && first && last && *first <= *last;
      for (int i = first.value_or(0); is_valid && i <= last; ++i) processors.push_back(i);
    }
    is_valid = is_valid && !processors.empty();
  }
  if (is_valid && !threads.empty()) return threads;
  return InvalidArgument(
      "expected each thread's processors, from 1 to {}, as in \"1,2;3-6\"; found \"{}\"",
      CPU_SETSIZE, text);
}

Status MakeThreads(const OrtThreadingOptions& threading, bool is_parallel, core::Execution& out) {
  core::ThreadOptions within = threading.within_steps;
  core::ThreadOptions between = threading.between_steps;
  TENON_TRY(within.starter, StarterOf(threading.custom));
  between.starter = within.starter;
  out.denormals_as_zero = threading.denormals_as_zero;
  if (within.count == 0 && within.spin && within.affinities.empty() && !within.starter) {
    out.pool = core::ThreadPool::Shared();
  } else {
    TENON_TRY(out.pool, core::ThreadPool::Create(std::move(within)));
  }
  if (!is_parallel) return {};
  TENON_TRY(out.branch_pool, core::ThreadPool::Create(std::move(between)));
  if (out.branch_pool->thread_count() == 1) out.branch_pool = nullptr;
  return {};
}

// ---- A session's --------------------------------------------------------------------------------

Status SetIntraOpNumThreads(OrtSessionOptions* options, int count) {
  TENON_REQUIRE(options);
  options->threading.within_steps.count = ThreadCount(count);
  return {};
}

Status SetInterOpNumThreads(OrtSessionOptions* options, int count) {
  TENON_REQUIRE(options);
  options->threading.between_steps.count = ThreadCount(count);
  return {};
}

Status DisablePerSessionThreads(OrtSessionOptions* options) {
  TENON_REQUIRE(options);
  options->uses_global_threads = true;
  return {};
}

Status SessionOptionsSetCustomCreateThreadFn(OrtSessionOptions* options,
                                             OrtCustomCreateThreadFn create) {
  TENON_REQUIRE(options);
  options->threading.custom.create = create;
  return {};
}

Status SessionOptionsSetCustomThreadCreationOptions(OrtSessionOptions* options, void* state) {
  TENON_REQUIRE(options);
  options->threading.custom.state = state;
  return {};
}

Status SessionOptionsSetCustomJoinThreadFn(OrtSessionOptions* options, OrtCustomJoinThreadFn join) {
  TENON_REQUIRE(options);
  options->threading.custom.join = join;
  return {};
}

// ---- An environment's ---------------------------------------------------------------------------

Status CreateThreadingOptions(OrtThreadingOptions** out) {
  TENON_REQUIRE(out);
  *out = new OrtThreadingOptions;
  return {};
}

void ReleaseThreadingOptions(OrtThreadingOptions* threading) noexcept { delete threading; }

Status SetGlobalIntraOpNumThreads(OrtThreadingOptions* threading, int count) {
  TENON_REQUIRE(threading);
  threading->within_steps.count = ThreadCount(count);
  return {};
}

Status SetGlobalInterOpNumThreads(OrtThreadingOptions* threading, int count) {
  TENON_REQUIRE(threading);
  threading->between_steps.count = ThreadCount(count);
  return {};
}

Status SetGlobalSpinControl(OrtThreadingOptions* threading, int allow) {
  TENON_REQUIRE(threading);
  if (allow != 0 && allow != 1)
    return InvalidArgument("spin control: expected 0 or 1, found {}", allow);
  threading->within_steps.spin = threading->between_steps.spin = allow == 1;
  return {};
}

Status SetGlobalIntraOpThreadAffinity(OrtThreadingOptions* threading, const char* affinities) {
  TENON_REQUIRE(threading, affinities);
  TENON_TRY(threading->within_steps.affinities, ParseAffinities(affinities));
  return {};
}

Status SetGlobalDenormalAsZero(OrtThreadingOptions* threading) {
  TENON_REQUIRE(threading);
  threading->denormals_as_zero = true;
  return {};
}

Status SetGlobalCustomCreateThreadFn(OrtThreadingOptions* threading,
                                     OrtCustomCreateThreadFn create) {
  TENON_REQUIRE(threading);
  threading->custom.create = create;
  return {};
}

Status SetGlobalCustomThreadCreationOptions(OrtThreadingOptions* threading, void* state) {
  TENON_REQUIRE(threading);
  threading->custom.state = state;
  return {};
}

Status SetGlobalCustomJoinThreadFn(OrtThreadingOptions* threading, OrtCustomJoinThreadFn join) {
  TENON_REQUIRE(threading);
  threading->custom.join = join;
  return {};
}

}  // namespace tenon::capi
