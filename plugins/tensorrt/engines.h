// The engine of one partition, which is built anew when inputs fall outside its profile.
#pragma once

#include <tenon/plugin/onnx_model.h>

#include <mutex>

#include "gpu/device.h"
#include "tensorrt/cache.h"
#include "tensorrt/options.h"

namespace tenon::tensorrt {

// What the partitions of one session share.
struct Workshop {
  Toolkit& toolkit;
  Options options;
  std::unique_ptr<gpu::Device> device;
};

// Any thread may call, while the device is current.
class Engines {
 public:
  // Builds at once if the shapes are known. `workshop` must outlast the result.
  static Result<std::unique_ptr<Engines>> Open(const Workshop& workshop,
                                               const TenonGraph& partition);

  // Makes sure that the current engine, and so every later one, takes these inputs.
  Result<Shapes> OutputShapes(const Shapes& inputs);
  std::shared_ptr<Engine> current();

 private:
  explicit Engines(const Workshop& workshop) : workshop_(workshop) {}

  Status Cover(const Shapes& inputs);
  Status Build(const Profile& profile);
  Status Install(const CacheEntry& entry);

  const Workshop& workshop_;
  Names names_;
  std::string cache_path_;

  std::mutex building_;  // For the next two. Runs go on with the old engine meanwhile.
  std::optional<plugin::OnnxModel> model_;  // Dropped if the profile cannot change.
  std::optional<Profile> profile_;

  std::mutex swapping_;
  std::shared_ptr<Engine> engine_;
  std::unique_ptr<Context> for_shapes_;  // Needs `building_`, and ends before the engine.
};

}  // namespace tenon::tensorrt
