#include "source.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <unordered_map>

#include "fault.h"
#include "prelude_text.h"

namespace frit::simulator {
namespace {

using std::to_string;

/// Sanitizing with calls only, and with no runtime but the simulator's hooks.
constexpr const char* kFlags =
    "-std=c++17 -O0 -w -pipe -fPIC -shared -nostdinc -nostdlib -fvisibility=hidden "
    "-fno-strict-aliasing -ffp-contract=off -fno-exceptions -fno-asynchronous-unwind-tables "
    "-fno-stack-protector -fno-use-linker-plugin -fsanitize=kernel-address "
    "-fsanitize=signed-integer-overflow,shift-exponent,integer-divide-by-zero "
    "--param=asan-instrumentation-with-call-threshold=0 --param=asan-stack=0 "
    "--param=asan-globals=0";

std::unordered_map<std::string, ThreadFunction>& functions() {
  static auto& functions = *new std::unordered_map<std::string, ThreadFunction>;
  return functions;
}

size_t find_in(const std::string& source, const std::string& text, size_t from) {
  const size_t place = source.find(text, from);
  if (place == std::string::npos) {
    throw Fault{Code::InvalidImage, "the kernel's signature lacks " + text};
  }
  return place;
}

/// Where the word that ends the text begins.
size_t last_word(const std::string& text) { return text.find_last_of(" *\n") + 1; }

/// The source in a namespace of its own, and a ThreadFunction named run_NUMBER.
std::string wrapped(const std::string& source, const std::string& number) {
  const Signature signature = signature_of(source);
  std::string arguments;
  for (size_t i = 0; i < signature.parameter_types.size(); ++i) {
    arguments += (i == 0 ? "(" : ", (") + signature.parameter_types[i];
    arguments += ")words[" + to_string(i) + "]";
  }
  std::ostringstream text;
  text << "namespace source_" << number << " {\n"
       << "extern \"C\" uint4 shared_memory[];\n"
       << "#define " << signature.name << " kernel_" << number << "\n"
       << "#line 1 \"kernel " << number << "\"\n"
       << source << "\n"
       << "extern \"C\" __attribute__((no_sanitize_address, visibility(\"default\"))) "
       << "void run_" << number << "(const unsigned long long* words) {\n"
       << signature.name << "(" << arguments << ");\n}\n"
       << "#undef " << signature.name << "\n}\n";
  return text.str();
}

/// Whether the command succeeds. All that it prints goes to the log.
bool run_command(std::vector<std::string> words, const std::string& log) {
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log.c_str(), O_WRONLY | O_CREAT, 0600);
  pid_t child = 0;
  int status = posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  return status == 0 && waitpid(child, &status, 0) == child && status == 0;
}

/// After a failure the files stay, for the message to point to.
void* build_library(const std::string& text) {
  static int count = 0;
  std::string folder = P_tmpdir "/frit-simulator-" + to_string(count++) + "-XXXXXX";
  require(mkdtemp(folder.data()) != nullptr, Code::LaunchFailed, "cannot make a temporary folder");
  const std::string source = folder + "/kernels.cpp";
  const std::string library = folder + "/kernels.so";
  const std::string log = folder + "/log";
  std::ofstream(source) << kPrelude << text;

  std::vector<std::string> command{"g++"};
  std::istringstream flags(kFlags);
  for (std::string flag; flags >> flag;) {
    command.push_back(flag);
  }
  Dl_info simulator{};
  dladdr(kFlags, &simulator);
  command.insert(command.end(), {source, "-o", library, simulator.dli_fname});
  if (!run_command(command, log)) {
    std::string messages(2000, ' ');
    messages.resize(std::ifstream(log).read(messages.data(), messages.size()).gcount());
    throw Fault{Code::LaunchFailed, "g++ cannot compile " + source + ":\n" + messages};
  }
  void* handle = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) {
    throw Fault{Code::LaunchFailed, dlerror()};
  }
  for (const std::string& path : {source, library, log, folder}) {
    std::remove(path.c_str());
  }
  return handle;
}

}  // namespace

Signature signature_of(const std::string& source) {
  Signature signature;
  const size_t start = find_in(source, "extern \"C\" __global__ void", 0);
  size_t open = find_in(source, "(", start);
  if (source.substr(start, open - start).ends_with("__launch_bounds__")) {
    signature.most_threads = std::stoi(source.substr(open + 1, 8));
    open = find_in(source, "(", open + 1);
  }
  const std::string head = source.substr(start, open - start);
  signature.name = head.substr(last_word(head));

  std::istringstream parameters(source.substr(open + 1, find_in(source, ")", open) - open - 1));
  for (std::string parameter; std::getline(parameters, parameter, ',');) {
    const std::string type = parameter.substr(0, last_word(parameter));
    require(type.find('*') != std::string::npos || type.find("long long") != std::string::npos,
            Code::InvalidImage, "a kernel's parameter is neither a pointer nor a long long");
    signature.parameter_types.push_back(type);
  }
  return signature;
}

void compile_together(const std::vector<std::string>& sources) {
  std::vector<std::string> missing;
  std::string text;
  for (const std::string& source : sources) {
    if (!functions().contains(source) && std::ranges::count(missing, source) == 0) {
      text += wrapped(source, to_string(missing.size()));
      missing.push_back(source);
    }
  }
  void* library = missing.empty() ? nullptr : build_library(text);
  for (size_t i = 0; i < missing.size(); ++i) {
    void* function = dlsym(library, ("run_" + to_string(i)).c_str());
    functions()[missing[i]] = reinterpret_cast<ThreadFunction>(function);
  }
}

ThreadFunction compiled(const std::string& source) {
  compile_together({source});
  return functions().at(source);
}

}  // namespace frit::simulator
