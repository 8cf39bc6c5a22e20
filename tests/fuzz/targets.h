// The fuzz targets. Each returns if the reader accepts or refuses its input, and aborts if what was
// read is wrong. Those that need a sound model find it as model.onnx in the current folder.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace tenon::fuzz {

// models.cc
void Model(std::string_view input);
void Options(std::string_view input);
void CacheEntry(std::string_view input);
void Adapter(std::string_view input);

// files.cc
void Npy(std::string_view input);
void Npz(std::string_view input);
void Json(std::string_view input);
void TensorProto(std::string_view input);
void Image(std::string_view input);

inline void Expect(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "expected %s\n", what);
  std::abort();
}

}  // namespace tenon::fuzz
