#include "session/session.h"

#include <gtest/gtest.h>
#include <onnx/defs/parser.h>

#include <thread>

#include "host/registry.h"

namespace tenon::core {
namespace {

std::unique_ptr<Session> Load(const std::string& graph, const std::string& providers = "cpu") {
  EXPECT_TRUE(RegisterPluginFile(CPU_PLUGIN).ok());
  AddPluginFolder(TEST_PLUGINS);
  onnx::ModelProto model;
  const std::string text = "<ir_version: 10, opset_import: [\"\": 20]>" + graph;
  EXPECT_TRUE(onnx::OnnxParser::Parse(model, text.c_str()).IsOK());
  const std::string bytes = model.SerializeAsString();
  auto session = Session::Create({.bytes = std::as_bytes(std::span(bytes))},
                                 {.providers = *ParseProviderList(providers),
                                  .execution = {.pool = *ThreadPool::Create({.count = 3})}});
  if (!session.ok()) throw std::runtime_error(session.status().message());
  return *std::move(session);
}

// One input, "x", and outputs of any names.
struct Arguments final : RunArguments {
  Arguments(Value x, std::vector<std::string> wanted)
      : given(std::move(x)), names(std::move(wanted)), outputs(names.size()) {}

  size_t input_count() const override { return 1; }
  std::string_view input_name(size_t) const override { return "x"; }
  const Value& input(size_t) const override { return given; }
  size_t output_count() const override { return names.size(); }
  std::string_view output_name(size_t i) const override { return names[i]; }
  const Value* output_buffer(size_t i) const override {
    return outputs[i].is_none() ? nullptr : &outputs[i];
  }
  void SetOutput(size_t i, Value value) override { outputs[i] = std::move(value); }

  Value given;
  std::vector<std::string> names;
  std::vector<Value> outputs;
};

Value Over(std::vector<float>& numbers) {
  return *Value::Borrow(ElementType::kFloat32, Shape{std::ssize(numbers)}, numbers.data(),
                        numbers.size() * sizeof(float));
}

std::vector<float> Numbers(const Value& value) {
  return {value.data<float>(), value.data<float>() + value.element_count()};
}

constexpr const char* kSquarePlusX = "g (float[n] x) => (y) { s = Mul(x, x) y = Add(s, x) }";

TEST(Session, ManyThreadsRunWithChangingShapes) {
  // NonZero makes a second stage, and there are more lengths than a plan cache holds.
  const std::string graph = R"(g (float[n] x) => (y) {
      s = Mul(x, x) n = Neg(s) a = Add(n, x) where = NonZero(x) y = Gather(a, where) })";
  for (const char* providers : {"cpu", "simulated:share=60:delay=20,cpu"}) {
    const auto session = Load(graph, providers);
    std::atomic<int> right = 0;
    const auto call = [&](int seed) {
      for (int run = 0; run < 60; ++run) {
        std::vector<float> x(run % 20 == 0 ? 200'000 : (seed * 37 + run * 11) % 150);
        std::vector<float> expected;
        for (size_t i = 0; i < x.size(); ++i) {
          x[i] = static_cast<float>((i + seed) % 5);
          if (x[i] != 0) expected.push_back(x[i] - x[i] * x[i]);
        }
        Arguments arguments(Over(x), {"y"});
        right += session->Run(arguments).ok() && Numbers(arguments.outputs[0]) == expected ? 1 : 0;
      }
    };
    std::vector<std::jthread> callers(6);
    for (int i = 0; i < 6; ++i) callers[i] = std::jthread(call, i);
    callers.clear();
    EXPECT_EQ(right, 6 * 60) << providers;
  }
}

TEST(Session, OutputsShareNothing) {
  const auto session = Load(R"(g (float[2] x) => (same, view, weight, negated, twin)
      <float[2] weight = {5, 6}, int64[2] shape = {1, 2}> {
      same = Identity(x) view = Reshape(x, shape) negated = Neg(x) twin = Reshape(negated, shape) })");
  std::vector<float> x = {1, 2};
  const std::vector<std::vector<float>> expected = {x, x, {5, 6}, {-1, -2}, {-1, -2}, {-1, -2}};
  for (int round = 0; round < 2; ++round) {
    Arguments arguments(Over(x), {"same", "view", "weight", "negated", "twin", "negated"});
    ASSERT_TRUE(session->Run(arguments).ok());
    for (size_t i = 0; i < expected.size(); ++i) {
      EXPECT_EQ(Numbers(arguments.outputs[i]), expected[i]) << i;
      arguments.outputs[i].data<float>()[0] = 99;
    }
  }
}

TEST(Session, OneBufferMayBeInputAndOutput) {
  const auto session = Load("g (float[n] x) => (y, z) { y = Neg(x) z = Add(y, x) }");
  std::vector<float> x = {1, 2, 3};
  Arguments arguments(Over(x), {"y", "z"});
  arguments.outputs[0] = Over(x);
  ASSERT_TRUE(session->Run(arguments).ok());
  EXPECT_EQ(x, (std::vector<float>{-1, -2, -3}));
  EXPECT_EQ(Numbers(arguments.outputs[1]), (std::vector<float>{0, 0, 0}));
}

TEST(Session, RefusesABufferOfTheWrongShapeAndLeavesItAlone) {
  std::vector<float> x = {1, 2, 3};
  std::vector<float> y = {7, 7};
  Arguments arguments(Over(x), {"y"});
  arguments.outputs[0] = Over(y);
  const Status status = Load(kSquarePlusX)->Run(arguments);
  ASSERT_FALSE(status.ok());
  EXPECT_EQ(status.message(), "the buffer for output \"y\": expected float32[3], found float32[2]");
  EXPECT_EQ(y, (std::vector<float>{7, 7}));
}

TEST(Session, TerminateStopsARunButNotTheSession) {
  const auto session = Load(kSquarePlusX);
  std::vector<float> x = {3};
  std::atomic<bool> terminate = true;
  Arguments arguments(Over(x), {"y"});
  const Status status = session->Run(arguments, {.terminate = &terminate});
  ASSERT_FALSE(status.ok());
  EXPECT_EQ(status.code(), ErrorCode::kCancelled);
  terminate = false;
  ASSERT_TRUE(session->Run(arguments, {.terminate = &terminate}).ok());
  EXPECT_EQ(Numbers(arguments.outputs[0]), std::vector<float>{12});
}

TEST(Session, TerminateStopsAnEndlessLoop) {
  const auto session =
      Load(R"(g (float[N] x) => (y) { y = Loop("", "", x) <body = b (i, c, v) => (c, v) {}> })");
  std::vector<float> x = {3};
  std::atomic<bool> terminate = false;
  const std::jthread stopper([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    terminate = true;
  });
  Arguments arguments(Over(x), {"y"});
  const Status status = session->Run(arguments, {.terminate = &terminate});
  ASSERT_FALSE(status.ok());
  EXPECT_EQ(status.code(), ErrorCode::kCancelled);
}

}  // namespace
}  // namespace tenon::core
