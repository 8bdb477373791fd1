#pragma once

#include <stdexcept>
#include <string>

#pragma GCC visibility push(default)
namespace frit {

/// Misuse, a bad file or a lack of memory. The message names the cause; frit stays usable.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message) : std::runtime_error("frit: " + message) {}
};

/// An index that lies outside the axis that it selects from.
class IndexError : public Error {
 public:
  using Error::Error;
};

/// A fault in frit itself, not in the calling program.
class InternalError : public Error {
 public:
  using Error::Error;
};

}  // namespace frit
#pragma GCC visibility pop
