// Reads ONNX's tensors, in every encoding.
#pragma once

#include <onnx/onnx_pb.h>
#include <tenon/plugin/result.h>

#include <map>
#include <memory>
#include <set>
#include <string>

#include "graph/byte_source.h"
#include "graph/constant.h"
#include "graph/model_info.h"

namespace tenon::core {

// For the tensors of one model, as ParseModel gave it. For one thread.
class TensorReader {
 public:
  // `bytes` are those of `source`, which must outlive the reader.
  TensorReader(const ModelSource& source, std::shared_ptr<const ByteSource> bytes)
      : source_(source), bytes_(std::move(bytes)) {}

  // A large tensor stays where it is, if it lies there as it would in memory.
  Result<Constant> Read(const onnx::TensorProto& proto);
  // The same, unless the source has a tensor that stands for it.
  Result<Constant> ReadInitializer(const onnx::TensorProto& proto);
  // Fails if one of the source's external initialisers has not been asked for.
  Status CheckAllAreUsed() const;
  // Of the external data that has been read.
  const std::set<std::string>& locations() const { return locations_; }
  // Makes it dense.
  Result<Constant> Read(const onnx::SparseTensorProto& proto);

  template <class Proto>
  Result<Value> Load(const Proto& proto) {
    TENON_TRY(const Constant constant, Read(proto));
    return constant.Load();
  }

 private:
  Result<Constant> ReadExternal(const onnx::TensorProto& proto, size_t byte_size);
  Result<std::shared_ptr<const ByteSource>> OpenExternal(const std::string& location) const;

  const ModelSource& source_;
  std::shared_ptr<const ByteSource> bytes_;
  std::map<std::string, std::shared_ptr<const ByteSource>> open_files_;  // By location.
  std::set<std::string> locations_;
  std::set<std::string> replaced_;
  size_t densified_bytes_ = 0;
};

}  // namespace tenon::core
