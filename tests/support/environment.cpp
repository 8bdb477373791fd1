// Tests count compiles, and must leave nothing in their user's cache.

#include <cstdlib>

namespace {

[[maybe_unused]] const int kDiskCacheOff = setenv("FRIT_CACHE_DIR", "", 0);

}  // namespace
