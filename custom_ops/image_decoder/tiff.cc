#include <tiffio.h>

#include <cstdarg>
#include <cstdio>
#include <memory>
#include <vector>

#include "codecs.h"
#include "memory_file.h"

namespace tenon::images {
namespace {

// The most that libtiff may take at once. A tile can claim to be far larger than its image.
constexpr tmsize_t kLargestBuffer = tmsize_t{1} << 30;

// What libtiff first complained of. Nothing here throws, since C code calls it.
struct Complaint {
  static int OnError(TIFF* /*tiff*/, void* state, const char* /*module*/, const char* pattern,
                     va_list arguments) {
    char (&text)[kSize] = static_cast<Complaint*>(state)->text;
    if (*text == '\0') std::vsnprintf(text, kSize, pattern, arguments);
    return 1;  // Keeps it from the handler that prints.
  }

  // The decoders of JPEG and fax data only warn, and go on with pixels that they make up.
  static int OnWarning(TIFF* tiff, void* state, const char* module, const char* pattern,
                       va_list arguments) {
    const std::string_view source = module != nullptr ? module : "";
    const bool is_damage = source == "JPEGLib" || source.starts_with("Fax");
    return is_damage ? OnError(tiff, state, module, pattern, arguments) : 1;
  }

  Status AsError() const { return InvalidArgument("{}", *text != '\0' ? text : "it is damaged"); }

  static constexpr size_t kSize = 1024;  // As TIFFRGBAImageBegin asks.
  char text[kSize] = {};
};

MemoryFile& FileOf(thandle_t handle) { return *static_cast<MemoryFile*>(handle); }

toff_t Seek(thandle_t handle, toff_t offset, int origin) {
  MemoryFile& file = FileOf(handle);
  if (origin == SEEK_CUR) offset += file.position;
  if (origin == SEEK_END) offset += file.bytes.size();
  return file.position = offset;
}

TIFF* Open(MemoryFile& file, Complaint& complaint) {
  const std::unique_ptr<TIFFOpenOptions, decltype(&TIFFOpenOptionsFree)> options(
      TIFFOpenOptionsAlloc(), TIFFOpenOptionsFree);
  if (!options) return nullptr;
  TIFFOpenOptionsSetMaxSingleMemAlloc(options.get(), kLargestBuffer);
  TIFFOpenOptionsSetErrorHandlerExtR(options.get(), Complaint::OnError, &complaint);
  TIFFOpenOptionsSetWarningHandlerExtR(options.get(), Complaint::OnWarning, &complaint);
  const auto read = [](thandle_t handle, void* to, tmsize_t size) -> tmsize_t {
    return FileOf(handle).Read(to, size);
  };
  const auto write = [](thandle_t, void*, tmsize_t) -> tmsize_t { return -1; };
  const auto close = [](thandle_t) { return 0; };
  const auto size = [](thandle_t handle) -> toff_t { return FileOf(handle).bytes.size(); };
  // libtiff only reads what is mapped.
  const auto map = [](thandle_t handle, void** base, toff_t* length) {
    *base = const_cast<uint8_t*>(FileOf(handle).bytes.data());
    *length = FileOf(handle).bytes.size();
    return 1;
  };
  return TIFFClientOpenExt("image", "r", &file, read, write, Seek, close, size, map, nullptr,
                           options.get());
}

// libtiff would multiply colours by their alpha, unless it believes that this has been done.
void KeepColoursAsStored(TIFF* tiff) {
  uint16_t count = 0;
  const uint16_t* kinds = nullptr;
  if (TIFFGetField(tiff, TIFFTAG_EXTRASAMPLES, &count, &kinds) == 0 || count == 0) return;
  const std::vector<uint16_t> associated(count, EXTRASAMPLE_ASSOCALPHA);
  TIFFSetField(tiff, TIFFTAG_EXTRASAMPLES, count, associated.data());
}

}  // namespace

Status DecodeTiff(Bytes bytes, Canvas& canvas) {
  MemoryFile file{bytes};
  Complaint complaint;
  const std::unique_ptr<TIFF, decltype(&TIFFClose)> tiff(Open(file, complaint), TIFFClose);
  if (!tiff) return complaint.AsError();
  KeepColoursAsStored(tiff.get());

  complaint = {};  // Whatever was wrong so far did not stop it.
  TIFFRGBAImage image{};
  if (TIFFRGBAImageOK(tiff.get(), complaint.text) == 0 ||
      TIFFRGBAImageBegin(&image, tiff.get(), /*stop on error*/ 1, complaint.text) == 0) {
    return complaint.AsError();
  }
  const std::unique_ptr<TIFFRGBAImage, decltype(&TIFFRGBAImageEnd)> ender(&image, TIFFRGBAImageEnd);
  image.req_orientation = image.orientation;

  TENON_TRY(uint8_t* rgb, canvas.Open(image.width, image.height));
  const size_t count = size_t{image.width} * image.height;
  TENON_TRY(void* const temporary, canvas.AllocateTemporary(count * sizeof(uint32_t)));
  const std::span raster(static_cast<uint32_t*>(temporary), count);
  if (TIFFRGBAImageGet(&image, raster.data(), image.width, image.height) == 0 ||
      *complaint.text != '\0') {
    return complaint.AsError();
  }
  for (const uint32_t pixel : raster) {
    *rgb++ = TIFFGetR(pixel);
    *rgb++ = TIFFGetG(pixel);
    *rgb++ = TIFFGetB(pixel);
  }
  return {};
}

}  // namespace tenon::images
