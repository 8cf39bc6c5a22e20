// RunInChild() watches one child, and a process that forks had better have no threads. So the
// command has one child, which forks into `count` supervisors, and each of those keeps one worker.
#include "check/workers.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <optional>
#include <set>
#include <utility>

#include "check/progress.h"
#include "child.h"
#include "error.h"

namespace tenon::cli::check {
namespace {

// A message is a job's index alone when the job starts, and with its verdict when it ends.
Message Started(size_t job) { return {std::to_string(job)}; }

Message Ended(size_t job, const Verdict& verdict) {
  return {std::to_string(job), std::to_string(static_cast<int>(verdict.grade)), verdict.detail,
          verdict.needs_constants ? "constants" : "", verdict.output};
}

size_t JobIn(const Message& message) { return std::stoul(message[0]); }

std::optional<Verdict> VerdictIn(const Message& message) {
  if (message.size() == 1) return std::nullopt;
  return Verdict{static_cast<Grade>(std::stoi(message[1])), message[2], !message[3].empty(),
                 message[4]};
}

// What the supervisors and workers have in common.
struct Shared {
  std::atomic<size_t> next_job;
  pthread_mutex_t sending;  // Only supervisors take it, because a worker may die at any time.

  // It lasts as long as this process and those that it forks.
  static Shared& Make() {
    void* const memory =
        mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) Fail("cannot share memory: {}", std::strerror(errno));
    Shared& shared = *new (memory) Shared{};
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutex_init(&shared.sending, &attributes);
    return shared;
  }
};

void Work(const Workers& workers, std::span<const Job> jobs, Shared& shared,
          const MessageHandler& send) {
  bool started = false;
  for (size_t job = shared.next_job++; job < jobs.size(); job = shared.next_job++) {
    send(Started(job));
    if (!std::exchange(started, true)) workers.start();
    const Verdict verdict = jobs[job].run();
    send(Ended(job, verdict));
    if (IsFailure(verdict.grade)) return;
  }
}

Grade GradeOf(const ChildEnd& end) {
  if (end.kind == ChildEnd::Kind::kThrew) return Grade::kFailed;
  return end.kind == ChildEnd::Kind::kHang ? Grade::kHung : Grade::kCrashed;
}

void Supervise(const Workers& workers, std::span<const Job> jobs, Shared& shared,
               const MessageHandler& send) {
  std::optional<size_t> running;
  const auto relay = [&](const Message& message) {
    running = VerdictIn(message) ? std::nullopt : std::optional(JobIn(message));
    pthread_mutex_lock(&shared.sending);
    send(message);
    pthread_mutex_unlock(&shared.sending);
  };
  const auto work = [&](const MessageHandler& report) { Work(workers, jobs, shared, report); };
  while (shared.next_job < jobs.size()) {
    const ChildEnd end = RunInChild(work, relay, workers.limit_seconds);
    if (running) relay(Ended(*running, {GradeOf(end), end.description, false, end.output}));
  }
}

void StartSupervisors(const Workers& workers, std::span<const Job> jobs,
                      const MessageHandler& send) {
  Shared& shared = Shared::Make();
  for (int64_t i = 1; i < std::min<int64_t>(workers.count, std::ssize(jobs)); ++i) {
    if (fork() != 0) continue;  // If it fails, the others do its share.
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    Judge([&] { Supervise(workers, jobs, shared, send); });
    _exit(0);
  }
  Supervise(workers, jobs, shared, send);
  while (wait(nullptr) > 0 || errno == EINTR) continue;
}

}  // namespace

std::vector<Verdict> Workers::Run(std::string_view title, std::span<const Job> jobs) const {
  std::vector<Verdict> verdicts(jobs.size(), {Grade::kCrashed, "its process was lost"});
  std::set<size_t> running;
  size_t done = 0;
  ProgressBar bar(title, jobs.size());
  const auto receive = [&](const Message& message) {
    const size_t job = JobIn(message);
    if (std::optional<Verdict> verdict = VerdictIn(message)) {
      verdicts.at(job) = *std::move(verdict);
      running.erase(job);
      ++done;
    } else {
      running.insert(job);
    }
    // The oldest, which is the one to know of when it hangs.
    if (!running.empty()) bar.Show(done, jobs[*running.begin()].name);
  };
  const auto work = [&](const MessageHandler& send) { StartSupervisors(*this, jobs, send); };
  const ChildEnd end = RunInChild(work, receive, /*limit_seconds=*/0);
  if (!end.finished()) Fail("cannot run the {}: {}", title, end.description);
  return verdicts;
}

}  // namespace tenon::cli::check
