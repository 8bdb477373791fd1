/// CUDA C++ through NVRTC, which needs no GPU. Threads may call these at the same time.
#pragma once

#include <string>

namespace frit::runtime::cuda {

/// Machine code for one architecture, such as 90. A driver that is older than NVRTC loads it, where
/// it would reject the PTX. For a GPU that NVRTC does not know, it is the PTX of the newest earlier
/// one, which the driver compiles.
std::string compile_to_image(const std::string& source, int architecture);

/// The PTX, after a comment with the assembler's report of registers and spills.
std::string compile_to_ptx(const std::string& source, int architecture);

/// Each line of `text` as a comment, which nothing in the text can end or prolong.
std::string as_comment(std::string_view text);

}  // namespace frit::runtime::cuda
