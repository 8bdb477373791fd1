// Exits with live tensors, which a static object's destructor then evaluates. It does so in the
// process itself ("plain"), in a child ("forked"), or while another thread compiles ("busy").

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <string_view>
#include <thread>
#include <vector>

#include <frit/frit.h>

namespace {

using frit::Tensor;

/// Enough for kernels to run on several threads.
constexpr int kSize = 1 << 18;

/// Made before anything that frit makes on first use, and so destroyed after it.
struct Survivor {
  Tensor evaluated;
  Tensor pending;
  std::function<Tensor(const Tensor&)> compiled;

  ~Survivor() {
    const Tensor product = compiled(evaluated) * pending;
    if (std::ranges::count(product.to_vector<int>(), 12) != kSize) {
      _exit(1);
    }
  }
} survivor;

[[noreturn]] void keep_compiling(const Tensor& x) {
  for (int factor = 2;; ++factor) {
    frit::compile([&](const Tensor& t) { return frit::sum(t * factor); })(x);
  }
}

}  // namespace

int main(int count, char** arguments) {
  const std::string_view how = count > 1 ? arguments[1] : "plain";
  setenv("FRIT_CACHE_DIR", "", 1);
  frit::set_num_threads(4);
  survivor.compiled = frit::compile([](const Tensor& x) { return x + 1; });
  survivor.evaluated = survivor.compiled(frit::tensor(std::vector<int>(kSize, 1)));
  survivor.pending = survivor.evaluated * 2;
  thread_local const Tensor own = survivor.pending + 1;
  if (how == "busy") {
    std::thread(keep_compiling, survivor.evaluated).detach();
  } else if (how == "forked" && fork() != 0) {
    int status = -1;
    wait(&status);
    _exit(status == 0 ? 0 : 1);
  }
  alarm(60);
}
