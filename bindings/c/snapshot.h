// Builds the structs that the table of additions gives out.
#pragma once

#include <tenon/tenon.h>

#include <map>
#include <memory>
#include <string>
#include <vector>

namespace tenon::capi {

// Owns all that a C struct points to. Its functions copy their arguments.
class Parts {
 public:
  template <class T>
  const T* Keep(T part) {
    auto owner = std::make_shared<const T>(std::move(part));
    parts_.push_back(owner);
    return owner.get();
  }

  const char* Text(const std::string& text) { return Keep(text)->c_str(); }

  // A struct of size, count and items. `convert` makes an item of each source.
  template <class List, class Sources, class Convert>
  List MakeList(const Sources& sources, Convert convert) {
    std::vector<std::remove_cvref_t<decltype(*List::items)>> items;
    items.reserve(sources.size());
    for (const auto& source : sources) items.push_back(convert(source));
    return {sizeof(List), sources.size(), Keep(std::move(items))->data()};
  }

  TenonTextList Texts(const std::vector<std::string>& texts) {
    return MakeList<TenonTextList>(texts, [&](const std::string& text) { return Text(text); });
  }

  template <class Map>
  TenonTextList Keys(const Map& map) {
    return MakeList<TenonTextList>(map, [&](const auto& entry) { return Text(entry.first); });
  }

  const TenonNumberMap* Numbers(const std::map<std::string, int64_t>& map) {
    std::vector<int64_t> values;
    values.reserve(map.size());
    for (const auto& [key, value] : map) values.push_back(value);
    return Keep(TenonNumberMap{sizeof(TenonNumberMap), map.size(), Keys(map).items,
                               Keep(std::move(values))->data()});
  }

 private:
  std::vector<std::shared_ptr<const void>> parts_;
};

// What the caller gets: the C struct, with its parts behind it.
template <class T>
struct Snapshot : T {
  Parts parts;
};

template <class T>
T* NewSnapshot(const T& root, Parts& parts) {
  return new Snapshot<T>{root, std::move(parts)};
}

template <class T>
void ReleaseSnapshot(T* root) noexcept {
  delete static_cast<Snapshot<T>*>(root);
}

inline TenonTextList* NewTextList(const std::vector<std::string>& texts) {
  Parts parts;
  return NewSnapshot(parts.Texts(texts), parts);
}

}  // namespace tenon::capi
