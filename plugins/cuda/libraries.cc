#include "cuda/libraries.h"

#include <mutex>

#include "gpu/handles.h"

namespace tenon::cuda {
namespace {

using Use = LibraryOptions::Use;

class LazyLibrary {
 public:
  using Opener = Result<std::unique_ptr<gpu::Libraries>> (*)(const LibraryOptions&);

  LazyLibrary(const LibraryOptions& options, Use use, Opener open)
      : options_(options), use_(use), open_(open) {}
  ~LazyLibrary() {
    gpu::CleanUpOnDevice(options_.device, [&] {
      library_.reset();
      return Status();
    });
  }

  Status OpenIfRequired() {
    if (use_ != Use::kOn) return {};
    TENON_TRY(library_, gpu::OnDevice(options_.device, [&] { return open_(options_); }));
    return {};
  }

  template <class Args>
  Result<std::unique_ptr<gpu::LibraryCall>> Plan(const Args& args) {
    return gpu::OnDevice(options_.device, [&]() -> Result<std::unique_ptr<gpu::LibraryCall>> {
      if (use_ == Use::kAuto) std::call_once(tried_, [&] { TryToOpen(); });
      if (!library_) return nullptr;
      return library_->Plan(args);
    });
  }

 private:
  void TryToOpen() {
    auto opened = open_(options_);
    gpu::Warn(opened.status().In("using Tenon's own kernels, which may be slower"));
    if (opened.ok()) library_ = *std::move(opened);
  }

  const LibraryOptions options_;
  const Use use_;
  const Opener open_;
  std::once_flag tried_;
  std::unique_ptr<gpu::Libraries> library_;
};

// cuDNN's tuned kernels are for plain convolutions of channels-last images with symmetric pads.
bool SuitsCudnn(const gpu::ConvolutionArgs& args) {
  const gpu::Windows& windows = args.windows;
  const auto& [depth, height, width] = windows.axes;
  const bool is_flat =
      depth.input == 1 && depth.output == 1 && depth.kernel == 1 && depth.pad_begin == 0;
  const bool has_dense_filters =
      args.w_strides.channel == 1 && (windows.cells() == 1 || args.w_strides.cell == args.channels);
  const int64_t largest =
      std::max({windows.batch * windows.x.image, windows.batch * windows.y.image,
                args.groups * args.w_strides.group});
  const auto fits = [](const gpu::Axis& axis) {
    return axis.pad_begin == axis.pad_end &&
           std::max({axis.pad_begin, axis.stride, axis.dilation}) <= INT32_MAX;
  };
  return is_flat && has_dense_filters && !windows.is_transposed && !args.is_depthwise() &&
         windows.x.channel == 1 && windows.y.channel == 1 && fits(height) && fits(width) &&
         windows.x.image > 0 && largest <= INT32_MAX;
}

struct Both final : gpu::Libraries {
  explicit Both(const LibraryOptions& options)
      : cublas(options, options.cublas, OpenCublas), cudnn(options, options.cudnn, OpenCudnn) {}

  Result<std::unique_ptr<gpu::LibraryCall>> Plan(const gpu::ProductArgs& args) override {
    return cublas.Plan(args);
  }
  Result<std::unique_ptr<gpu::LibraryCall>> Plan(const gpu::ConvolutionArgs& args) override {
    if (!SuitsCudnn(args)) return nullptr;
    return cudnn.Plan(args);
  }

  LazyLibrary cublas;
  LazyLibrary cudnn;
};

Result<Use> ParseUse(const plugin::OptionValues& values, const char* name) {
  const std::string& text = values.at(name);
  if (text == "auto") return Use::kAuto;
  if (text == "on") return Use::kOn;
  if (text == "off") return Use::kOff;
  return InvalidArgument(R"(option "{}": expected auto, on or off, found "{}")", name, text);
}

}  // namespace

std::vector<plugin::Option> LibraryOptions::Declare() {
  return {{"cublas", TENON_OPTION_TEXT, "auto", "cuBLASLt for matrix products: auto, on or off."},
          {"cudnn", TENON_OPTION_TEXT, "auto", "cuDNN for convolutions: auto, on or off."},
          {"tf32", TENON_OPTION_BOOL, "false",
           "Lets those two round the factors of float32 products to 10 bits.", "use_tf32"}};
}

Result<LibraryOptions> LibraryOptions::Parse(const plugin::OptionValues& values, int device) {
  TENON_TRY(const Use cublas, ParseUse(values, "cublas"));
  TENON_TRY(const Use cudnn, ParseUse(values, "cudnn"));
  return LibraryOptions{cublas, cudnn, values.at("tf32") == "1", device};
}

Result<std::unique_ptr<gpu::Libraries>> OpenLibraries(const LibraryOptions& options) {
  auto both = std::make_unique<Both>(options);
  TENON_CHECK(both->cublas.OpenIfRequired());
  TENON_CHECK(both->cudnn.OpenIfRequired());
  return both;
}

std::string NoteOnLibraries(const std::string& folder) {
  std::string note;
  for (const auto check : {CheckCublas, CheckCudnn}) {
    if (const Status status = check(folder); !status.ok()) note += "; " + status.message();
  }
  return note;
}

}  // namespace tenon::cuda
