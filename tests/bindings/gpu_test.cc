// Tensors that enter and leave a session on the GPU, which here is the emulated one.
#include <gtest/gtest.h>
#include <tenon/tenon.hpp>

#include <cstdlib>

#include "emulated/machine.h"

namespace tenon {
namespace {

using emulated::EmulatedCount;
using Floats = std::vector<float>;

TEST(Gpu, StateStaysOnTheDeviceFromRunToRun) {
  setenv("TENON_PLUGIN_PATH", TEST_PLUGINS, 1);
  const Env env;
  SessionOptions options;
  ThrowOnError(
      TenonTable().SessionOptionsAppendProviders(options.get(), "emulated:device=1:fallback=0"));
  const Session session(env, MODELS "/accumulate.onnx", options);
  const Memory gpu = std::move(Memory::OfInputs(session).at(0));
  ASSERT_FALSE(gpu.is_host());
  EXPECT_EQ(gpu.index(), 1);

  const Allocator allocator(session, gpu);
  const auto put = [&](const Floats& numbers) {
    return allocator.Copy(env, Value::Borrow(std::span(numbers), {std::ssize(numbers)}));
  };
  const Value x = put({1, 2, 3});
  const Value states[] = {put({0, 0, 0}), put({0, 0, 0})};
  IoBinding binding(session);
  binding.BindInput("x", x);
  binding.BindOutput("before", put({0, 0, 0}));

  const int64_t copies = EmulatedCount("host copies"), replays = EmulatedCount("replays");
  for (int turn = 0; turn < 6; ++turn) {
    binding.BindInput("state", states[turn % 2]);
    binding.BindOutput("next", states[1 - turn % 2]);
    binding.Run();
  }
  EXPECT_EQ(EmulatedCount("host copies"), copies);
  // Each of the two sets of addresses is recorded when it comes again.
  EXPECT_EQ(EmulatedCount("replays"), replays + 4);

  Floats numbers(3);
  Value on_host = Value::Borrow(std::span(numbers), {3});
  CopyTensor(env, states[0], on_host);
  EXPECT_EQ(numbers, (Floats{6, 24, 54}));
}

}  // namespace
}  // namespace tenon
