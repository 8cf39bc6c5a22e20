// Which memory a tensor lies in.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tenon::core {

// There is one object for each memory, for the life of the process, so addresses can be compared.
class Location {
 public:
  static const Location& Host();
  // As TenonDevice's memory_name and index. Whether there is such a device is not checked.
  static const Location& OnDevice(std::string_view name, int32_t index);

  Location(std::string name, int32_t index) : name_(std::move(name)), index_(index) {}
  Location(const Location&) = delete;

  bool operator==(const Location& other) const { return this == &other; }
  bool is_host() const { return *this == Host(); }
  const std::string& name() const { return name_; }
  int32_t index() const { return index_; }
  // "host", or such as "cuda:0".
  std::string Describe() const;

 private:
  std::string name_;
  int32_t index_;
};

}  // namespace tenon::core
