// Tests count compiles, and must leave nothing in their user's cache. They verify every pass.

#include <cstdlib>

namespace {

[[maybe_unused]] const int kDiskCacheOff = setenv("FRIT_CACHE_DIR", "", 0);
[[maybe_unused]] const int kVerifierOn = setenv("FRIT_CHECK", "passes", 0);

}  // namespace
