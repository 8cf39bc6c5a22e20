#include "cpu/kernels/blas.h"

#include <dlfcn.h>
#include <pthread.h>
#include <tenon/plugin/host.h>

#include <algorithm>
#include <limits>
#include <mutex>
#include <string>

namespace tenon::cpu {
namespace {

// From CBLAS's enumerations.
constexpr int kRowMajor = 101;
constexpr int kAsItIs = 111;
constexpr int kTransposed = 112;

constinit std::mutex turn;  // The serial build is for one thread at a time.

// dlopen's $ORIGIN would name a sanitizer's folder, since that wraps the call.
std::string FolderOfPlugin() {
  Dl_info info{};
  const std::string path = dladdr(&turn, &info) != 0 ? info.dli_fname : "";
  return path.substr(0, path.rfind('/'));
}

// By its path, because the system may give the plain name to a build that starts threads.
// A self-contained wheel brings its own.
Result<void*> OpenSerialLibrary() {
  const std::string bundled = FolderOfPlugin() + "/../libtenon-openblas.so";
  void* library = dlopen(bundled.c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (library == nullptr) library = dlopen(TENON_OPENBLAS_PATH, RTLD_LAZY | RTLD_LOCAL);
  if (library == nullptr) return Fail(ErrorCode::kUnavailable, "{}", dlerror());
  const auto threading = reinterpret_cast<int (*)()>(dlsym(library, "openblas_get_parallel"));
  if (threading == nullptr || threading() != 0) {
    return Fail(ErrorCode::kUnavailable, "{} is not the serial OpenBLAS", TENON_OPENBLAS_PATH);
  }
  return library;
}

}  // namespace

Blas::Blas() {
  if (const Result<void*> library = OpenSerialLibrary(); library.ok()) {
    dgemm_ = reinterpret_cast<Dgemm>(dlsym(*library, "cblas_dgemm"));
  } else {
    plugin::Log(TENON_LOG_WARNING, "cpu",
                library.status().In("float64 matrix products will be slow").message());
  }
}

const Blas* Blas::Get() {
  // Unlike the guard of a static, call_once starts anew in a child that was forked meanwhile.
  static std::once_flag once;
  static const Blas* blas = nullptr;
  std::call_once(once, [] {
    pthread_atfork([] { turn.lock(); }, [] { turn.unlock(); }, [] { turn.unlock(); });
    blas = new Blas;
  });
  return blas->dgemm_ != nullptr ? blas : nullptr;
}

bool Blas::Accepts(const kit::MatrixSizes& sizes) {
  const auto [least, most] = std::minmax({sizes.rows, sizes.columns, sizes.depth});
  return least > 0 && most <= std::numeric_limits<int>::max();
}

void Blas::Multiply(const kit::MatrixSizes& sizes, const double* a, const double* b,
                    double* c) const {
  const std::lock_guard lock(turn);
  const auto m = static_cast<int>(sizes.rows);
  const auto n = static_cast<int>(sizes.columns);
  const auto k = static_cast<int>(sizes.depth);
  dgemm_(kRowMajor, sizes.transpose_a ? kTransposed : kAsItIs,
         sizes.transpose_b ? kTransposed : kAsItIs, m, n, k, 1, a, sizes.transpose_a ? m : k, b,
         sizes.transpose_b ? k : n, 0, c, n);
}

}  // namespace tenon::cpu
