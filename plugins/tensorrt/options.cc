#include "tensorrt/options.h"

#include <algorithm>

#include "gpu/options.h"

namespace tenon::tensorrt {
namespace {

Status ParseProfile(const plugin::OptionValues& values, Options& options) {
  for (const auto& [name, shapes] : {std::pair{"min_shapes", &options.min},
                                     {"opt_shapes", &options.opt},
                                     {"max_shapes", &options.max}}) {
    TENON_TRY(*shapes, ParseShapes(values.at(name)).In("option \"{}\"", name));
  }
  const auto at_most = [](const auto& a, const auto& b) {
    return a.first == b.first && std::ranges::equal(a.second, b.second, std::less_equal());
  };
  if (std::ranges::equal(options.min, options.opt, at_most) &&
      std::ranges::equal(options.opt, options.max, at_most)) {
    return {};
  }
  return InvalidArgument(
      R"(option "min_shapes", "opt_shapes" and "max_shapes": expected the same inputs and ranks in )"
      "all three, with sizes that do not fall from one to the next");
}

}  // namespace

std::vector<plugin::Option> Options::Declare() {
  std::vector<plugin::Option> options = gpu::DeclareDeviceOptions(
      "trt_cuda_graph_enable", /*graphs_by_default=*/true,
      {"trt_context_memory_sharing_enable", "trt_force_sequential_engine_build",
       "trt_max_partition_iterations", "trt_min_subgraph_size", "trt_timing_cache_enable",
       "trt_timing_cache_path"});
  options.insert(
      options.end(),
      {{"tf32", TENON_OPTION_BOOL, "false",
        "Lets it round the factors of float32 products to 10 bits.", "use_tf32"},
       {"fp16", TENON_OPTION_BOOL, "false", "Lets TensorRT 10 compute in float16.",
        "trt_fp16_enable"},
       {"bf16", TENON_OPTION_BOOL, "false", "Lets TensorRT 10 compute in bfloat16.",
        "trt_bf16_enable"},
       {"workspace", TENON_OPTION_TEXT, "0",
        "The most bytes of scratch for an engine. 0 is no limit.", "trt_max_workspace_size"},
       {"level", TENON_OPTION_INT, "3", "How hard the builder tries, from 0 to 5.",
        "trt_builder_optimization_level"},
       {"cache", TENON_OPTION_TEXT, "", "A folder in which engines are kept.",
        "trt_engine_cache_path"},
       {"cache_prefix", TENON_OPTION_TEXT, "", "Begins the names of their files.",
        "trt_engine_cache_prefix"},
       {"trt_engine_cache_enable", TENON_OPTION_TEXT, "",
        "If true, the cache is the current folder by default. If false, there is none."},
       {"min_shapes", TENON_OPTION_TEXT, "", "The smallest inputs, such as ids:1x1,mask:1x1.",
        "trt_profile_min_shapes"},
       {"opt_shapes", TENON_OPTION_TEXT, "", "The inputs to tune for.", "trt_profile_opt_shapes"},
       {"max_shapes", TENON_OPTION_TEXT, "", "The largest inputs.", "trt_profile_max_shapes"}});
  return options;
}

Result<Options> Options::Parse(const plugin::OptionValues& values) {
  Options options{
      .build = {values.at("tf32") == "1", values.at("fp16") == "1", values.at("bf16") == "1"},
      .cache = values.at("cache"),
      .cache_prefix = values.at("cache_prefix")};
  TENON_TRY(options.build.workspace, gpu::ParseUnsigned(values, "workspace"));
  TENON_TRY(const uint64_t level, gpu::ParseUnsigned(values, "level"));
  if (level > 5) return InvalidArgument("option \"level\": expected 0 to 5, found {}", level);
  options.build.level = static_cast<int>(level);
  if (options.cache_prefix.find('/') != std::string::npos) {
    return InvalidArgument(R"(option "cache_prefix": expected no slash, found "{}")",
                           options.cache_prefix);
  }
  const std::string& enable = values.at("trt_engine_cache_enable");
  if (enable == "0" || enable == "false" || enable == "False") {
    options.cache.clear();
  } else if (enable == "1" || enable == "true" || enable == "True") {
    if (options.cache.empty()) options.cache = ".";
  } else if (!enable.empty()) {
    return InvalidArgument(
        R"(option "trt_engine_cache_enable": expected true or false, found "{}")", enable);
  }
  TENON_CHECK(ParseProfile(values, options));
  return options;
}

Result<std::optional<Profile>> Options::ProfileFor(plugin::ValueList inputs) const {
  Profile profile;
  bool is_complete = true;
  for (const TenonValueInfo* input : inputs) {
    const Shape declared = ToShape(*plugin::StaticShapeOf(*input));
    const bool is_given = min.contains(input->name);
    is_complete = is_complete && (is_given || CheckedElementCount(declared));
    for (const auto& [given, shapes] :
         {std::pair{&min, &profile.min}, {&opt, &profile.opt}, {&max, &profile.max}}) {
      const Shape& shape = shapes->emplace_back(is_given ? given->at(input->name) : declared);
      if (std::ranges::equal(declared, shape, [](int64_t a, int64_t b) { return a < 0 || a == b; }))
        continue;
      return InvalidArgument("input \"{}\" cannot have the shape {} that the options give it",
                             input->name, shape);
    }
  }
  return is_complete ? std::optional(std::move(profile)) : std::nullopt;
}

}  // namespace tenon::tensorrt
