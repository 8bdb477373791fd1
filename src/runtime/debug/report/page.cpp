#include "runtime/debug/report/page.h"

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>
#include <set>

#include "graph/ir/fail.h"
#include "runtime/debug/dump.h"
#include "runtime/support/locks.h"
#include "runtime/support/settings.h"

namespace frit::runtime::report {
namespace {

namespace fs = std::filesystem;

struct Page {
  pid_t process = 0;
  std::string path;
  int64_t bytes = 0;
  int programs = 0;
  std::set<std::string> code_names;
  bool is_full = false;
  bool has_failed = false;
};

/// Lock::Report guards it.
Page& page() {
  static auto* const instance = new Page;
  return *instance;
}

Page create_page() {
  const fs::path folder = dump_folder().empty() ? "." : dump_folder();
  const std::string name = fmt::format("frit-report-{}.html", getpid());
  std::error_code error;
  fs::create_directories(folder, error);
  // Absolute, since the process may change its folder.
  const fs::path path = error ? folder / name : fs::canonical(folder, error) / name;
  if (!error) {
    error = write_file(path, O_CREAT | O_TRUNC, kViewer);
  }
  if (error) {
    fail(
        "FRIT_DEBUG=report: cannot write {}: {}: set FRIT_DUMP_DIR to a folder that can be "
        "written to",
        path.string(), error.message());
  }
  log(fmt::format("report: writing {}", path.string()));
  return {.process = getpid(), .path = path};
}

/// JSON has '<' only inside strings, and without one nothing can end the element or start a
/// comment.
std::string as_element(std::string_view record) {
  std::string element = R"(<script type="application/json">)";
  for (const char& letter : record) {
    element += letter == '<' ? "\\u003c" : std::string_view(&letter, 1);
  }
  return element + "</script>\n";
}

void append_element(Page& page, const std::string& element) {
  if (page.has_failed) {
    return;
  }
  page.bytes += std::ssize(element);
  if (const std::error_code error = write_file(page.path, O_APPEND, element)) {
    log(fmt::format("report: stopped, as {} cannot be written: {}", page.path, error.message()));
    page.has_failed = true;
  }
}

}  // namespace

std::optional<int> number_program() {
  const auto lock = acquire(Lock::Report);
  Page& own = page();
  if (own.process != getpid()) {
    own = create_page();
  }
  if (own.bytes >= kMostPageBytes && !own.is_full) {
    own.is_full = true;
    log(fmt::format("report: later programs are left out, as the page has reached {} MiB",
                    kMostPageBytes >> 20));
    append_element(own, as_element(R"({"record":"full"})"));
  }
  return own.is_full || own.has_failed ? std::nullopt : std::optional(own.programs++);
}

bool claim_code(const std::string& name) {
  const auto lock = acquire(Lock::Report);
  return page().code_names.insert(name).second;
}

void append(std::string_view record) {
  const std::string element = as_element(record);
  const auto lock = acquire(Lock::Report);
  append_element(page(), element);
}

}  // namespace frit::runtime::report
