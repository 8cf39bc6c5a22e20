#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <set>
#include <thread>

#include "base/abi_error.h"
#include "base/cpu_budget.h"
#include "base/text.h"
#include "base/thread_pool.h"
#include "host/provider_request.h"

namespace tenon::core {
namespace {

template <class F>
Status For(ThreadPool& pool, size_t count, F body) {
  const auto call = [](void* state, size_t index, size_t worker) {
    return ToError((*static_cast<F*>(state))(index, worker));
  };
  return FromError(pool.For(count, call, &body));
}

// Whether each index was visited once, with no worker number in two places at a time.
bool VisitsEachOnce(ThreadPool& pool, size_t count) {
  std::vector<int> visits(count);
  std::vector<std::atomic<bool>> busy(pool.thread_count());
  const Status status = For(pool, count, [&](size_t index, size_t worker) {
    if (busy.at(worker).exchange(true)) return InvalidArgument("worker {} overlaps", worker);
    ++visits[index];
    busy[worker] = false;
    return Status();
  });
  return status.ok() && visits == std::vector<int>(count, 1);
}

// Returns only if all the pool's threads are inside one loop at once.
size_t ThreadsThatMeet(ThreadPool& pool) {
  std::atomic<size_t> arrived = 0;
  std::vector<std::thread::id> ids(pool.thread_count());
  static_cast<void>(For(pool, ids.size(), [&](size_t index, size_t) {
    ids[index] = std::this_thread::get_id();
    for (++arrived; arrived < ids.size();) std::this_thread::yield();
    return Status();
  }));
  return std::set(ids.begin(), ids.end()).size();
}

TEST(ThreadPool, VisitsEachIndexOnce) {
  for (const size_t threads : {1, 2, 3, 8}) {
    ThreadPool pool({.count = threads});
    for (size_t count = 0; count < 200; ++count) EXPECT_TRUE(VisitsEachOnce(pool, count)) << count;
  }
}

TEST(ThreadPool, WakesThreadsThatWentToSleep) {
  ThreadPool pool({.count = 3});
  for (int round = 0; round < 3; ++round) {
    EXPECT_EQ(ThreadsThatMeet(pool), 3);
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
}

TEST(ThreadPool, NestsAndServesManyCallers) {
  ThreadPool pool({.count = 3});
  std::atomic<int> good = 0;
  const auto nest = [&] {
    for (int round = 0; round < 50; ++round) {
      static_cast<void>(For(pool, 5, [&](size_t, size_t) {
        good += VisitsEachOnce(pool, 7) ? 1 : 0;
        return Status();
      }));
    }
  };
  {
    const std::jthread callers[] = {std::jthread(nest), std::jthread(nest), std::jthread(nest)};
  }
  EXPECT_EQ(good, 3 * 50 * 5);
}

TEST(ThreadPool, ReturnsAnErrorAndStaysUsable) {
  ThreadPool pool({.count = 4});
  const Status status = For(pool, 1000, [](size_t index, size_t) {
    return index % 100 == 7 ? InvalidArgument("no sevens") : Status();
  });
  ASSERT_FALSE(status.ok());
  EXPECT_EQ(status.message(), "no sevens");
  EXPECT_TRUE(VisitsEachOnce(pool, 1000));
}

// ThreadSanitizer itself cannot start threads in the child of a process that has several.
#ifndef __SANITIZE_THREAD__
TEST(ThreadPool, HasThreadsAgainInAForkedChild) {
  ThreadPool pool({.count = 2});
  ASSERT_EQ(ThreadsThatMeet(pool), 2);
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(static_cast<int>(ThreadsThatMeet(pool)));
  }
  int status = 0;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_TRUE(WIFEXITED(status) && WEXITSTATUS(status) == 2) << status;
}
#endif

std::optional<size_t> QuotaWith(const std::vector<std::pair<std::string, std::string>>& files) {
  const std::filesystem::path root = testing::TempDir() + "cgroup" + std::to_string(getpid());
  for (const auto& [path, text] : files) {
    create_directories((root / path).parent_path());
    std::ofstream(root / path) << text;
  }
  const std::optional<size_t> quota = CgroupCpuQuota(root);
  remove_all(root);
  return quota;
}

TEST(CpuBudget, FollowsTheTightestQuota) {
  EXPECT_EQ(QuotaWith({}), std::nullopt);
  EXPECT_EQ(QuotaWith({{"proc/self/cgroup", "0::/\n"}, {"sys/fs/cgroup/cpu.max", "max 100000\n"}}),
            std::nullopt);
  EXPECT_EQ(QuotaWith({{"proc/self/cgroup", "0::/pods/a\n"},
                       {"sys/fs/cgroup/pods/cpu.max", "250000 100000\n"},
                       {"sys/fs/cgroup/pods/a/cpu.max", "800000 100000\n"}}),
            3);
  // In a version 1 container, the process's own group is mounted as the root.
  EXPECT_EQ(QuotaWith({{"proc/self/cgroup", "5:memory:/x\n4:cpu,cpuacct:/docker/1f\n"},
                       {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "200000\n"},
                       {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"}}),
            2);
}

TEST(Text, PrintableEscapesControlsOnly) {
  EXPECT_EQ(Printable("caf\xc3\xa9 \xc2\xa9"), "caf\xc3\xa9 \xc2\xa9");
  EXPECT_EQ(Printable("a\x1b[2J\n\xc2\x9b"), "a\\x1b[2J\\x0a\\xc2\\x9b");
  EXPECT_EQ(Printable("\xff\xc3(\xe2\x80\xa8"), R"(\xff\xc3(\xe2\x80\xa8)");
}

TEST(ProviderList, ReadsNamesAndOptions) {
  const auto list = ParseProviderList("openvino:device=GPU:cache=/a=b, cpu,");
  ASSERT_TRUE(list.ok());
  ASSERT_EQ(list->size(), 2);
  EXPECT_EQ(list->front().name, "openvino");
  EXPECT_EQ(list->front().options,
            (decltype(ProviderRequest::options){{"device", "GPU"}, {"cache", "/a=b"}}));
  EXPECT_EQ(list->back().name, "cpu");
  for (const char* bad : {"cpu:threads", ":a=b", "device=GPU"}) {
    EXPECT_FALSE(ParseProviderList(bad).ok()) << bad;
  }
}

}  // namespace
}  // namespace tenon::core
