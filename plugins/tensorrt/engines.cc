#include "tensorrt/engines.h"

#include <algorithm>

namespace tenon::tensorrt {
namespace {

void Log(TenonSeverity severity, const std::string& message) {
  plugin::Log(severity, "tensorrt", message);
}

}  // namespace

Result<std::unique_ptr<Engines>> Engines::Open(const Workshop& workshop,
                                               const TenonGraph& partition) {
  std::unique_ptr<Engines> engines(new Engines(workshop));
  const Options& options = workshop.options;
  for (const auto* input : plugin::Inputs(partition))
    engines->names_.inputs.emplace_back(input->name);
  for (const auto* output : plugin::Outputs(partition))
    engines->names_.outputs.emplace_back(output->name);
  TENON_TRY(engines->model_, plugin::OnnxModel::Export(partition, {}, TENON_EXPORT_WEIGHTS_INSIDE));
  TENON_TRY(const std::optional<Profile> given, options.ProfileFor(plugin::Inputs(partition)));

  if (!options.cache.empty()) {
    const gpu::runtime::DeviceInfo& gpu = workshop.device->info();
    const std::string key =
        CacheKey(engines->model_->bytes(), gpu.name + " " + gpu.architecture,
                 workshop.toolkit.Version(), options.build, given.value_or(Profile()));
    engines->cache_path_ = Format("{}/{}{}.engine", options.cache, options.cache_prefix, key);
    if (const auto entry = ReadEntry(engines->cache_path_, partition.input_count)) {
      const Status installed = engines->Install(*entry);
      if (!installed.ok())
        Log(TENON_LOG_WARNING, installed.In("ignoring {}", engines->cache_path_).message());
    }
  }
  if (given) {
    if (!engines->engine_) TENON_CHECK(engines->Build(*given));
    engines->model_.reset();
  }
  return engines;
}

Result<Shapes> Engines::OutputShapes(const Shapes& inputs) {
  const std::lock_guard lock(building_);
  TENON_CHECK(Cover(inputs));
  return for_shapes_->SetShapes(inputs);
}

std::shared_ptr<Engine> Engines::current() {
  const std::lock_guard lock(swapping_);
  return engine_;
}

Status Engines::Cover(const Shapes& inputs) {
  if (!profile_) return Build(Profile::Exactly(inputs));
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Profile own{{profile_->min[i]}, {}, {profile_->max[i]}};
    if (own.Covers({inputs[i]})) continue;
    if (model_ && inputs[i].size() == own.min[0].size()) continue;
    return InvalidArgument("input \"{}\": expected a shape from {} to {}, found {}",
                           names_.inputs[i], own.min[0], own.max[0], inputs[i]);
  }
  if (profile_->Covers(inputs)) return {};
  const Profile roomy = profile_->Widened(inputs, /*room=*/true);
  const Profile tight = profile_->Widened(inputs, /*room=*/false);
  Status built = Build(roomy);
  // The model may not allow the sizes that were added, as with a table of positions.
  if (built.ok() || (tight.min == roomy.min && tight.max == roomy.max)) return built;
  return Build(tight);
}

Status Engines::Build(const Profile& profile) {
  std::string ranges;
  for (size_t i = 0; i < profile.min.size(); ++i) {
    AppendItem(ranges, Format("{} to {}", profile.min[i], profile.max[i]));
  }
  Log(TENON_LOG_INFO, "building an engine for " + ranges);
  CacheEntry entry{profile};
  TENON_TRY(entry.built,
            workshop_.toolkit.Build(model_->bytes(), names_, profile, workshop_.options.build));
  TENON_CHECK(Install(entry));
  if (cache_path_.empty()) return {};
  if (const Status written = WriteEntry(cache_path_, entry); !written.ok())
    Log(TENON_LOG_WARNING, written.message());
  return {};
}

Status Engines::Install(const CacheEntry& entry) {
  TENON_TRY(std::shared_ptr<Engine> engine, workshop_.toolkit.Load(entry.built, names_));
  TENON_TRY(for_shapes_, engine->NewContext(/*runs=*/false));
  profile_ = entry.profile;
  const std::lock_guard lock(swapping_);
  engine_.swap(engine);
  return {};
}

}  // namespace tenon::tensorrt
