#include "host/provider_request.h"

#include <span>

#include "base/text.h"

namespace tenon::core {
namespace {

bool IsEscape(std::string_view text) {
  return text.starts_with("\\,") || text.starts_with("\\:") || text.starts_with("\\\\");
}

// The pieces keep their escapes. The first is there even if it is empty.
std::vector<std::string_view> SplitUnescaped(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  size_t start = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (IsEscape(text.substr(i))) {
      ++i;
    } else if (text[i] == separator) {
      pieces.push_back(text.substr(start, i - start));
      start = i + 1;
    }
  }
  pieces.push_back(text.substr(start));
  return pieces;
}

std::string Unescaped(std::string_view text) {
  std::string plain;
  for (text = Trimmed(text); !text.empty(); text.remove_prefix(1)) {
    if (IsEscape(text)) text.remove_prefix(1);
    plain += text.front();
  }
  return plain;
}

}  // namespace

Result<std::vector<ProviderRequest>> ParseProviderList(std::string_view text) {
  std::vector<ProviderRequest> requests;
  for (const std::string_view entry : SplitUnescaped(text, ',')) {
    if (Trimmed(entry).empty()) continue;
    const std::vector<std::string_view> parts = SplitUnescaped(entry, ':');
    ProviderRequest request{.name = Unescaped(parts[0])};
    if (request.name.empty() || request.name.find('=') != std::string::npos) {
      return InvalidArgument("provider list: expected name[:option=value]..., found \"{}\"", entry);
    }
    for (const std::string_view option : std::span(parts).subspan(1)) {
      if (option.empty()) continue;
      const size_t equals = option.find('=');
      if (equals == std::string_view::npos) {
        return InvalidArgument(
            "provider \"{}\": expected option=value, found \"{}\"; within a value, write a colon "
            "as \\:",
            request.name, option);
      }
      request.options.emplace_back(Unescaped(option.substr(0, equals)),
                                   Unescaped(option.substr(equals + 1)));
    }
    requests.push_back(std::move(request));
  }
  return requests;
}

}  // namespace tenon::core
