#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

namespace tenfold {

/// The base of every exception that Tenfold throws.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// An input or option that breaks a stated requirement.
class InvalidArgument : public Error {
 public:
  using Error::Error;
};

/// A device that is missing, or that failed.
class DeviceError : public Error {
 public:
  using Error::Error;
};

/// `Context::cancelled` asked the call to stop.
class Cancelled : public Error {
 public:
  explicit Cancelled(const std::string& message = "the call was cancelled") : Error(message) {}
};

/// An allocation that the device, or `Context::memory_limit`, could not satisfy.
class OutOfMemory : public Error {
 public:
  OutOfMemory(const std::string& device, std::int64_t bytes, const std::string& purpose = "")
      : Error("out of memory on " + device + ": " + std::to_string(bytes) + " more bytes are needed" +
              (purpose.empty() ? "" : " for " + purpose)),
        bytes_(bytes) {}

  OutOfMemory(std::int64_t bytes, const std::string& message) : Error(message), bytes_(bytes) {}

  std::int64_t bytes() const { return bytes_; }

 private:
  std::int64_t bytes_;
};

/// A file that could not be read or written.
class FileError : public Error {
 public:
  FileError(int code, const std::string& message) : Error(message), code_(code) {}

  /// An `errno`.
  int code() const { return code_; }

 private:
  int code_;
};

}  // namespace tenfold
