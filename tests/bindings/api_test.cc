// The C API and its C++ wrapper, through the public headers alone.
#include <gtest/gtest.h>
#include <tenon/tenon.hpp>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <numeric>

namespace tenon {
namespace {

constexpr auto kFloat = ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;
constexpr auto kString = ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING;
constexpr const char* kInput = "pixels";
constexpr const char* kOutput = "probabilities";
constexpr float kBlank[64] = {};

const OrtApi& ort = OrtTable();

using Slot = OrtStatus* (*)();

Slot SlotAt(const void* table, size_t index) {
  Slot slot = nullptr;
  std::memcpy(static_cast<void*>(&slot), static_cast<const char*>(table) + index * sizeof slot,
              sizeof slot);
  return slot;
}

// Takes the status.
testing::AssertionResult Fails(OrtStatus* status, OrtErrorCode code, std::string_view cause) {
  const OrtErrorCode found = ort.GetErrorCode(status);
  const std::string message = ort.GetErrorMessage(status);
  ort.ReleaseStatus(status);
  if (found == code && message.find(cause) != std::string::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "code " << found << ": " << message;
}

OrtAllocator* DefaultAllocator() {
  OrtAllocator* allocator = nullptr;
  ThrowOnError(ort.GetAllocatorWithDefaultOptions(&allocator));
  return allocator;
}

// Frees the text.
std::string Take(char* text) {
  std::string copy = text;
  ThrowOnError(ort.AllocatorFree(DefaultAllocator(), text));
  return copy;
}

Value BlankImage() { return Value::Borrow(std::span(kBlank), {1, 1, 8, 8}); }

OrtStatus* RunDigits(const Session& session, const Value& input, OrtValue*& output,
                     const OrtRunOptions* options = nullptr) {
  const OrtValue* const handle = input.get();
  return ort.Run(session.get(), options, &kInput, &handle, 1, &kOutput, 1, &output);
}

float Sum(std::span<const float> values) {
  return std::accumulate(values.begin(), values.end(), 0.0F);
}

TEST(Table, ServesEveryVersion) {
  EXPECT_STREQ(OrtGetApiBase()->GetVersionString(), "1.29.0");
  EXPECT_EQ(OrtGetApiBase()->GetApi(0), nullptr);
  for (const uint32_t version : {1, 14, 31}) EXPECT_EQ(OrtGetApiBase()->GetApi(version), &ort);
  EXPECT_NE(std::strstr(ort.GetBuildInfoString(), Version().c_str()), nullptr);
  static_assert(sizeof(OrtApi) == 425 * sizeof(Slot));
  static_assert(offsetof(OrtApi, GetTensorData) == 378 * sizeof(Slot));
}

TEST(Table, HasNoNullSlotAndRefusesThosePastItsEnd) {
  const std::pair<const void*, size_t> tables[] = {{&ort, 425},
                                                   {ort.GetEpApi(), 74},
                                                   {ort.GetModelEditorApi(), 20},
                                                   {ort.GetCompileApi(), 16},
                                                   {ort.GetInteropApi(), 13}};
  for (const auto& [table, count] : tables) {
    ASSERT_NE(table, nullptr);
    for (size_t i = 0; i < count; ++i) EXPECT_NE(SlotAt(table, i), nullptr) << i;
    for (size_t i = count; i < count + 100; ++i) {
      EXPECT_TRUE(Fails(SlotAt(table, i)(), ORT_NOT_IMPLEMENTED, "newer")) << count << " " << i;
    }
  }
  for (size_t i = 1; i < sizeof(TenonApi) / sizeof(Slot); ++i) {
    EXPECT_NE(SlotAt(TenonGetApi(), i), nullptr) << i;
  }
}

TEST(Table, AnUnbuiltSlotSaysItsName) {
  constexpr const char* kUnbuilt[] = {
#define TENON_CALL(...) nullptr,
#define TENON_PLAIN(...) nullptr,
#define TENON_UNBUILT(name) #name,
#define TENON_INERT(name) nullptr,
#include <tenon/ort_api_slots.inc>
  };
  for (size_t i = 0; i < std::size(kUnbuilt); ++i) {
    if (kUnbuilt[i] == nullptr) continue;
    EXPECT_TRUE(Fails(SlotAt(&ort, i)(), ORT_NOT_IMPLEMENTED, kUnbuilt[i] + std::string(" ")));
  }
  EXPECT_TRUE(Fails(SlotAt(ort.GetCompileApi(), 8)(), ORT_NOT_IMPLEMENTED, "CompileModel"));
}

// Calls with every argument null or zero.
template <class R, class... Args>
R CallWithNothing(R (*function)(Args...)) {
  return function(Args{}...);
}

TEST(Table, NoBuiltSlotFollowsANullPointer) {
  std::vector<std::string> accepted;
  const auto note = [&](const char* name, OrtStatus* status) {
    if (!Fails(status, ORT_INVALID_ARGUMENT, "NULL")) accepted.emplace_back(name);
  };
#define TENON_CALL(name, ...) note(#name, CallWithNothing(ort.name));
#define TENON_PLAIN(result, name, ...) \
  if (std::is_void_v<result>) CallWithNothing(ort.name);
#define TENON_UNBUILT(name)
#define TENON_INERT(name)
#include <tenon/ort_api_slots.inc>
  const std::vector<std::string> need_nothing = {"EnableTelemetryEvents", "DisableTelemetryEvents",
                                                 "ReleaseAvailableProviders",
                                                 "SetLanguageProjection", "SetCurrentGpuDeviceId"};
  EXPECT_EQ(accepted, need_nothing);
}

TEST(CApi, DescribesAModel) {
  const Session session(Env(), DIGITS_MODEL);
  char* name = nullptr;
  ThrowOnError(ort.SessionGetInputName(session.get(), 0, DefaultAllocator(), &name));
  EXPECT_EQ(Take(name), kInput);
  ThrowOnError(ort.SessionGetOutputName(session.get(), 0, DefaultAllocator(), &name));
  EXPECT_EQ(Take(name), kOutput);
  OrtTypeInfo* type = nullptr;
  EXPECT_TRUE(Fails(ort.SessionGetInputTypeInfo(session.get(), 1, &type), ORT_FAIL,
                    "expected less than 1, found 1"));

  ThrowOnError(ort.SessionGetOutputTypeInfo(session.get(), 0, &type));
  const OrtTensorTypeAndShapeInfo* tensor = nullptr;
  ThrowOnError(ort.CastTypeInfoToTensorInfo(type, &tensor));
  std::array<int64_t, 3> dims = {0, 0, 99};
  std::array<const char*, 2> symbols = {};
  ThrowOnError(ort.GetDimensions(tensor, dims.data(), dims.size()));
  ThrowOnError(ort.GetSymbolicDimensions(tensor, symbols.data(), symbols.size()));
  EXPECT_EQ(dims, (std::array<int64_t, 3>{-1, 10, 99}));
  EXPECT_STREQ(symbols[0], "batch");
  ort.ReleaseTypeInfo(type);
}

TEST(CApi, ListsProvidersByOrtNames) {
  char** names = nullptr;
  int count = 0;
  ThrowOnError(ort.GetAvailableProviders(&names, &count));
  ASSERT_GT(count, 0);
  EXPECT_STREQ(names[count - 1], "CPUExecutionProvider");
  ThrowOnError(ort.ReleaseAvailableProviders(names, count));
}

TEST(CApi, AFailedRunGivesNoOutputAndSpoilsNothing) {
  const Session session(Env(), DIGITS_MODEL);
  OrtValue* output = nullptr;
  EXPECT_TRUE(Fails(RunDigits(session, Value::Borrow(std::span(kBlank), {64}), output),
                    ORT_INVALID_ARGUMENT, "expected float32[batch, 1, 8, 8], found float32[64]"));
  EXPECT_TRUE(Fails(RunDigits(session, Value(), output), ORT_INVALID_ARGUMENT, "found NULL"));
  RunOptions options;
  options.SetTerminate(true);
  EXPECT_TRUE(Fails(RunDigits(session, BlankImage(), output, options.get()), ORT_FAIL, "terminat"));
  ASSERT_EQ(output, nullptr);

  options.SetTerminate(false);
  ThrowOnError(RunDigits(session, BlankImage(), output, options.get()));
  EXPECT_NEAR(Sum(Value(output).elements<float>()), 1, 1e-5);
}

TEST(CApi, RunFillsTheCallersBuffer) {
  const Session session(Env(), DIGITS_MODEL);
  std::array<float, 10> buffer = {};
  const Value narrow = Value::Borrow(std::span(buffer), {1, 9});
  OrtValue* output = narrow.get();
  EXPECT_TRUE(Fails(RunDigits(session, BlankImage(), output), ORT_INVALID_ARGUMENT, "[1, 9]"));
  const Value fitting = Value::Borrow(std::span(buffer), {1, 10});
  output = fitting.get();
  ThrowOnError(RunDigits(session, BlankImage(), output));
  EXPECT_EQ(output, fitting.get());
  EXPECT_NEAR(Sum(buffer), 1, 1e-5);
}

// The sanitizer build sees what a wrong order would do.
TEST(CApi, ObjectsAreReleasedInAnyOrder) {
  std::array order = {0, 1, 2, 3};
  do {
    Env env;
    SessionOptions options;
    options.SetThreadCount(2);
    Session session(env, DIGITS_MODEL, options);
    OrtValue* output = nullptr;
    ThrowOnError(RunDigits(session, BlankImage(), output));
    const std::function<void()> releases[] = {
        [&] { ort.ReleaseEnv(env.release()); },
        [&] { ort.ReleaseSessionOptions(options.release()); },
        [&] { ort.ReleaseSession(session.release()); },
        [&] { EXPECT_NEAR(Sum(Value(output).elements<float>()), 1, 1e-5); }};
    for (const int i : order) releases[i]();
  } while (std::next_permutation(order.begin(), order.end()));
}

TEST(CApi, ATensorMustFitItsMemory) {
  const OrtMemoryInfo* host = DefaultAllocator()->Info(DefaultAllocator());
  alignas(float) char data[12] = {};
  const auto borrow = [&](size_t offset, std::vector<int64_t> shape,
                          ONNXTensorElementDataType type = kFloat) {
    OrtValue* value = nullptr;
    return ort.CreateTensorWithDataAsOrtValue(host, data + offset, sizeof data - offset,
                                              shape.data(), shape.size(), type, &value);
  };
  EXPECT_TRUE(Fails(borrow(0, {4}), ORT_INVALID_ARGUMENT, "12"));
  EXPECT_TRUE(Fails(borrow(0, {-1}), ORT_INVALID_ARGUMENT, "-1"));
  EXPECT_TRUE(Fails(borrow(0, {1LL << 62, 4}), ORT_INVALID_ARGUMENT, "4611686018427387904"));
  EXPECT_TRUE(Fails(borrow(1, {2}), ORT_INVALID_ARGUMENT, "multiple of 4"));
  EXPECT_TRUE(Fails(borrow(0, {1}, kString), ORT_INVALID_ARGUMENT, "string"));
  EXPECT_TRUE(Fails(borrow(0, {1}, ONNXTensorElementDataType{99}), ORT_INVALID_ARGUMENT, "type"));
}

TEST(CApi, AProgramsAllocatorGetsItsMemoryBack) {
  static int live = 0;
  OrtAllocator counting = *DefaultAllocator();
  counting.Alloc = [](OrtAllocator*, size_t size) {
    ++live;
    return std::malloc(size);
  };
  counting.Free = [](OrtAllocator*, void* address) {
    --live;
    std::free(address);
  };
  const int64_t length = 5;
  OrtValue* value = nullptr;
  ThrowOnError(ort.CreateTensorAsOrtValue(&counting, &length, 1, kFloat, &value));
  EXPECT_EQ(live, 1);
  ort.ReleaseValue(value);
  EXPECT_EQ(live, 0);
}

TEST(CApi, StringsComeOutEndToEnd) {
  const Value tensor = Value::Allocate(kString, {3});
  const char* const strings[] = {"ab", "", "cde"};
  ThrowOnError(ort.FillStringTensor(tensor.get(), strings, 3));
  std::string text(5, '?');
  std::array<size_t, 3> offsets = {};
  EXPECT_TRUE(Fails(ort.GetStringTensorContent(tensor.get(), text.data(), 4, offsets.data(), 3),
                    ORT_FAIL, "expected 5 bytes, found 4"));
  ThrowOnError(ort.GetStringTensorContent(tensor.get(), text.data(), 5, offsets.data(), 3));
  EXPECT_EQ(text, "abcde");
  EXPECT_EQ(offsets, (std::array<size_t, 3>{0, 2, 2}));
}

TEST(CppApi, RunsAndDescribesASession) {
  SessionOptions options;
  options.SetThreadCount(1);
  options.AppendProvider("CPUExecutionProvider");
  const Session session(Env(), DIGITS_MODEL, options);
  EXPECT_EQ(session.providers(), std::vector<std::string>{"cpu"});
  EXPECT_EQ(session.thread_count(), 1U);
  EXPECT_EQ(session.info().inputs.at(0).type_text, "float32[batch, 1, 8, 8]");
  EXPECT_EQ(session.info().node_counts, InspectModel(DIGITS_MODEL).node_counts);

  const NamedValue inputs[] = {{kInput, BlankImage()}};
  std::vector<int64_t> times(session.steps().size(), -1);
  const std::vector<Value> outputs = session.Run(inputs, {}, nullptr, times);
  EXPECT_GE(*std::min_element(times.begin(), times.end()), 0);
  EXPECT_NEAR(Sum(outputs.at(0).elements<float>()), 1, 1e-5);
  EXPECT_THROW(outputs[0].elements<double>(), Error);
}

TEST(CppApi, AnErrorKeepsItsCode) {
  try {
    const Session session(Env(), "absent.onnx");
    FAIL();
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), ORT_NO_SUCHFILE);
    EXPECT_NE(std::strstr(error.what(), "absent.onnx"), nullptr);
  }
}

TEST(CppApi, ContainersHoldCopies) {
  const std::string key("a\0b", 3);
  Value keys = Value::Allocate(kString, {1});
  keys.SetString(0, key);
  float score[] = {0.5};
  const Value maps[] = {Value::Map(keys, Value::Borrow(std::span(score), {1}))};
  score[0] = 0;
  const Value sequence = Value::Sequence(maps);
  ASSERT_EQ(sequence.item_count(), 1U);
  EXPECT_EQ(sequence.item(0).item(0).StringAt(0), key);
  EXPECT_EQ(Sum(sequence.item(0).item(1).elements<float>()), 0.5);
  EXPECT_THROW(sequence.item(1), Error);

  // A member shares the sequence's memory, so the tensors that it gives out must be copies.
  sequence.item(0).item(1).elements<float>()[0] = 2;
  EXPECT_EQ(Sum(sequence.item(0).item(1).elements<float>()), 0.5);
  const Value unlike[] = {sequence.item(0), Value::Map(keys, keys)};
  EXPECT_THROW(Value::Sequence(unlike), Error);
}

}  // namespace
}  // namespace tenon
