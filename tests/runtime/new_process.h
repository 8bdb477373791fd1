/// For tests of the environment variables. Each is read once, so each case runs in a new process.
#pragma once

#include <gmock/gmock.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <functional>
#include <iostream>
#include <map>
#include <string>

#include "frit/error.h"

namespace frit::test {

using Variables = std::map<std::string, std::string>;

[[noreturn]] inline void run_with(const Variables& variables, const std::function<void()>& work) {
  for (const char* name : {"FRIT_DEBUG", "FRIT_DUMP_DIR", "FRIT_FUSE", "FRIT_CHECK", "FRIT_THREADS",
                           "FRIT_DEVICE", "FRIT_CUDA_ARCH", "FRIT_CUDA_PATH"}) {
    unsetenv(name);
  }
  for (const auto& [name, value] : variables) {
    setenv(name.c_str(), value.c_str(), 1);
  }
  try {
    work();
  } catch (const Error& error) {
    std::cerr << error.what();
  }
  std::exit(0);
}

/// Checks what `work` prints to stderr, followed by the message of any error that it throws.
inline void expect_printed(const Variables& variables, const std::function<void()>& work,
                           const testing::Matcher<const std::string&>& printed) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(run_with(variables, work), testing::ExitedWithCode(0), printed);
}

struct TemporaryFolder {
  TemporaryFolder() { std::filesystem::create_directories(path); }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() { std::filesystem::remove_all(path); }

  void write(const std::string& name, const std::string& text) const {
    std::filesystem::create_directories((path / name).parent_path());
    std::ofstream(path / name) << text;
  }

  std::filesystem::path path =
      std::filesystem::temp_directory_path() / ("frit_environment_" + std::to_string(getpid()));
};

}  // namespace frit::test
