#include "graph/import.h"

#include "graph/byte_source.h"
#include "graph/import/declarations.h"
#include "graph/import/graphs.h"
#include "graph/import/parse.h"

namespace tenon::core {
namespace {

Result<std::shared_ptr<const ByteSource>> Open(const ModelSource& source) {
  if (source.bytes) return std::make_shared<const ByteSource>(*source.bytes);
  return ByteSource::Open(source.path);
}

Result<Model> Import(const ModelSource& source) {
  TENON_TRY(const std::shared_ptr<const ByteSource> bytes, Open(source));
  onnx::ModelProto proto;
  TENON_CHECK(ParseModel(*bytes, proto));
  Model model;
  model.info = ReadModelHeader(proto);
  TensorReader tensors(source, bytes);
  TENON_TRY(model.graph, ImportGraph(proto, tensors, model.info));
  TENON_CHECK(tensors.CheckAllAreUsed());
  model.info.external_files.assign(tensors.locations().begin(), tensors.locations().end());
  return model;
}

}  // namespace

Result<Model> LoadModel(const ModelSource& source) {
  return Import(source).In("model {}", source.bytes ? "in memory" : Quoted(source.path));
}

}  // namespace tenon::core
