/// The files that frit has mapped for reading. Weights that have been packed need not stay
/// resident.
#pragma once

#include <cstddef>
#include <memory>

namespace frit::runtime {

/// Takes over a mapping that nothing writes to. It ends with the last copy of the result.
std::shared_ptr<void> adopt_mapping(void* address, size_t bytes);

/// If the address lies in such a mapping, gives its pages back to the file cache. A later read
/// finds them there.
void release_pages(const void* address);

}  // namespace frit::runtime
