/// One tensor over several devices or processes. docs/sharding.md shows how to use it.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "frit/tensor.h"

#pragma GCC visibility push(default)
namespace frit {

/// The devices that share tensors, which are its members. A mesh of one is just that device.
class Mesh {
 public:
  /// Different devices of this process: all CPUs, or all GPUs.
  explicit Mesh(const std::vector<Device>& devices);
  /// The ranks of the job that Open MPI's mpirun has started, each with the device that it gives.
  /// Every rank must then do the same with the mesh's tensors, in the same order. Without mpirun
  /// it is this device alone.
  static Mesh world(Device device = default_device());

  int size() const;
  /// The first member that is in this process.
  int rank() const;
  /// What `Tensor::device` gives for a tensor on the mesh.
  Device device() const { return device_; }

 private:
  Mesh() = default;

  Device device_;
};

/// Splits x along an axis, as evenly as whole multiples allow. The last member takes what is less
/// than one. Here and below, every rank gives the same x, which may be on the mesh already.
Tensor shard(const Tensor& x, const Mesh& mesh, int axis, int64_t multiple = 1);
/// Gives each member all of x.
Tensor replicate(const Tensor& x, const Mesh& mesh);
/// Puts x where `like` is, which has its shape, and splits it in the same way.
Tensor shard_like(const Tensor& x, const Tensor& like);

/// The concatenation of one tensor for each member in this process, and those of the other ranks.
/// It evaluates them, and copies none that is on its member's device.
Tensor from_shards(const std::vector<Tensor>& shards, const Mesh& mesh, int axis);
/// What a member in this process holds of x, on that member's device. It evaluates x, and shares
/// its memory.
Tensor shard_of(const Tensor& x, int member);
/// The axis along which x is split, unless each member holds all of it. It evaluates x.
std::optional<int> split_axis(const Tensor& x);

/// As `load_safetensors` and then `shard`, but it reads only what this process holds. A tensor for
/// which `axis_of` gives nothing is replicated.
std::map<std::string, Tensor> load_safetensors(
    const std::string& path, const Mesh& mesh,
    const std::function<std::optional<int>(const std::string& name, const Shape& shape)>& axis_of);

}  // namespace frit
#pragma GCC visibility pop
