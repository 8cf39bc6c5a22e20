#include <boost/context/fiber.hpp>
#include <cstring>
#include <vector>

#include "emulated/machine.h"

namespace tenon::emulated {
namespace {

using boost::context::fiber;

// Fibers come and go with every block, so their stacks are kept.
struct Stacks {
  static constexpr size_t kSize = size_t{128} << 10;

  static std::vector<char*>& Idle() {
    static auto* const idle = new std::vector<char*>;
    return *idle;
  }
  static boost::context::stack_context allocate() {
    if (Idle().empty()) Idle().push_back(new char[kSize]);
    boost::context::stack_context stack;
    stack.size = kSize;
    stack.sp = Idle().back() + kSize;
    Idle().pop_back();
    return stack;
  }
  static void deallocate(const boost::context::stack_context& stack) {
    Idle().push_back(static_cast<char*>(stack.sp) - kSize);
  }
};

class Block {
 public:
  Block(const std::function<void()>& thread, bool backwards)
      : thread_(thread), backwards_(backwards) {}

  // The threads that were released last go on first.
  void Run() {
    while (!ready_.empty() || started_ < kBlockSize) {
      if (ready_.empty()) ready_.push_back(NewFiber());
      fiber next = std::move(ready_.back());
      ready_.pop_back();
      if (fiber paused = std::move(next).resume()) awaited_->push_back(std::move(paused));
    }
    if (finished_ != kBlockSize)
      Breach("threads wait at a barrier or shuffle that others never reach");
  }

  void Sync() { Meet(at_barrier_, kBlockSize); }

  // There are two sets of words, since a lane may reach its next shuffle before others have read.
  uint32_t Shuffle(uint32_t word, int mask) {
    if (mask >= position.warp_size) Breach("a shuffle reaches beyond its warp");
    const int thread = position.thread;
    uint32_t* const words = words_[shuffles_[thread]++ % 2];
    words[thread] = word;
    Meet(at_shuffle_[thread / position.warp_size], position.warp_size);
    return words[thread ^ mask];
  }

  void* Shared(const void* key, size_t size) {
    constexpr size_t kAlignment = 32;
    for (const auto& [known, address] : shared_) {
      if (known == key) return address;
    }
    alignas(kAlignment) static char memory[48 << 10];
    char* const address = memory + shared_size_;
    shared_size_ += (size + kAlignment - 1) / kAlignment * kAlignment;
    if (shared_size_ > sizeof memory) Breach("a block has more than 48 KiB of shared memory");
    shared_.emplace_back(key, address);
    return std::memset(address, 0xFF, size);
  }

 private:
  // A thread that never waits leaves its fiber to the next.
  fiber NewFiber() {
    return {std::allocator_arg, Stacks(), [this](fiber&& scheduler) {
              scheduler_ = std::move(scheduler);
              while (ready_.empty() && started_ < kBlockSize) {
                position.thread = backwards_ ? kBlockSize - 1 - started_ : started_;
                ++started_;
                thread_();
                ++finished_;
              }
              return std::move(scheduler_);
            }};
  }

  void Meet(std::vector<fiber>& waiting, size_t count) {
    if (waiting.size() + 1 == count) {
      for (fiber& other : waiting) ready_.push_back(std::move(other));
      waiting.clear();
      return;
    }
    const int thread = position.thread;
    awaited_ = &waiting;
    scheduler_ = std::move(scheduler_).resume();
    position.thread = thread;
  }

  const std::function<void()>& thread_;
  const bool backwards_;
  int started_ = 0;
  int finished_ = 0;
  fiber scheduler_;
  std::vector<fiber> ready_;
  std::vector<fiber> at_barrier_;
  std::vector<fiber> at_shuffle_[kBlockSize / 32];
  std::vector<fiber>* awaited_ = nullptr;
  uint32_t words_[2][kBlockSize] = {};
  uint32_t shuffles_[kBlockSize] = {};
  std::vector<std::pair<const void*, void*>> shared_;
  size_t shared_size_ = 0;
};

Block* running = nullptr;

}  // namespace

Position position;

void RunGrid(int64_t blocks, int warp_size, const std::function<void()>& thread) {
  static int64_t grids = 0;
  if (blocks < 1) Breach("a grid has no block");
  ++grids;
  for (int64_t index = blocks - 1; index >= 0; --index) {
    position = {0, warp_size, index, blocks};
    Block block(thread, (grids + index) % 2 == 0);
    running = &block;
    block.Run();
    running = nullptr;
  }
}

void SyncBlock() { running->Sync(); }
uint32_t ShuffleXor(uint32_t word, int mask) { return running->Shuffle(word, mask); }
void* SharedMemory(const void* key, size_t size) { return running->Shared(key, size); }

}  // namespace tenon::emulated
