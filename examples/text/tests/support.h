#pragma once

#include <unistd.h>

#include <exception>
#include <filesystem>
#include <fstream>
#include <functional>
#include <string>

#include <gtest/gtest.h>

namespace text {

/// Gives each test an empty folder for a model's files.
class FolderTest : public testing::Test {
 protected:
  FolderTest() { create_directories(folder); }
  ~FolderTest() override { remove_all(folder); }

  void write(const std::string& name, const std::string& text) const {
    std::ofstream(folder / name) << text;
  }

  std::filesystem::path folder = testing::TempDir() + "example_test_" + std::to_string(getpid());
};

inline testing::AssertionResult fails_with(const std::string& words,
                                           const std::function<void()>& action) {
  try {
    action();
  } catch (const std::exception& error) {
    const std::string message = error.what();
    return testing::AssertionResult(message.find(words) != std::string::npos) << message;
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace text
