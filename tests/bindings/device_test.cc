// Tensors on a device, allocators and I/O binding, on the simulated device.
#include <gtest/gtest.h>
#include <unistd.h>
#include <tenon/tenon.hpp>

#include <cstdio>
#include <cstdlib>
#include <functional>
#include <map>
#include <optional>

namespace tenon {
namespace {

using Floats = std::vector<float>;
using Calls = std::map<std::string, int>;

constexpr auto kFloat = ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;
const OrtApi& ort = OrtTable();

Memory OnDevice(int index = 0) { return {"simulated", index}; }

std::string Describe(const Memory& memory) {
  return memory.is_host() ? "host" : memory.name() + ":" + std::to_string(memory.index());
}
std::string Where(const Value& tensor) { return Describe(Memory::Of(tensor)); }

void ExpectError(const std::function<void()>& call, const std::string& cause) {
  try {
    call();
    ADD_FAILURE() << "expected an error with: " << cause;
  } catch (const Error& error) {
    EXPECT_NE(std::string(error.what()).find(cause), std::string::npos) << error.what();
  }
}

// Every test must leave the device with no breach and no leak.
class Devices : public testing::Test {
 protected:
  void SetUp() override {
    setenv("TENON_PLUGIN_PATH", TEST_PLUGINS, 1);
    log_ = std::fopen(log_path_.c_str(), "w+");
    ASSERT_NE(log_, nullptr);
  }

  void TearDown() override {
    EXPECT_EQ(std::fseek(log_, 0, SEEK_SET), 0);
    Calls all = NewCalls();
    std::fclose(log_);
    std::remove(log_path_.c_str());
    EXPECT_EQ(all["breach"], 0);
    EXPECT_EQ(all["allocate"], all["free"]);
    EXPECT_EQ(all["create_stream"], all["release_stream"]);
  }

  // With a provider for each entry, which holds its options as in TENON_PROVIDERS.
  Session Load(const std::string& model, const std::vector<std::string>& providers = {""}) const {
    SessionOptions options;
    for (const std::string& settings : providers) {
      const std::string entry = "simulated:lazy=1:log=" + log_path_ + settings;
      ThrowOnError(TenonTable().SessionOptionsAppendProviders(options.get(), entry.c_str()));
    }
    return {env, MODELS "/" + model + ".onnx", options};
  }

  Value Put(const Allocator& allocator, const Floats& numbers) const {
    return allocator.Copy(env, Value::Borrow(std::span(numbers), {std::ssize(numbers)}));
  }
  Value Put(const Session& session, const Memory& memory, const Floats& numbers) const {
    return Put(Allocator(session, memory), numbers);
  }

  Floats Get(const Value& tensor) const {
    Floats numbers(tensor.element_count());
    Value on_host = Value::Borrow(std::span(numbers), {std::ssize(numbers)});
    CopyTensor(env, tensor, on_host);
    return numbers;
  }

  // Counts the calls of each kind since this was last called.
  Calls NewCalls() {
    Calls calls;
    std::clearerr(log_);
    for (char kind[32]; std::fscanf(log_, "%31s%*[^\n]", kind) == 1;) ++calls[kind];
    return calls;
  }
  int NewTransfers() {
    Calls calls = NewCalls();
    return calls["upload"] + calls["download"];
  }

  Env env{ORT_LOGGING_LEVEL_ERROR};  // Some exclusions match no node of one of the models.

 private:
  const std::string log_path_ = testing::TempDir() + "tenon_device_" + std::to_string(getpid());
  std::FILE* log_ = nullptr;
};

TEST_F(Devices, ASessionSaysWhereItReadsAndWrites) {
  const auto describe = [](const std::vector<Memory>& memories) {
    return Describe(memories.at(0)) + " " + Describe(memories.at(1));
  };
  const Session session = Load("accumulate", {":device=2:exclude_ops=Mul+Sub"});
  EXPECT_EQ(describe(Memory::OfInputs(session)), "host simulated:2");
  EXPECT_EQ(describe(Memory::OfOutputs(session)), "simulated:2 host");
}

TEST_F(Devices, CopyTensorsReachesEveryMemory) {
  const Session session = Load("accumulate", {"", ":device=1:events=0"});
  for (const Floats& numbers : {Floats{1, 2, 3}, Floats{}}) {
    Value tensor = Put(session, Memory(), numbers);
    for (const int index : {0, 0, 1, 0}) {
      tensor = Allocator(session, OnDevice(index)).Copy(env, tensor);
      EXPECT_EQ(Where(tensor), Describe(OnDevice(index)));
    }
    CopyTensor(env, tensor, tensor);
    EXPECT_EQ(Get(tensor), numbers);
  }
}

TEST_F(Devices, PlainRunReadsAndFillsTensorsOnTheDevice) {
  const Session session = Load("accumulate");
  const Value x = Put(session, OnDevice(), {1, 2, 3});
  const Value next = Put(session, OnDevice(), {0, 0, 0});
  const char* const names[] = {"x", "state", "next", "before"};
  const OrtValue* const inputs[] = {x.get(), x.get()};
  OrtValue* outputs[] = {next.get(), nullptr};
  NewCalls();
  ThrowOnError(ort.Run(session.get(), nullptr, names, inputs, 2, names + 2, 2, outputs));
  const Value before(outputs[1]);
  EXPECT_EQ(NewTransfers(), 1);
  EXPECT_EQ(Where(before), "host");
  EXPECT_EQ(Get(next), (Floats{2, 6, 12}));
  EXPECT_EQ(Get(before), (Floats{1, 2, 3}));
}

TEST_F(Devices, AnOutputFeedsAnotherSessionWithNoCopy) {
  const Session sessions[] = {Load("accumulate"), Load("accumulate")};
  const Value x = Put(sessions[0], OnDevice(), {1, 2, 3});
  Value state = Put(sessions[0], OnDevice(), {0, 0, 0});
  IoBinding bindings[] = {IoBinding(sessions[0]), IoBinding(sessions[1])};
  NewCalls();
  for (const int turn : {0, 1, 1, 0, 0}) {
    bindings[turn].BindInput("x", x);
    bindings[turn].BindInput("state", state);
    bindings[turn].BindOutput("next", OnDevice());
    state = std::move(bindings[turn].Run().at(0));
  }
  Calls calls = NewCalls();
  EXPECT_EQ(calls["upload"] + calls["download"] + calls["copy"], 0);
  EXPECT_EQ(Where(state), "simulated:0");
  EXPECT_EQ(Get(state), (Floats{5, 20, 45}));
}

// Each case of the next two has the nodes, the input and the outputs in other places.
const std::vector<std::vector<std::string>> kSplits = {
    {"", ":device=1"},
    {":share=0", ":device=1:share=0"},
    {":exclude_ops=Add+Reshape:events=0", ":device=1"},
    {":exclude_ops=Neg+Sub", ":device=1:share=0"}};

Memory MemoryNumber(int number) { return number == 2 ? Memory() : OnDevice(number); }

TEST_F(Devices, OutputsArriveWhereTheyAreBoundAndShareNothing) {
  for (size_t i = 0; i < kSplits.size() * 9; ++i) {
    SCOPED_TRACE(i);
    const Session session = Load("sharing", kSplits[i / 9]);
    const Memory target = MemoryNumber(static_cast<int>(i / 3 % 3));
    IoBinding binding(session);
    for (const float a : {1.0F, 2.0F, 3.0F, 4.0F}) {
      const Floats x = {a, 5, 6};
      const Floats negated = {-a, -5, -6};
      const Floats expected[] = {x, x, {7, 8, 9}, negated, negated, x, {4 * a, 20, 24}, negated};
      const Value input = Put(session, MemoryNumber(static_cast<int>(i % 3)), x);
      binding.BindInput("x", input);
      for (const auto& output : session.info().outputs) {
        if (a < 3) binding.BindOutput(output.name, target);
        if (a == 3) binding.BindOutput(output.name, Put(session, target, {0, 0, 0}));
      }
      std::vector<Value> outputs = binding.Run();
      ASSERT_EQ(outputs.size(), std::size(expected));
      for (size_t k = 0; k < outputs.size(); ++k) {
        EXPECT_EQ(Where(outputs[k]), Describe(target)) << k;
        EXPECT_EQ(Get(outputs[k]), expected[k]) << k;
        CopyTensor(env, Put(session, Memory(), {99, 99, 99}), outputs[k]);
      }
      EXPECT_EQ(Get(input), x);
    }
  }
}

TEST_F(Devices, OneBufferMayBeInputAndOutput) {
  for (size_t i = 0; i < kSplits.size() * 3; ++i) {
    SCOPED_TRACE(i);
    const Session session = Load("accumulate", kSplits[i / 3]);
    const Memory memory = MemoryNumber(static_cast<int>(i % 3));
    const Value x = Put(session, memory, {1, 2});
    const Value state = Put(session, memory, {3, 4});
    IoBinding binding(session);
    binding.BindInput("x", x);
    binding.BindInput("state", state);
    binding.BindOutput("next", state);
    binding.BindOutput("before", x);
    binding.Run();
    binding.Run();
    EXPECT_EQ(Get(state), (Floats{13, 24}));
    EXPECT_EQ(Get(x), (Floats{4, 8}));
  }
}

TEST_F(Devices, ARunKeepsTheOutputsOfEarlierRuns) {
  const Session session = Load("accumulate");
  const Floats ones = {1, 1};
  Floats state = {10, 20};
  IoBinding binding(session);
  binding.BindInput("x", Value::Borrow(std::span(ones), {2}));
  binding.BindInput("state", Value::Borrow(std::span(state), {2}));
  binding.BindOutput("next", OnDevice());
  const std::vector<Value> first = binding.Run();
  state[0] = 30;
  EXPECT_EQ(Get(binding.Run().at(0)), (Floats{31, 21}));
  EXPECT_EQ(Get(first.at(0)), (Floats{11, 21}));
}

TEST_F(Devices, TensorsAllocatorsAndBindingsOutliveTheSession) {
  std::optional<Session> session = Load("accumulate");
  std::optional<Allocator> allocator(std::in_place, *session, OnDevice());
  std::optional<IoBinding> binding(std::in_place, *session);
  for (const char* name : {"x", "state"}) binding->BindInput(name, Put(*allocator, {1, 2}));
  binding->BindOutput("next", OnDevice());
  std::vector<Value> outputs = binding->Run();
  session.reset();
  EXPECT_EQ(Get(Put(*allocator, {3})), Floats{3});
  allocator.reset();
  binding.reset();
  EXPECT_EQ(Get(outputs.at(0)), (Floats{2, 6}));
  EXPECT_EQ(NewCalls()["release"], 0);
  outputs.clear();
  EXPECT_EQ(NewCalls()["release"], 1);
}

TEST_F(Devices, AProgramMayLendMemoryOfTheDevice) {
  const Session session = Load("accumulate");
  const Allocator allocator(session, OnDevice());
  void* const memory = detail::Get<void*>(ort.AllocatorAlloc, allocator.get(), size_t{16});
  Value whole = OnDevice().Borrow(kFloat, {4}, memory, 16);
  CopyTensor(env, Put(session, Memory(), {2, 3, 0, 0}), whole);
  IoBinding binding(session);
  for (const char* name : {"x", "state"}) {
    binding.BindInput(name, OnDevice().Borrow(kFloat, {2}, memory, 8));
  }
  binding.BindOutput("next", OnDevice().Borrow(kFloat, {2}, static_cast<float*>(memory) + 2, 8));
  NewCalls();
  ThrowOnError(ort.SynchronizeBoundInputs(binding.get()));
  binding.Run();
  Calls calls = NewCalls();
  EXPECT_EQ(calls["synchronize_all"], 1);
  EXPECT_EQ(calls["upload"] + calls["download"] + calls["copy"], 0);
  EXPECT_EQ(Get(whole), (Floats{2, 3, 6, 12}));
  ThrowOnError(ort.AllocatorFree(allocator.get(), memory));
}

TEST_F(Devices, ADeviceThatTheSessionLacksIsNamed) {
  const Session session = Load("accumulate");
  const Session other = Load("accumulate", {":device=1"});
  const std::string cause = "(host, simulated:0), found simulated:1";
  NamedValue inputs[] = {{"x", Put(other, OnDevice(1), {1})}, {"state", Put(other, Memory(), {1})}};
  IoBinding binding(session);
  ExpectError([&] { session.Run(inputs); }, cause);
  ExpectError([&] { binding.BindInput("x", inputs[0].value); }, cause);
  ExpectError([&] { binding.BindOutput("next", inputs[0].value); }, cause);
  ExpectError([&] { binding.BindOutput("next", OnDevice(1)); }, cause);
  ExpectError([&] { Allocator(session, OnDevice(1)); }, cause);
  ExpectError([&] { Get(OnDevice(3).Borrow(kFloat, {1}, inputs[0].value.data(), 4)); },
              "simulated:3");
}

TEST_F(Devices, BadArgumentsAreRefusedAndChangeNothing) {
  const Session session = Load("accumulate");
  const Allocator allocator(session, OnDevice());
  Value two = Put(allocator, {1, 2});
  Value three = Put(allocator, {7, 7, 7});
  Value tail = OnDevice().Borrow(kFloat, {2}, static_cast<float*>(three.data()) + 1, 8);
  ExpectError([&] { CopyTensor(env, OnDevice().Borrow(kFloat, {2}, three.data(), 8), tail); },
              "overlaps a part of its source");
  ExpectError([&] { CopyTensor(env, two, three); }, "expected float32[2], found float32[3]");
  ExpectError([&] { allocator.Allocate(ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING, {1}); }, "string");
  ExpectError([&] { allocator.Allocate(kFloat, {int64_t{1} << 40}); }, "out of memory");
  ExpectError([&] { Value::Sequence({&two, 1}); }, "expected it in host memory");
  ExpectError(
      [&] { detail::Get<char*>(ort.SessionGetInputName, session.get(), 0, allocator.get()); },
      "expected an allocator of host memory");

  IoBinding binding(session);
  ExpectError([&] { binding.Run(); }, "expected a bound output");
  ExpectError([&] { binding.BindInput("y", two); }, "\"y\"");
  ExpectError([&] { binding.BindInput("x", Value()); }, "NULL");
  ExpectError([&] { binding.BindInput("x", allocator.Allocate(kFloat, {1, 1})); }, "[1, 1]");
  binding.BindInput("x", two);
  binding.BindOutput("next", three);
  ExpectError([&] { binding.Run(); }, "missing input: \"state\"");
  binding.BindInput("state", two);
  ExpectError([&] { binding.Run(); }, "expected float32[2], found float32[3]");
  ExpectError(
      [&] { ThrowOnError(ort.RunWithBinding(Load("sharing").get(), nullptr, binding.get())); },
      "another session");
  EXPECT_EQ(Get(three), (Floats{7, 7, 7}));

  ort.ClearBoundOutputs(binding.get());
  binding.BindOutput("before", Memory());
  EXPECT_EQ(Get(binding.Run().at(0)), (Floats{1, 2}));
  ort.ClearBoundInputs(binding.get());
  ExpectError([&] { binding.Run(); }, "missing input: \"x\"");
}

TEST_F(Devices, ABindingGoesOnAfterAnyFailureOfTheDevice) {
  for (const std::string kind : {"allocate", "upload", "download", "copy", "late", "synchronize"}) {
    int turn = 0;
    do {
      SCOPED_TRACE(kind + " " + std::to_string(++turn));
      const std::string failure = ":fail=" + kind + ":fail_at=" + std::to_string(turn);
      std::optional<Session> session;
      std::optional<IoBinding> binding;
      const Floats x = {1, 2, 3};
      const auto run = [&] {
        if (!session) session = Load("sharing", {":exclude_ops=Add" + failure});
        binding.emplace(*session);
        binding->BindInput("x", Put(*session, OnDevice(), x));
        binding->BindOutput("same", Put(*session, OnDevice(), {0, 0, 0}));
        binding->BindOutput("doubled", OnDevice());
        binding->BindOutput("twin", Memory());
        const std::vector<Value> outputs = binding->Run();
        EXPECT_EQ((std::vector{Get(outputs[0]), Get(outputs[1]), Get(outputs[2])}),
                  (std::vector<Floats>{x, {4, 8, 12}, {-1, -2, -3}}));
      };
      try {
        run();
        EXPECT_EQ(NewCalls()["failed"], 0);
        break;
      } catch (const Error& error) {
        EXPECT_NE(std::string(error.what()).find("simulated failure of " + kind), std::string::npos)
            << error.what();
      }
      run();
      ASSERT_EQ(NewCalls()["failed"], 1);
    } while (true);
    EXPECT_GT(turn, 1) << kind;
  }
}

}  // namespace
}  // namespace tenon
