// What a kernel may ask of its node and its session, attributes aside.
#include "custom_ops/definition.h"

namespace tenon::capi {
namespace {

using Operands = std::vector<KernelFacts::Operand>;

Status GetName(const char* what, const Operands& operands, size_t index, char* buffer,
               size_t& size) {
  TENON_CHECK(CheckIndex(what, index, operands.size()));
  return FillTextBuffer(operands[index].declared.name, buffer, size);
}

Status GetType(const char* what, const Operands& operands, size_t index, OrtTypeInfo*& out) {
  TENON_CHECK(CheckIndex(what, index, operands.size()));
  const auto& [name, type] = operands[index].declared;
  if (name.empty()) return InvalidModel("{} {} is left out, and so has no type", what, index);
  out = new OrtTypeInfo{type};
  return {};
}

}  // namespace

Status CopyKernelInfo(const OrtKernelInfo* info, OrtKernelInfo** out) {
  TENON_REQUIRE(info, out);
  *out = new OrtKernelInfo(*info);
  return {};
}

void ReleaseKernelInfo(OrtKernelInfo* info) noexcept { delete info; }

Status KernelInfo_GetInputCount(const OrtKernelInfo* info, size_t* out) {
  TENON_REQUIRE(info, out);
  *out = info->facts->inputs.size();
  return {};
}

Status KernelInfo_GetInputName(const OrtKernelInfo* info, size_t index, char* buffer,
                               size_t* size) {
  TENON_REQUIRE(info, size);
  return GetName("input", info->facts->inputs, index, buffer, *size);
}

Status KernelInfo_GetInputTypeInfo(const OrtKernelInfo* info, size_t index, OrtTypeInfo** out) {
  TENON_REQUIRE(info, out);
  return GetType("input", info->facts->inputs, index, *out);
}

Status KernelInfo_GetOutputCount(const OrtKernelInfo* info, size_t* out) {
  TENON_REQUIRE(info, out);
  *out = info->facts->outputs.size();
  return {};
}

Status KernelInfo_GetOutputName(const OrtKernelInfo* info, size_t index, char* buffer,
                                size_t* size) {
  TENON_REQUIRE(info, size);
  return GetName("output", info->facts->outputs, index, buffer, *size);
}

Status KernelInfo_GetOutputTypeInfo(const OrtKernelInfo* info, size_t index, OrtTypeInfo** out) {
  TENON_REQUIRE(info, out);
  return GetType("output", info->facts->outputs, index, *out);
}

Status KernelInfo_GetNodeName(const OrtKernelInfo* info, char* buffer, size_t* size) {
  TENON_REQUIRE(info, size);
  return FillTextBuffer(info->facts->name, buffer, *size);
}

Status KernelInfo_GetOperatorDomain(const OrtKernelInfo* info, char* buffer, size_t* size) {
  TENON_REQUIRE(info, size);
  return FillTextBuffer(info->facts->domain, buffer, *size);
}

Status KernelInfo_GetOperatorType(const OrtKernelInfo* info, char* buffer, size_t* size) {
  TENON_REQUIRE(info, size);
  return FillTextBuffer(info->facts->op_type, buffer, *size);
}

Status KernelInfo_GetOperatorSinceVersion(const OrtKernelInfo* info, int* out) {
  TENON_REQUIRE(info, out);
  *out = info->facts->version;
  return {};
}

// An optional input that the node does not list is no constant either.
Status KernelInfoGetConstantInput_tensor(const OrtKernelInfo* info, size_t index, int* is_constant,
                                         const OrtValue** out) {
  TENON_REQUIRE(info, is_constant, out);
  const KernelFacts& facts = *info->facts;
  TENON_CHECK(CheckIndex("input", index,
                         std::max(facts.inputs.size(), facts.definition->inputs.list.size())));
  *is_constant =
      index < facts.inputs.size() && facts.inputs[index].constant.core.is_tensor() ? 1 : 0;
  *out = *is_constant != 0 ? &facts.inputs[index].constant : nullptr;
  return {};
}

Status KernelInfo_GetConfigEntries(const OrtKernelInfo* info, OrtKeyValuePairs** out) {
  TENON_REQUIRE(info, out);
  *out = new OrtKeyValuePairs(info->facts->definition->config);
  return {};
}

Status KernelInfoGetAllocator(const OrtKernelInfo* info, OrtMemType memory_type,
                              OrtAllocator** out) {
  TENON_REQUIRE(info, out);
  const core::Site& site = info->facts->site;
  *out = NewAllocator(
      site.memories.allocator(memory_type == OrtMemTypeDefault ? site.memory : core::kHostMemory));
  return {};
}

// ---- Loggers ------------------------------------------------------------------------------------

Status KernelInfo_GetLogger(const OrtKernelInfo* info, const OrtLogger** out) {
  TENON_REQUIRE(info, out);
  *out = &info->facts->definition->logger;
  return {};
}

Status Logger_LogMessage(const OrtLogger* logger, OrtLoggingLevel level, const char* message,
                         const char* file, int line, const char* function) {
  TENON_REQUIRE(logger, message, file, function);
  TENON_CHECK(CheckLogLevel(level));
  const core::LogScope scope(logger->settings);
  const std::string_view path = file;
  core::Log(level, Format("{}:{} {}", path.substr(path.rfind('/') + 1), line, function), message);
  return {};
}

Status Logger_GetLoggingSeverityLevel(const OrtLogger* logger, OrtLoggingLevel* out) {
  TENON_REQUIRE(logger, out);
  const core::LogScope scope(logger->settings);
  *out = static_cast<OrtLoggingLevel>(core::LogThreshold());
  return {};
}

}  // namespace tenon::capi
