// Status and Result<T>: how functions report failure, in the core and in plugins.
#pragma once

#include <tenon/plugin.h>
#include <tenon/plugin/format.h>

#include <exception>
#include <memory>
#include <new>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>

namespace tenon {

enum class ErrorCode : int32_t {
  kFailed = TENON_ERROR_FAILED,
  kInvalidArgument = TENON_ERROR_INVALID_ARGUMENT,
  kNoSuchFile = TENON_ERROR_NO_SUCH_FILE,
  kNotAModel = TENON_ERROR_NOT_A_MODEL,
  kInvalidModel = TENON_ERROR_INVALID_MODEL,
  kNotImplemented = TENON_ERROR_NOT_IMPLEMENTED,
  kOutOfMemory = TENON_ERROR_OUT_OF_MEMORY,
  kUnavailable = TENON_ERROR_UNAVAILABLE,
  kCancelled = TENON_ERROR_CANCELLED,
};

// Success (the default, and as cheap as a null pointer), or a code and a message.
class [[nodiscard]] Status {
 public:
  Status() = default;
  [[gnu::cold, gnu::noinline]] Status(ErrorCode code, std::string message)
      : error_(new Error{code, std::move(message)}) {}

  // Needs no memory, so it can always be made.
  static Status OutOfMemory() noexcept {
    Status status;
    status.error_.reset(&SharedOutOfMemory());
    return status;
  }

  bool ok() const { return error_ == nullptr; }
  // These two are for failures only.
  ErrorCode code() const { return error_->code; }
  const std::string& message() const { return error_->message; }

  // A failure with "<context>: " before its message. Success stays success.
  template <class... Args>
  Status In(std::string_view context, const Args&... args) const {
    return ok() ? Status() : Prefixed(Format(context, args...));
  }

 private:
  struct Error {
    ErrorCode code;
    std::string message;
  };
  struct Deleter {
    [[gnu::cold, gnu::noinline]] void operator()(Error* error) const {
      if (error != &SharedOutOfMemory()) delete error;
    }
  };

  static Error& SharedOutOfMemory() noexcept {
    // Short enough for std::string's inline storage.
    static Error error{ErrorCode::kOutOfMemory, "out of memory"};
    return error;
  }

  [[gnu::cold, gnu::noinline]] Status Prefixed(std::string context) const {
    return {code(), std::move(context.append(": ").append(message()))};
  }

  std::unique_ptr<Error, Deleter> error_;
};

template <class... Args>
[[gnu::cold]] Status Fail(ErrorCode code, std::string_view pattern, const Args&... args) {
  return {code, Format(pattern, args...)};
}
template <class... Args>
[[gnu::cold]] Status InvalidArgument(std::string_view pattern, const Args&... args) {
  return Fail(ErrorCode::kInvalidArgument, pattern, args...);
}
template <class... Args>
[[gnu::cold]] Status InvalidModel(std::string_view pattern, const Args&... args) {
  return Fail(ErrorCode::kInvalidModel, pattern, args...);
}
template <class... Args>
[[gnu::cold]] Status NotImplemented(std::string_view pattern, const Args&... args) {
  return Fail(ErrorCode::kNotImplemented, pattern, args...);
}

// For catch blocks: the exception in flight, as a failure.
[[gnu::cold]] inline Status StatusFromException() noexcept {
  try {
    try {
      throw;
    } catch (const std::bad_alloc&) {
      return Status::OutOfMemory();
    } catch (const std::exception& exception) {
      return {ErrorCode::kFailed, exception.what()};
    } catch (...) {
      return {ErrorCode::kFailed, "unknown exception"};
    }
  } catch (...) {
    return Status::OutOfMemory();
  }
}

// A value, or the failure that prevented it.
template <class T>
class [[nodiscard]] Result {
 public:
  Result(Status failure) : status_(std::move(failure)) {}
  Result(T&& value) : value_(std::move(value)) {}
  template <class U>
    requires(!std::is_same_v<std::remove_cvref_t<U>, Status> &&
             !std::is_same_v<std::remove_cvref_t<U>, Result> && std::is_convertible_v<U, T>)
  Result(U&& value) : value_(std::in_place, std::forward<U>(value)) {}

  bool ok() const { return value_.has_value(); }
  const Status& status() const& { return status_; }
  Status status() && { return std::move(status_); }

  // These are for success only.
  T& operator*() & { return *value_; }
  const T& operator*() const& { return *value_; }
  T&& operator*() && { return *std::move(value_); }
  T* operator->() { return &*value_; }
  const T* operator->() const { return &*value_; }

  // As Status::In.
  template <class... Args>
  Result In(std::string_view context, const Args&... args) && {
    if (!ok()) status_ = status_.In(context, args...);
    return std::move(*this);
  }

 private:
  std::optional<T> value_;
  Status status_;
};

}  // namespace tenon

// Returns from the enclosing function if the Status is a failure. The cast is for nvcc, which does
// not move from a variable when returning it as another type.
#define TENON_CHECK(...)                                                               \
  do {                                                                                 \
    if (::tenon::Status tenon_status = (__VA_ARGS__); !tenon_status.ok()) [[unlikely]] \
      return static_cast<::tenon::Status&&>(tenon_status);                             \
  } while (false)

// TENON_TRY(auto x, Compute()): declares or assigns x, or returns the Result's failure.
#define TENON_TRY(target, ...) \
  TENON_TRY_AS(TENON_JOIN(tenon_result_, __COUNTER__), target, __VA_ARGS__)
#define TENON_TRY_AS(result, target, ...) \
  auto result = (__VA_ARGS__);            \
  if (!result.ok()) [[unlikely]]          \
    return std::move(result).status();    \
  target = *std::move(result)
#define TENON_JOIN(a, b) TENON_JOIN_EXPANDED(a, b)
#define TENON_JOIN_EXPANDED(a, b) a##b
