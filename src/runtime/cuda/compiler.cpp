#include "runtime/cuda/compiler.h"

#include <algorithm>
#include <memory>
#include <sstream>
#include <utility>
#include <vector>

#include "graph/ir/fail.h"
#include "runtime/cuda/libraries.h"

namespace frit::runtime::cuda {
namespace {

void check(abi::Status status, std::string_view log = "") {
  if (status != 0) {
    fail("cuda: NVRTC reports {}\n{}", nvrtc().error_name(status), log);
  }
}

/// From 12.9 on, NVRTC keeps its results in the driver's cache wherever there is a driver.
bool has_own_cache() {
  std::pair<int, int> version;
  check(nvrtc().version(&version.first, &version.second));
  return version >= std::pair(12, 9);
}

/// The newest that NVRTC knows, up to this one. If there is none, NVRTC is left to complain.
int known_architecture(int architecture) {
  int count = 0;
  check(nvrtc().architecture_count(&count));
  std::vector<int> known(count);
  check(nvrtc().architectures(known.data()));
  std::erase_if(known, [&](int each) { return each > architecture; });
  return known.empty() ? architecture : std::ranges::max(known);
}

std::string without_terminator(std::string text) {
  text.erase(text.find_last_not_of('\0') + 1);
  return text;
}

/// A source that has compiled.
class Compilation {
 public:
  Compilation(const std::string& source, int architecture) {
    abi::Handle program = nullptr;
    check(nvrtc().create_program(&program, source.c_str(), "kernel.cu", 0, nullptr, nullptr));
    program_.reset(program);
    const int known = known_architecture(architecture);
    has_cubin_ = known == architecture;
    const std::string target =
        fmt::format("--gpu-architecture={}_{}", has_cubin_ ? "sm" : "compute", known);
    std::vector<const char*> options{target.c_str(), "--fmad=false", "--std=c++17",
                                     "--ptxas-options=-v"};
    if (has_own_cache()) {  // a hit would come without the report
      options.push_back("--no-cache");
    }
    const abi::Status status = nvrtc().compile(program, std::ssize(options), options.data());
    if (status == abi::kInvalidOption) {
      fail("cuda: this NVRTC cannot compile for sm_{}: set FRIT_CUDA_PATH to one that can\n{}",
           architecture, log());
    }
    if (status == abi::kBadSource) {
      internal_error("NVRTC rejects a kernel, which FRIT_DEBUG=cuda shows:\n" + log());
    }
    check(status, status == 0 ? "" : log());
  }

  std::string log() const { return without_terminator(read(nvrtc().log_size, nvrtc().log)); }
  bool spills() const {
    const std::string report = log();
    return report.find(" bytes spill stores") != std::string::npos &&
           report.find(" 0 bytes spill stores") == std::string::npos;
  }
  std::string ptx() const { return without_terminator(read(nvrtc().ptx_size, nvrtc().ptx)); }
  std::string image() const { return has_cubin_ ? read(nvrtc().cubin_size, nvrtc().cubin) : ptx(); }

 private:
  struct Destroy {
    void operator()(abi::Handle program) const { nvrtc().destroy_program(&program); }
  };

  std::string read(abi::Status (*measure)(abi::Handle, size_t*),
                   abi::Status (*fetch)(abi::Handle, char*)) const {
    size_t size = 0;
    check(measure(program_.get(), &size));
    std::string bytes(size, '\0');
    check(fetch(program_.get(), bytes.data()));
    return bytes;
  }

  std::unique_ptr<void, Destroy> program_;
  bool has_cubin_ = false;
};

/// The assembler may spill a few registers to fit one more block on a multiprocessor. Forbidding
/// that from the start would let every kernel take more registers than it needs.
///
///   __launch_bounds__(256)   ->   __launch_bounds__(256, 1)
Compilation compile(std::string source, int architecture) {
  Compilation first(source, architecture);
  const size_t bounds = source.find("__launch_bounds__(");
  if (!first.spills() || bounds == std::string::npos) {
    return first;
  }
  return {source.insert(source.find(')', bounds), ", 1"), architecture};
}

}  // namespace

std::string compile_to_image(const std::string& source, int architecture) {
  return compile(source, architecture).image();
}

std::string compile_to_ptx(const std::string& source, int architecture) {
  const Compilation compilation = compile(source, architecture);
  return as_comment(compilation.log()) + compilation.ptx();
}

std::string as_comment(std::string_view text) {
  // A backslash, or the trigraph for one, would join the next line to the comment.
  const auto is_special = [](char c) { return c < ' ' || c > '~' || c == '\\' || c == '?'; };
  std::istringstream lines{std::string(text)};
  std::string comment;
  for (std::string line; std::getline(lines, line);) {
    std::ranges::replace_if(line, is_special, '_');
    comment += "// " + line + '\n';
  }
  return comment;
}

}  // namespace frit::runtime::cuda
