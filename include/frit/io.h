/// Tensors in files. A path may also be given as a std::filesystem::path.
///
/// A save writes a new file and then renames it. So one that fails leaves the old file whole, and
/// tensors that were loaded from the old file keep their values.
#pragma once

#include <map>
#include <string>

#include "frit/tensor.h"

#pragma GCC visibility push(default)
namespace frit {

/// Reads NumPy's .npy format into memory: versions 1 to 3, in any element and byte order.
Tensor load_npy(const std::string& path);
/// Throws for bfloat16, which NumPy lacks.
void save_npy(const std::string& path, const Tensor& tensor);

struct LoadOptions {
  /// Maps the file in place of reading it, so that loading takes no time and processes share the
  /// memory. No other program may then overwrite or shorten the file while its tensors live: that
  /// changes their values, or ends the process. frit never writes to it.
  bool map = false;
};

/// The tensors of a .safetensors file, by name, each in memory of its own.
///
/// A tensor whose dtype frit lacks, such as F8_E4M3 or U32, has its shape and poses as float32 or
/// int64. Reading or saving it, or anything computed from it, throws.
///
/// A path that ends in .json is an index, such as model.safetensors.index.json, and gives the
/// tensors that it lists from the shards beside it.
std::map<std::string, Tensor> load_safetensors(const std::string& path,
                                               const LoadOptions& options = {});
/// Of an index, its own "metadata", with JSON text for each value that is not a string.
std::map<std::string, std::string> load_safetensors_metadata(const std::string& path);
void save_safetensors(const std::string& path, const std::map<std::string, Tensor>& tensors,
                      const std::map<std::string, std::string>& metadata = {});

}  // namespace frit
#pragma GCC visibility pop
