/// The report's file. Each process has its own, and threads may call these at the same time.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace frit::runtime::report {

/// No program is added to a page of this size, which a browser still opens in seconds.
inline constexpr int64_t kMostPageBytes = 128 << 20;

/// The files of viewer/ as one text, which the build generates.
extern const std::string_view kViewer;

/// The number for one more program, unless the page takes no more. The first call creates the page.
std::optional<int> number_program();

/// Whether no earlier call had this name, so that the caller should append that code.
bool claim_code(const std::string& name);

/// Adds a JSON record. A run may have written its outputs by now, so a failure is only logged.
void append(std::string_view record);

}  // namespace frit::runtime::report
