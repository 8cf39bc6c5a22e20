// Standard operators that a custom kernel calls.

#include "base/mutex.h"
#include "custom_ops/definition.h"
#include "graph/schema.h"
#include "host/operator_catalog.h"

struct OrtOp {
  tenon::core::Node node;
  int input_count;
  int output_count;
  tenon::core::Site site;
  mutable tenon::core::Mutex mutex;
  // By the inputs' types and ranks, which only a call shows.
  mutable std::map<std::vector<std::pair<tenon::ElementType, size_t>>,
                   std::unique_ptr<const tenon::core::Session>>
      sessions;
};

namespace tenon::capi {
namespace {

// The operands that are there, under the names that the session has for them.
class Operands final : public core::RunArguments {
 public:
  using Named = std::vector<std::pair<std::string_view, const core::Value*>>;

  size_t input_count() const override { return inputs.size(); }
  std::string_view input_name(size_t i) const override { return inputs[i].first; }
  const core::Value& input(size_t i) const override { return *inputs[i].second; }
  size_t output_count() const override { return outputs.size(); }
  std::string_view output_name(size_t i) const override { return outputs[i].first; }
  const core::Value* output_buffer(size_t i) const override { return outputs[i].second; }
  void SetOutput(size_t, core::Value) override {}  // Each has a buffer.

  Named inputs;
  Named outputs;
};

Result<const core::Session*> SessionFor(const OrtOp& op, const std::vector<core::Value>& inputs) {
  std::vector<std::pair<ElementType, size_t>> key;
  key.reserve(inputs.size());
  for (const core::Value& input : inputs) key.emplace_back(input.type(), input.shape().size());
  const std::lock_guard lock(op.mutex);
  std::unique_ptr<const core::Session>& session = op.sessions[key];
  if (session == nullptr) {
    TENON_TRY(session, core::Session::Create(op.node, inputs, op.output_count, op.site));
  }
  return session.get();
}

}  // namespace

// The types are those of the tensors in each call, so the constraints are not needed.
Status CreateOp(const OrtKernelInfo* info, const char* op_type, const char* domain, int version,
                const char** /*type_names*/, const ONNXTensorElementDataType* /*types*/,
                int /*type_count*/, const OrtOpAttr* const* attributes, int attribute_count,
                int input_count, int output_count, OrtOp** out) {
  TENON_REQUIRE(info, op_type, domain, out);
  TENON_REQUIRE_ARRAY(attributes, attribute_count);
  if (attribute_count < 0 || input_count < 0 || output_count < 1) {
    return InvalidArgument(
        "expected no negative count and an output, found {} attributes, {} inputs and {} outputs",
        attribute_count, input_count, output_count);
  }
  core::Node node{.name = Format("{}/{}", info->facts->name, op_type),
                  .domain = domain == std::string_view("ai.onnx") ? "" : domain,
                  .op_type = op_type,
                  .opset = version};
  for (const OrtOpAttr* attribute : std::span(attributes, attribute_count)) {
    TENON_REQUIRE(attribute);
    node.attributes.push_back(*attribute);
  }
  const core::Site& site = info->facts->site;
  if (!core::VersionIn(node, version) &&
      !core::PluginOperators(site.providers).Find(node.domain, op_type, version)) {
    return Fail(ErrorCode::kFailed, "there is no operator {} in opset {}",
                core::OperatorName(node.domain, op_type), version);
  }
  *out = new OrtOp{std::move(node), input_count, output_count, site};
  return {};
}

void ReleaseOp(OrtOp* op) noexcept { delete op; }

// A null operand is an optional one that is left out. Each output is a tensor to be filled.
Status InvokeOp(const OrtKernelContext* context, const OrtOp* op, const OrtValue* const* inputs,
                int input_count, OrtValue* const* outputs, int output_count) {
  TENON_REQUIRE(context, op, outputs);
  TENON_REQUIRE_ARRAY(inputs, input_count);
  if (input_count != op->input_count || output_count != op->output_count) {
    return InvalidArgument("expected {} inputs and {} outputs, found {} and {}", op->input_count,
                           op->output_count, input_count, output_count);
  }
  std::vector<core::Value> given(input_count);
  for (size_t i = 0; i < given.size(); ++i) {
    if (inputs[i] == nullptr) continue;
    TENON_CHECK(RequireTensor(*inputs[i]).In("input {}", i));
    given[i] = inputs[i]->core;
  }
  TENON_TRY(const core::Session* const session, SessionFor(*op, given));
  const core::ModelInfo& names = session->info();
  Operands operands;
  for (const core::Value& input : given) {
    if (!input.is_none())
      operands.inputs.emplace_back(names.inputs[operands.inputs.size()].name, &input);
  }
  for (int i = 0; i < output_count; ++i) {
    if (outputs[i] == nullptr) continue;
    TENON_CHECK(RequireTensor(*outputs[i]).In("output {}", i));
    operands.outputs.emplace_back(names.outputs[i].name, &outputs[i]->core);
  }
  TENON_CHECK(AwaitKernel(*context));
  return session->Run(operands);
}

}  // namespace tenon::capi
