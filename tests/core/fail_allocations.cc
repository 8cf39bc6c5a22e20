// Loads and runs a model again and again, and lets another allocation fail each time. Each attempt
// must give an error or the right answer, and a session that exists must then still give that.
//
//   fail_allocations MODEL STRIDE
//
// Inputs are the model's defaults. It fails every STRIDE-th allocation: once alone, and once with
// all that follow it. It prints how many allocations there are, and how many attempts ended in an
// error.
#include <malloc.h>
#include <tenon/tenon.hpp>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <optional>

namespace {

constexpr int64_t kNever = INT64_MAX;

std::atomic<int64_t> allocations_left = kNever;
std::atomic<bool> stays_exhausted = false;

void* Allocate(size_t size, size_t alignment) noexcept {
  const int64_t left = allocations_left--;
  return left == 0 || (left < 0 && stays_exhausted) ? nullptr : memalign(alignment, size);
}

void* AllocateOrThrow(size_t size, size_t alignment = alignof(std::max_align_t)) {
  if (void* const address = Allocate(size, alignment)) return address;
  throw std::bad_alloc();
}

}  // namespace

// These serve every library in the process. The sanitizers define each form, so all are needed.
#pragma GCC visibility push(default)
// NOLINTBEGIN(misc-new-delete-overloads,readability-inconsistent-declaration-parameter-name)
void* operator new(size_t size) { return AllocateOrThrow(size); }
void* operator new[](size_t size) { return AllocateOrThrow(size); }
void* operator new(size_t size, std::align_val_t to) { return AllocateOrThrow(size, size_t(to)); }
void* operator new(size_t size, const std::nothrow_t&) noexcept { return Allocate(size, 16); }
void operator delete(void* address) noexcept { std::free(address); }
void operator delete[](void* address) noexcept { std::free(address); }
void operator delete(void* address, size_t) noexcept { std::free(address); }
void operator delete[](void* address, size_t) noexcept { std::free(address); }
void operator delete(void* address, std::align_val_t) noexcept { std::free(address); }
void operator delete(void* address, size_t, std::align_val_t) noexcept { std::free(address); }
extern "C" int posix_memalign(void** address, size_t alignment, size_t size) noexcept {
  *address = Allocate(size, alignment);
  return *address != nullptr ? 0 : ENOMEM;
}
// NOLINTEND(misc-new-delete-overloads,readability-inconsistent-declaration-parameter-name)

// Protobuf makes an element before it grows the list, and loses it if that fails. Any other leak
// is reported.
// NOLINTBEGIN(*-reserved-identifier,readability-identifier-naming,cert-dcl*): LeakSanitizer's.
extern "C" const char* __lsan_default_suppressions() {
  return "leak:google::protobuf::RepeatedPtrField<*>::Add(\n"
         "leak:google::protobuf::Arena::CreateMaybeMessage<\n";
}
extern "C" const char* __lsan_default_options() { return "print_suppressions=0"; }
// NOLINTEND(*-reserved-identifier,readability-identifier-naming,cert-dcl*)
#pragma GCC visibility pop

namespace {

using namespace tenon;

void Expect(bool holds, const char* what, int64_t attempt) {
  if (!holds)
    throw std::runtime_error(what + (" after " + std::to_string(attempt)) + " allocations");
}

// A fusion or a fold that runs out of memory is left out, which may change how floats are rounded.
bool AreAlike(const Value& a, const Value& b) {
  if (!std::ranges::equal(a.shape(), b.shape())) return false;
  if (a.element_type() == ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT) {
    const auto are_close = [](float x, float y) {
      return std::abs(x - y) <= 1e-4 * (1 + std::abs(y));
    };
    return std::ranges::equal(a.elements<float>(), b.elements<float>(), are_close);
  }
  if (a.element_type() != ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING) {
    return std::memcmp(a.data(), b.data(), a.byte_size()) == 0;
  }
  for (size_t i = 0; i < a.element_count(); ++i) {
    if (a.StringAt(i) != b.StringAt(i)) return false;
  }
  return true;
}

void Sweep(const std::string& path, int64_t stride) {
  const Env env(ORT_LOGGING_LEVEL_FATAL);
  SessionOptions options;
  options.SetThreadCount(2);
  const auto is_right = [expected = Session(env, path, options).Run({})](const auto& outputs) {
    return std::ranges::equal(outputs, expected, AreAlike);
  };
  allocations_left = kNever;
  Session(env, path, options).Run({});
  const int64_t count = kNever - allocations_left;

  int64_t errors = 0;
  for (int64_t attempt = 0; attempt < count; attempt += stride) {
    for (const bool stays : {false, true}) {
      std::optional<Session> session;
      std::vector<Value> outputs;
      stays_exhausted = stays;
      allocations_left = attempt;
      try {
        outputs = session.emplace(env, path, options).Run({});
      } catch (const std::exception&) {
        ++errors;
      }
      allocations_left = kNever;
      Expect(outputs.empty() || is_right(outputs), "a wrong answer", attempt);
      Expect(!session || is_right(session->Run({})), "a damaged session", attempt);
      allocations_left = 0;  // Releasing must need no memory.
      outputs.clear();
      session.reset();
      allocations_left = kNever;
    }
  }
  Expect(is_right(Session(env, path, options).Run({})), "a damaged process", count);
  std::printf("%ld %ld\n", count, errors);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) return 2;
  Sweep(argv[1], std::stol(argv[2]));
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
