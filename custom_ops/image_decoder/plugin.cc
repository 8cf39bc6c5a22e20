// ONNX's ImageDecoder, as an operator library, so that no provider links a codec.
#include <tenon/plugin/library.h>

#include <utility>

#include "codecs.h"

namespace tenon::images {
namespace {

using namespace std::string_view_literals;

// A few bytes can claim any size, and ask for the memory to go with it.
constexpr int64_t kMostPixels = int64_t{1} << 28;

enum class PixelFormat { kRgb, kBgr, kGrayscale };

struct Codec {
  const char* name;
  std::string_view signature;  // How its files start.
  Status (*decode)(Bytes file, Canvas& canvas);
};

constexpr Codec kCodecs[] = {
    {"BMP", "BM", DecodeBmp},
    {"JPEG", "\xFF\xD8\xFF", DecodeJpeg},
    {"JPEG 2000", "\0\0\0\x0CjP  "sv, DecodeJpeg2000},
    {"JPEG 2000", "\xFF\x4F\xFF\x51", DecodeJpeg2000},
    {"PNG", "\x89PNG", DecodePng},
    {"PNM", "P", DecodePnm},
    {"TIFF", "II", DecodeTiff},
    {"TIFF", "MM", DecodeTiff},
    {"WebP", "RIFF", DecodeWebp},
};

// The step's output.
class OutputCanvas final : public Canvas {
 public:
  OutputCanvas(const plugin::RunContext& run, PixelFormat format) : run_(run), format_(format) {}

  Result<uint8_t*> Open(int64_t width, int64_t height) override {
    if (width < 1 || height < 1 || width > kMostPixels / height) {
      return InvalidArgument("expected 1 to {} pixels, found {} by {}", kMostPixels, width, height);
    }
    const bool is_gray = format_ == PixelFormat::kGrayscale;
    const int64_t shape[] = {height, width, is_gray ? 1 : kRgb};
    TENON_TRY(const plugin::OutputTensor image, run_.AllocateOutput(0, shape));
    pixels_ = width * height;
    rgb_ = output_ = image.data<uint8_t>();
    if (is_gray) {
      TENON_TRY(void* const temporary, AllocateTemporary(pixels_ * kRgb));
      rgb_ = static_cast<uint8_t*>(temporary);
    }
    return rgb_;
  }

  Result<void*> AllocateTemporary(size_t size) override { return run_.AllocateTemporary(size); }

  // Turns what the decoder wrote into the format that was asked for.
  void Finish() const {
    if (format_ == PixelFormat::kRgb) return;
    for (int64_t i = 0; i < pixels_; ++i) {
      uint8_t* pixel = rgb_ + i * kRgb;
      if (format_ == PixelFormat::kBgr) {
        std::swap(pixel[0], pixel[2]);
      } else {
        // The luma of ITU-R BT.601, with weights in units of 2^-16.
        output_[i] = (19595 * pixel[0] + 38470 * pixel[1] + 7471 * pixel[2] + (1 << 15)) >> 16;
      }
    }
  }

 private:
  const plugin::RunContext& run_;
  PixelFormat format_;
  int64_t pixels_ = 0;
  uint8_t* output_ = nullptr;
  uint8_t* rgb_ = nullptr;
};

Status Decode(const plugin::RunContext& run, PixelFormat format) {
  const Bytes file = run.input(0).elements<uint8_t>();
  const std::string_view text(reinterpret_cast<const char*>(file.data()), file.size());
  for (const Codec& codec : kCodecs) {
    if (!text.starts_with(codec.signature)) continue;
    OutputCanvas canvas(run, format);
    TENON_CHECK(codec.decode(file, canvas).In("as {}", codec.name));
    canvas.Finish();
    return {};
  }
  return InvalidArgument(
      "expected BMP, JPEG, JPEG 2000, PNG, PNM, TIFF or WebP, found {} bytes that are none of them",
      file.size());
}

Status Run(plugin::KernelContext& run) {
  return Decode(run, run.choice<PixelFormat>("pixel_format")).In("input \"encoded_stream\"");
}

}  // namespace
}  // namespace tenon::images

TENON_PLUGIN(plugin, "image_decoder", TENON_VERSION) {
  using namespace tenon::plugin;
  plugin.AddOperator(Operator("", "ImageDecoder", 20)
                         .Input("encoded_stream", kTypes<uint8_t>, "[bytes]")
                         .Output("image", kTypes<uint8_t>, "[?, ?, ?]")
                         .Choice("pixel_format", {"RGB", "BGR", "Grayscale"})  // As PixelFormat.
                         .Kernel("cpu", tenon::images::Run));
}
