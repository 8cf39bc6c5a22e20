// Rules about the lifetimes of sessions, and about threads.
#include <dlfcn.h>
#include <malloc.h>

#include <algorithm>
#include <latch>
#include <optional>
#include <thread>

#include "check/rules.h"
#include "error.h"

namespace tenon::cli::check {
namespace {

constexpr int kThreads = 4;

// Calls `work(i)` on each of `count` new threads at once, and ends as the first that does not pass.
void OnThreads(int count, const std::function<void(int)>& work) {
  std::vector<Verdict> verdicts(count);
  std::vector<std::thread> threads(count);
  std::latch ready(count);
  for (int i = 0; i < count; ++i) {
    threads[i] = std::thread([&, i] {
      ready.arrive_and_wait();
      verdicts[i] = Judge([&] { work(i); });
    });
  }
  for (std::thread& thread : threads) thread.join();
  for (const Verdict& verdict : verdicts) {
    if (verdict.grade != Grade::kPassed) Conclude(verdict.grade, verdict.detail);
  }
}

// The C library counts the small blocks that it keeps aside for a thread as in use. Their number
// can creep up for hundreds of calls, like a leak, unless it is at its limit of 7 for each size.
void FillThreadCache() {
  for (size_t size = 24; size <= 1032; size += 16) {
    void* volatile blocks[16];
    for (auto& block : blocks) block = std::malloc(size);
    for (auto& block : blocks) std::free(block);
  }
}

int64_t HeapInUse() {
  // A sanitizer replaces the allocator, and the C library's count with it.
  void* const counter = dlsym(RTLD_DEFAULT, "__sanitizer_get_current_allocated_bytes");
  if (counter != nullptr) return static_cast<int64_t>(reinterpret_cast<size_t (*)()>(counter)());
  FillThreadCache();
  const struct mallinfo2 heap = mallinfo2();
  return static_cast<int64_t>(heap.uordblks + heap.hblkhd);
}

// Caches and pools grow at first and then stop, so only growth in every round is a leak.
void ExpectNoGrowth(std::string_view unit, int per_round, const std::function<void()>& work) {
  constexpr int kRounds = 8;
  constexpr int64_t kSmallestLeak = 16;
  int64_t least = INT64_MAX;
  for (int round = 0; round < kRounds; ++round) {
    const int64_t before = HeapInUse();
    for (int i = 0; i < per_round; ++i) work();
    least = std::min(least, (HeapInUse() - before) / per_round);
    if (least < kSmallestLeak) return;
  }
  Conclude(Grade::kWrong,
           fmt::format("the heap grows by {} bytes or more with each {}", least, unit));
}

// While it lives, memory that is freed is overwritten.
class FreedMemorySpoiler {
 public:
  FreedMemorySpoiler() { mallopt(M_PERTURB, kFill); }
  FreedMemorySpoiler(const FreedMemorySpoiler&) = delete;
  FreedMemorySpoiler& operator=(const FreedMemorySpoiler&) = delete;
  ~FreedMemorySpoiler() { mallopt(M_PERTURB, 0); }

  // The C library keeps some small blocks of each size aside, as they are.
  void SpoilSmallBlocks() {
    for (size_t size = 16; size <= 1024; size += 16) {
      for (int i = 0; i < 16; ++i) blocks_.emplace_back(size, kFill);
    }
  }

 private:
  static constexpr char kFill = 0x7b;  // A huge number, as a float and as an integer.
  std::vector<std::vector<char>> blocks_;
};

}  // namespace

void CheckOutputsOutlive(const Subject& subject, const Exercise& exercise) {
  const Session other = subject.OpenOwn(exercise);
  std::optional<Session> session = subject.Open(exercise);
  const std::vector<Value> outputs = session->Run(ToValues(exercise.data().inputs));
  const auto expect_right = [&] {
    ExpectClose(ToArrays(other, outputs), exercise.data().outputs, exercise.tolerance);
  };
  const FreedMemorySpoiler spoiler;
  // Other values may be invalid ones, which is no matter here.
  Judge([&] { Evaluate(*session, Rotated(exercise.data().inputs, 1)); });
  During("after the next run", expect_right);
  session.reset();
  During("after the session was released", expect_right);
}

void CheckSessionOrder(const Subject& subject, const Exercise& exercise) {
  const FreedMemorySpoiler spoiler;
  std::optional<Session> sessions[3];
  // Each mention of a session makes it, or else releases it.
  for (const int index : {0, 1, 2, 0, 2, 0, 1, 2, 2, 0, 1, 0, 1, 0}) {
    const bool makes = !sessions[index];
    sessions[index] = makes ? std::optional(subject.OpenOwn(exercise)) : std::nullopt;
    During(makes ? "after a session was made" : "after another session was released", [&] {
      for (const std::optional<Session>& session : sessions) {
        if (session) ExpectRight(*session, exercise);
      }
    });
  }
}

void CheckModelReleased(const Subject& subject, const Exercise& exercise) {
  const auto load_and_run = [&](const Exercise& form) {
    FreedMemorySpoiler spoiler;
    const Session session = subject.OpenOwn(Exercise(form));
    spoiler.SpoilSmallBlocks();
    During("after the model and its graph were freed", [&] { ExpectRight(session, form); });
  };
  const Verdict with_weights = Judge([&] { load_and_run(exercise.WithConstantWeights()); });
  if (IsFailure(with_weights.grade)) Conclude(with_weights.grade, with_weights.detail);
  if (with_weights.grade != Grade::kPassed) load_and_run(exercise);
}

void CheckConstantWeights(const Subject& subject, const Exercise& exercise) {
  if (exercise.weights.empty()) Conclude(Grade::kSkipped, "it has no weights among its inputs");
  const Exercise form = exercise.WithConstantWeights();
  const Session session = subject.OpenOwn(form);
  ExpectRight(session, form);
  During("in the second run", [&] { ExpectRight(session, form); });
}

void CheckLeaks(const Subject& subject, const Exercise& exercise) {
  const std::vector<NamedValue> inputs = ToValues(exercise.data().inputs);
  const Session session = subject.OpenOwn(exercise);
  ExpectNoGrowth("run", 50, [&] { session.Run(inputs); });
  ExpectNoGrowth("session", 4, [&] { subject.Open(exercise).Run(inputs); });
}

void CheckRepeatable(const Subject& subject, const Exercise& exercise) {
  const Session session = subject.OpenOwn(exercise);
  const std::vector<NamedArray> first = Evaluate(session, exercise.data().inputs);
  for (int run = 2; run <= 4; ++run) {
    During(fmt::format("run {} differs from the first", run), [&] {
      const std::vector<NamedArray> again = Evaluate(session, exercise.data().inputs);
      ExpectClose(again, first, Tolerance{});
      for (size_t i = 0; i < first.size(); ++i) {
        // Narrower elements may leave bits of the last byte over.
        if (BitsOf(first[i].array.type) < 8 || again[i].array.bytes == first[i].array.bytes)
          continue;
        Conclude(Grade::kWrong,
                 fmt::format("output \"{}\": the bits of a zero or a NaN", first[i].name));
      }
    });
  }
}

void CheckConcurrentRuns(const Subject& subject, const Exercise& exercise) {
  constexpr int kRuns = 16;
  const Session session = subject.OpenOwn(exercise);
  // Threads with equal inputs could share a buffer and not show it.
  std::vector<DataSet> data(kThreads, exercise.data());
  for (int i = 1; i < kThreads; ++i) {
    const Feeds inputs = Rotated(exercise.data().inputs, i);
    Judge([&] { data[i] = {inputs, Evaluate(session, inputs)}; });
  }
  OnThreads(kThreads, [&](int i) {
    const std::vector<NamedValue> inputs = ToValues(data[i].inputs);
    std::vector<std::vector<Value>> runs(kRuns);
    for (std::vector<Value>& outputs : runs) outputs = session.Run(inputs);
    for (const std::vector<Value>& outputs : runs) {
      ExpectClose(ToArrays(session, outputs), data[i].outputs, exercise.tolerance);
    }
  });
}

void CheckConcurrentSessions(const Subject& subject, const Exercise& exercise) {
  OnThreads(kThreads, [&](int) {
    for (int i = 0; i < 2; ++i) ExpectRight(subject.OpenOwn(exercise), exercise);
  });
}

void CheckThreadHandoff(const Subject& subject, const Exercise& exercise) {
  std::optional<Session> session;
  OnThreads(1, [&](int) { session = subject.OpenOwn(exercise); });
  During("on another thread than the one that made the session", [&] {
    OnThreads(1, [&](int) { ExpectRight(*session, exercise); });
    ExpectRight(*session, exercise);
  });
  OnThreads(1, [&](int) { session.reset(); });
  During("after a session was released on another thread",
         [&] { ExpectRight(subject.Open(exercise), exercise); });
}

}  // namespace tenon::cli::check
