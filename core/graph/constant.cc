#include "graph/constant.h"

#include <algorithm>
#include <utility>

#include "base/thread_pool.h"
#include "graph/byte_source.h"

namespace tenon::core {
namespace {

constexpr size_t kBytesWorthAThread = size_t{256} << 10;

}  // namespace

Constant::Constant(Value tensor)
    : type_(tensor.type()), shape_(ToShape(tensor.shape())), tensor_(std::move(tensor)) {}

Constant::Constant(ElementType type, Shape shape, std::shared_ptr<const ByteSource> source,
                   uint64_t offset)
    : type_(type), shape_(std::move(shape)), source_(std::move(source)), offset_(offset) {}

Result<Value> Constant::Load(ThreadPool* pool) const {
  if (in_memory()) return tensor_;
  TENON_TRY(Value tensor, Value::Allocate(type_, shape_));
  const size_t size = tensor.byte_size();
  const size_t piece = pool != nullptr ? kBytesWorthAThread : size;
  const auto read = [&](size_t i) {
    return ReadRange(i * piece, std::min(piece, size - i * piece), tensor.data<char>() + i * piece);
  };
  TENON_CHECK(size > piece ? pool->ForEach((size + piece - 1) / piece, read) : read(0));
  if (type_ == ElementType::kBool) {
    // Kernels may count on a bool being 0 or 1.
    for (uint8_t& flag : std::span(tensor.data<uint8_t>(), tensor.byte_size())) flag = flag != 0;
  }
  return tensor;
}

Status Constant::ReadRange(size_t begin, size_t length, void* destination) const {
  return source_->Read(offset_ + begin, length, destination);
}

Result<std::vector<Value>> LoadAll(std::span<const std::shared_ptr<const Constant>> constants,
                                   ThreadPool& pool) {
  std::vector<Value> tensors(constants.size());
  for (size_t i = 0; i < constants.size(); ++i) {
    if (constants[i] == nullptr) continue;
    TENON_TRY(tensors[i], constants[i]->Load(&pool));
  }
  return tensors;
}

}  // namespace tenon::core
