#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <map>
#include <random>

#include "memory/arena.h"
#include "memory/buffer_planner.h"
#include "memory/pool.h"
#include "memory/value.h"

namespace tenon::core {
namespace {

// A program in which step i writes buffer i + 1. Buffer 0 is the caller's input.
class Script {
 public:
  enum Op { kCompute, kInPlace, kView, kConcat };

  explicit Script(size_t input_size) : buffers{{BufferUse::kForeign, 0, input_size}} {}

  // `size` is ignored where the inputs determine it.
  int32_t Add(Op op, const std::vector<int32_t>& inputs, size_t size = 0, size_t offset = 0) {
    const auto step = static_cast<uint32_t>(steps_.size());
    const auto& reads = steps_.emplace_back(op, inputs, offset).inputs;
    const auto request = [&](TenonPlacement placement, int32_t input, size_t at) {
      requests.push_back({placement, step, step + 1, static_cast<uint32_t>(input), at, reads});
    };
    if (op == kView) request(TENON_PLACE_VIEW, reads[0], offset);
    if (op == kInPlace) request(TENON_PLACE_OVERWRITE, reads[0], 0);
    if (op == kInPlace || op == kConcat) size = op == kConcat ? 0 : buffers[reads[0]].size;
    for (const int32_t input : reads) {
      buffers[input].last_step = step;
      if (op != kConcat) continue;
      request(TENON_PLACE_INPUT_INSIDE, input, size);
      size += buffers[input].size;
    }
    buffers.push_back({BufferUse::kTemporary, 0, size, step, step});
    return static_cast<int32_t>(step + 1);
  }

  BufferPlan Plan() const { return PlanBuffers(buffers, requests, 1); }

  // Runs the steps in the planned memory, with a label in each byte. Returns whether every step,
  // and the caller afterwards, finds the labels that it should, and nothing forbidden is written.
  bool Survives(const BufferPlan& plan) {
    memory_ = {{BufferPlace::kArena, Bytes(plan.arena_sizes[0])}};
    for (int32_t i = 0; i < std::ssize(buffers); ++i) {
      if (plan.places[i].holder == i) memory_[i].resize(buffers[i].size);
    }
    expected_ = {Fresh(buffers[0].size)};
    Write(plan, 0);
    for (const auto& [op, inputs, offset] : steps_) {
      const auto output = static_cast<int32_t>(expected_.size());
      const auto all_intact = [&, &inputs = inputs](size_t first) {
        return std::all_of(inputs.begin() + first, inputs.end(),
                           [&](int32_t input) { return IsIntact(plan, input); });
      };
      if (!all_intact(0)) return false;
      Bytes result = op == kConcat ? Bytes() : Fresh(buffers[output].size);
      if (op == kView)
        std::copy_n(expected_[inputs[0]].begin() + offset, result.size(), result.begin());
      for (const int32_t input : op == kConcat ? inputs : std::vector<int32_t>()) {
        result.insert(result.end(), expected_[input].begin(), expected_[input].end());
      }
      expected_.push_back(result);
      if (op != kView) Write(plan, output);
      // A step goes on reading while it writes, save the one input that it offered.
      if (!all_intact(op == kInPlace ? 1 : 0) || !IsIntact(plan, output)) return false;
    }
    for (int32_t i = 0; i < std::ssize(buffers); ++i) {
      if (buffers[i].kind != BufferUse::kTemporary && !IsIntact(plan, i)) return false;
    }
    return true;
  }

  std::vector<BufferUse> buffers;
  std::vector<SharingRequest> requests;

 private:
  using Bytes = std::vector<int>;
  struct Step {
    Step(Op o, std::vector<int32_t> i, size_t at) : op(o), inputs(std::move(i)), offset(at) {}
    Op op;
    std::vector<int32_t> inputs;
    size_t offset;
  };

  Bytes Fresh(size_t size) {
    Bytes bytes(size);
    for (int& byte : bytes) byte = ++labels_;
    return bytes;
  }
  int& At(const BufferPlan& plan, int32_t buffer, size_t i) {
    return memory_.at(plan.places[buffer].holder).at(plan.places[buffer].offset + i);
  }
  void Write(const BufferPlan& plan, int32_t buffer) {
    for (size_t i = 0; i < buffers[buffer].size; ++i) At(plan, buffer, i) = expected_[buffer][i];
  }
  bool IsIntact(const BufferPlan& plan, int32_t buffer) {
    for (size_t i = 0; i < buffers[buffer].size; ++i) {
      if (At(plan, buffer, i) != expected_[buffer][i]) return false;
    }
    return true;
  }

  std::deque<Step> steps_;
  std::map<int32_t, Bytes> memory_;
  std::vector<Bytes> expected_;
  int labels_ = 0;
};

TEST(BufferPlanner, RandomProgramsNeverLoseALiveByte) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 3000; ++trial) {
    Script script(8);
    for (size_t steps = 1 + random() % 14; steps > 0; --steps) {
      std::vector<int32_t> inputs(1 + random() % 3);
      const size_t known = script.buffers.size();
      for (int32_t& input : inputs) input = known - 1 - random() % std::min<size_t>(known, 4);
      auto op = static_cast<Script::Op>(random() % 4);
      const size_t whole = script.buffers[inputs[0]].size;
      if (op == Script::kConcat && whole > 100) op = Script::kCompute;
      const size_t offset = random() % 2 * (random() % (whole + 1));
      const int32_t output = op == Script::kView ? script.Add(op, inputs, whole - offset, offset)
                                                 : script.Add(op, inputs, random() % 3 * 40);
      if (random() % 5 == 0) script.buffers[output].kind = BufferUse::kKept;
    }
    ASSERT_TRUE(script.Survives(script.Plan())) << "trial " << trial;
  }
}

TEST(BufferPlanner, AChainNeedsTwoBuffersOrOneInPlace) {
  for (const Script::Op op : {Script::kCompute, Script::kInPlace}) {
    Script script(640);
    for (int32_t i = 0; i < 1000; ++i) script.Add(op, {i}, 640);
    EXPECT_EQ(script.Plan().arena_sizes[0], op == Script::kCompute ? 1280 : 640);
  }
}

TEST(BufferPlanner, ProducersWriteStraightIntoAKeptConcat) {
  Script script(8);
  const int32_t left = script.Add(Script::kCompute, {0}, 24);
  const int32_t right = script.Add(Script::kInPlace, {script.Add(Script::kCompute, {0}, 16)});
  const int32_t joined = script.Add(Script::kConcat, {left, right});
  script.buffers[joined].kind = BufferUse::kKept;
  const BufferPlan plan = script.Plan();
  EXPECT_EQ(plan.arena_sizes[0], 0);
  EXPECT_EQ(plan.places[right].holder, joined);
  EXPECT_EQ(plan.places[right].offset, 24);
}

TEST(BufferPlanner, ReportsAnArenaThatOverflows) {
  const std::vector<BufferUse> huge(64, {BufferUse::kTemporary, 0, size_t{1} << 59});
  EXPECT_EQ(PlanBuffers(huge, {}, 1).arena_sizes[0], SIZE_MAX);
}

TEST(Arena, GivesMemoryBackAfterAnOutsizedRun) {
  Arena arena(HostAllocator());
  const auto run = [&](size_t size) {
    ASSERT_TRUE(arena.Reserve(size).ok());
    arena.EndRun();
  };
  run(64 << 20);
  run(1 << 20);
  EXPECT_EQ(arena.size(), 64 << 20);
  for (int i = 0; i < 100; ++i) run(1 << 20);
  EXPECT_EQ(arena.size(), 1 << 20);
}

TEST(Pool, KeepsBlocksApartAndWithinItsLimit) {
  constexpr size_t kLimit = 1 << 20;
  for (const bool doubles : {false, true}) {
    Pool pool({.limit = kLimit, .doubles = doubles, .first_region = 5000, .second_region = 9000});
    std::mt19937 random(7);
    std::map<char*, size_t> live;
    size_t refusals = 0;
    for (int i = 0; i < 5000; ++i) {
      if (!live.empty() && random() % 5 < 2) {
        const auto block = std::next(live.begin(), std::ptrdiff_t(random() % live.size()));
        pool.Free(block->first);
        live.erase(block);
        continue;
      }
      const size_t size = 1 + random() % (size_t{1} << random() % 17);
      const Result<void*> address = pool.Allocate(size);
      refusals += address.ok() ? 0 : 1;
      if (!address.ok()) continue;
      char* const start = static_cast<char*>(*address);
      std::fill_n(start, size, 1);
      ASSERT_EQ(reinterpret_cast<uintptr_t>(start) % TENON_ALIGNMENT, 0U);
      const auto next = live.lower_bound(start);
      ASSERT_TRUE(next == live.end() || start + size <= next->first);
      ASSERT_TRUE(next == live.begin() ||
                  std::prev(next)->first + std::prev(next)->second <= start);
      live[start] = size;
      ASSERT_LE(pool.statistics().held, kLimit);
    }
    EXPECT_GT(refusals, 0U);
    for (const auto& [start, size] : live) pool.Free(start);
    EXPECT_EQ(pool.statistics().in_use, 0U);
    EXPECT_TRUE(pool.Allocate(kLimit).ok());  // So all free blocks were merged again.
  }
}

TEST(Value, RefusesImpossibleShapes) {
  constexpr int64_t kBig = int64_t{1} << 40;
  for (const Shape& shape : {Shape{-1}, Shape{kBig, kBig}, Shape{0, kBig, kBig}}) {
    EXPECT_FALSE(Value::Allocate(ElementType::kFloat32, shape).ok());
  }
  EXPECT_FALSE(Value::Allocate(static_cast<ElementType>(99), Shape{1}).ok());
}

}  // namespace
}  // namespace tenon::core
