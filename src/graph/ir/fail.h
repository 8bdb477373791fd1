#pragma once

#include <fmt/format.h>

#include <source_location>
#include <string>
#include <string_view>

#include "frit/device.h"
#include "frit/dim.h"
#include "frit/dtype.h"
#include "frit/error.h"

namespace frit {

/// Reports a user's mistake. The message starts with the op and says what to change.
template <typename... Arguments>
[[noreturn]] void fail(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  throw Error(fmt::format(format, std::forward<Arguments>(arguments)...));
}

[[noreturn]] inline void internal_error(std::string_view what,
                                        std::source_location at = std::source_location::current()) {
  throw InternalError(fmt::format("internal error: {} ({}:{})", what, at.file_name(), at.line()));
}

/// Checks one of frit's own invariants, in every build type.
inline void expect(bool holds, std::string_view what,
                   std::source_location at = std::source_location::current()) {
  if (!holds) {
    internal_error(what, at);
  }
}

/// Lets fmt print a type through its `to_string`.
template <typename T>
struct ToStringFormatter : fmt::formatter<std::string> {
  template <typename Context>
  auto format(const T& value, Context& context) const {
    return fmt::formatter<std::string>::format(to_string(value), context);
  }
};

inline std::string to_string(DType dtype) { return std::string(name_of(dtype)); }

}  // namespace frit

template <>
struct fmt::formatter<frit::DType> : frit::ToStringFormatter<frit::DType> {};
template <>
struct fmt::formatter<frit::Dim> : frit::ToStringFormatter<frit::Dim> {};
template <>
struct fmt::formatter<frit::Shape> : frit::ToStringFormatter<frit::Shape> {};
template <>
struct fmt::formatter<frit::Device> : frit::ToStringFormatter<frit::Device> {};
