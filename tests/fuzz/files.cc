// The targets for the command line's tensor files, and for the image formats that Tenon decodes
// itself. What is read must come back the same once it has been written.
#include <list>

#include "codecs.h"
#include "formats/formats.h"
#include "json.h"
#include "targets.h"

namespace tenon::fuzz {
namespace {

using cli::Array;
using cli::NamedArray;

template <class Decode>
auto UnlessRefused(Decode decode) -> std::optional<decltype(decode())> try {
  return decode();
} catch (const std::runtime_error&) {
  return std::nullopt;
}

void ExpectSame(const Array& a, const Array& b) {
  Expect(a.type == b.type && a.shape == b.shape && a.bytes == b.bytes && a.strings == b.strings,
         "the same tensor after writing and reading");
}

void ExpectWhole(const Array& array) {
  for (const Array& item : array.items) ExpectWhole(item);
  if (!array.is_tensor()) return;
  const auto count = static_cast<size_t>(cli::CountElements(array.shape));
  Expect(array.type == ElementType::kString ? array.strings.size() == count
                                            : array.bytes.size() == ByteSize(array.type, count),
         "as many elements as the shape has");
}

std::optional<cli::Target> Any(const std::string&) { return cli::Target(); }

class HeapCanvas final : public images::Canvas {
 public:
  Result<uint8_t*> Open(int64_t width, int64_t height) override {
    if (width < 1 || height < 1 || width > (1 << 20) / height) return InvalidArgument("its size");
    return blocks_.emplace_back(width * height * images::kRgb).data();
  }
  Result<void*> AllocateTemporary(size_t size) override {
    return blocks_.emplace_back(size).data();
  }

 private:
  std::list<std::vector<uint8_t>> blocks_;
};

}  // namespace

void Npy(std::string_view input) {
  const auto array = UnlessRefused([&] { return cli::DecodeNpy(input); });
  if (!array) return;
  ExpectWhole(*array);
  // NumPy's bytes need not be text.
  const auto written = UnlessRefused([&] { return cli::EncodeNpy(*array); });
  if (written) ExpectSame(cli::DecodeNpy(*written), *array);
}

void Npz(std::string_view input) {
  const auto arrays = UnlessRefused([&] { return cli::DecodeNpz(input, Any); });
  if (!arrays) return;
  const auto written = UnlessRefused([&] { return cli::EncodeNpz(*arrays); });
  if (!written) return;
  const std::vector<NamedArray> again = cli::DecodeNpz(*written, Any);
  Expect(again.size() == arrays->size(), "as many tensors after writing and reading");
  for (size_t i = 0; i < again.size(); ++i) ExpectSame(again[i].array, (*arrays)[i].array);
}

void TensorProto(std::string_view input) {
  const auto named = UnlessRefused([&] { return cli::DecodeTensorProto(input); });
  if (!named) return;
  ExpectWhole(named->array);
  ExpectSame(cli::DecodeTensorProto(cli::EncodeTensorProto(*named)).array, named->array);
}

// The first byte says what the text is meant to be.
void Json(std::string_view input) {
  if (input.empty()) return;
  const auto choice = static_cast<uint8_t>(input[0]);
  cli::Target target{static_cast<ElementType>(1 + choice % 32 % TENON_INT2), {-1, 3}};
  if ((choice & 32) != 0) {
    const ElementType key = (choice & 128) != 0 ? ElementType::kString : ElementType::kInt64;
    target = {key, {}, ValueKind::kMap, {target}};
  }
  if ((choice & 64) != 0) target = {.kind = ValueKind::kSequence, .item = {target}};
  const auto select = [&](const std::string& name) {
    return name == "skipped" ? std::nullopt : std::optional(target);
  };
  const auto arrays = UnlessRefused([&] { return cli::DecodeJson(input.substr(1), select); });
  for (const auto& [name, array] : arrays.value_or(std::vector<NamedArray>())) {
    ExpectWhole(array);
    const std::string written = cli::Json::Object({{"x", cli::Json::Whole(array)}}).Line();
    if (array.is_tensor()) ExpectSame(cli::DecodeJson(written, select)[0].array, array);
  }
}

void Image(std::string_view input) {
  const images::Bytes file(reinterpret_cast<const uint8_t*>(input.data()), input.size());
  HeapCanvas canvas;
  if (input.starts_with("BM")) static_cast<void>(images::DecodeBmp(file, canvas));
  if (input.starts_with('P')) static_cast<void>(images::DecodePnm(file, canvas));
}

}  // namespace tenon::fuzz
