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

/// The tensors of a .safetensors file, by name. The file is mapped, not copied, so no other program
/// may overwrite or shorten it while they live. frit never writes to it.
///
/// A path that ends in .json is an index, such as model.safetensors.index.json, and gives the
/// tensors that it lists from the shards beside it.
std::map<std::string, Tensor> load_safetensors(const std::string& path);
/// Of an index, its own "metadata", with JSON text for each value that is not a string.
std::map<std::string, std::string> load_safetensors_metadata(const std::string& path);
void save_safetensors(const std::string& path, const std::map<std::string, Tensor>& tensors,
                      const std::map<std::string, std::string>& metadata = {});

}  // namespace frit
#pragma GCC visibility pop
