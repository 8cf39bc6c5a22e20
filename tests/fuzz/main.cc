// One libFuzzer program for all targets: tenon_fuzz --target=NAME [libFuzzer's arguments].

#include <cstdint>
#include <span>
#include <string>

#include "targets.h"

namespace {

using namespace tenon::fuzz;

struct Target {
  std::string_view name;
  void (*run)(std::string_view input);
};

constexpr Target kTargets[] = {
    {"model", Model}, {"options", Options}, {"cache", CacheEntry}, {"adapter", Adapter},
    {"npy", Npy},     {"npz", Npz},         {"json", Json},        {"tensor_proto", TensorProto},
    {"image", Image}};

const Target* chosen = nullptr;

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* argc,
                                    char*** argv) {  // NOLINT(readability-non-const-parameter)
  for (const std::string_view argument : std::span(*argv, *argc)) {
    for (const Target& target : kTargets) {
      if (argument == "--target=" + std::string(target.name)) chosen = &target;
    }
  }
  Expect(chosen != nullptr, "--target=NAME");
  chosen->run("");  // libFuzzer follows only the libraries that are open by now.
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  chosen->run({reinterpret_cast<const char*>(data), size});
  return 0;
}
