// A graph as ONNX, for a provider that wraps a vendor's compiler. TenonHost has the contracts.
#pragma once

#include <tenon/plugin.h>
#include <tenon/plugin/host.h>

#include <memory>
#include <span>
#include <string_view>

namespace tenon::plugin {

// Copies share the model. Keep one for as long as the vendor's library may read the weights.
class OnnxModel {
 public:
  // Has the nodes at `node_indices`, or all of them if there are none.
  static Result<OnnxModel> Export(const TenonGraph& graph,
                                  std::span<const size_t> node_indices = {}, uint32_t flags = 0) {
    const TenonOnnxModel* raw = nullptr;
    TENON_CHECK(detail::FromError(
        detail::host->export_onnx(&graph, node_indices.empty() ? nullptr : node_indices.data(),
                                  node_indices.size(), flags, &raw)));
    return OnnxModel(raw);
  }

  std::string_view bytes() const { return {raw_->bytes.data, raw_->bytes.size}; }

 private:
  explicit OnnxModel(const TenonOnnxModel* raw) : raw_(raw, detail::host->release_onnx) {}

  std::shared_ptr<const TenonOnnxModel> raw_;
};

}  // namespace tenon::plugin
