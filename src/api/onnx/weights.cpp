#include "api/onnx/weights.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>

#include "api/io/file.h"
#include "api/tensor/handle.h"
#include "frit/ops/creation.h"
#include "frit/ops/elementwise.h"
#include "graph/ir/shape.h"

namespace frit::api::onnx {
namespace {

namespace fs = std::filesystem;

struct Type {
  std::string_view name;
  std::optional<DType> dtype = std::nullopt;
};
/// In the order of their numbers.
constexpr auto kTypes = std::to_array<Type>({{"UNDEFINED"},
                                             {"FLOAT", DType::Float32},
                                             {"UINT8", DType::UInt8},
                                             {"INT8", DType::Int8},
                                             {"UINT16"},
                                             {"INT16", DType::Int16},
                                             {"INT32", DType::Int32},
                                             {"INT64", DType::Int64},
                                             {"STRING"},
                                             {"BOOL", DType::Bool},
                                             {"FLOAT16", DType::Float16},
                                             {"DOUBLE", DType::Float64},
                                             {"UINT32"},
                                             {"UINT64"},
                                             {"COMPLEX64"},
                                             {"COMPLEX128"},
                                             {"BFLOAT16", DType::BFloat16},
                                             {"FLOAT8E4M3FN"},
                                             {"FLOAT8E4M3FNUZ"},
                                             {"FLOAT8E5M2"},
                                             {"FLOAT8E5M2FNUZ"},
                                             {"UINT4"},
                                             {"INT4"},
                                             {"FLOAT4E2M1"},
                                             {"FLOAT8E8M0"},
                                             {"UINT2"},
                                             {"INT2"},
                                             {"FLOAT6E2M3"},
                                             {"FLOAT6E3M2"}});

bool is_listed(int64_t number) { return number >= 0 && number < std::ssize(kTypes); }

class TensorReader {
 public:
  TensorReader(const proto::TensorProto& tensor, const Source& source, Shape shape, DType dtype)
      : tensor_(tensor), source_(source), shape_(std::move(shape)), dtype_(dtype) {}

  Tensor read(bool is_in_model) const {
    if (tensor_.data_location() == proto::TensorProto::EXTERNAL) {
      return read_external();
    }
    if (!tensor_.has_raw_data()) {
      return dtype_ == DType::Float32   ? narrowed(tensor_.float_data())
             : dtype_ == DType::Float64 ? narrowed(tensor_.double_data())
             : dtype_ == DType::Int64   ? narrowed(tensor_.int64_data())
                                        : narrowed(tensor_.int32_data());
    }
    const std::string& raw = tensor_.raw_data();
    require_bytes(raw.size());
    if (!is_in_model) {
      return frit::detail::copy_elements(raw.data(), shape_.numel(), dtype_, shape_);
    }
    auto* data = reinterpret_cast<std::byte*>(const_cast<char*>(raw.data()));
    return wrap(graph::Node::make(dtype_, shape_,
                                  {{source_.model, data}, data, graph::row_major_strides(shape_)}));
  }

 private:
  [[noreturn]] void reject(const std::string& complaint) const {
    fail("{}: the tensor {} {}", source_.context, excerpt(tensor_.name()), complaint);
  }

  void require_bytes(uint64_t bytes) const {
    if (const uint64_t wanted = shape_.numel() * size_of(dtype_); bytes != wanted) {
      reject(fmt::format("has {} bytes, but {} {} takes {}", bytes, dtype_, shape_, wanted));
    }
  }

  /// Each number holds an element in its low bytes.
  template <typename Numbers>
  Tensor narrowed(const Numbers& numbers) const {
    const int64_t size = size_of(dtype_);
    require_bytes(numbers.size() * size);
    const auto [result, data] = allocate_tensor(shape_, dtype_);
    for (int index = 0; index < numbers.size(); ++index) {
      std::memcpy(data + index * size, numbers.data() + index, size);
    }
    return result;
  }

  /// Hugging Face's cache links both files to one other folder, so the model's real one counts too.
  fs::path path_of(const std::string& location) const {
    if (source_.path.empty()) {
      reject("is in an external file: load the model from its path");
    }
    const fs::path folder = fs::absolute(source_.path).parent_path();
    std::error_code error;
    const fs::path real = fs::weakly_canonical(folder / location, error);
    const auto lies_in = [&](const fs::path& root) {
      return !root.empty() && std::ranges::mismatch(root, real).in1 == root.end();
    };
    const fs::path relative = fs::path(location).lexically_normal();
    if (location.empty() || location.find('\0') != std::string::npos || relative.is_absolute() ||
        *relative.begin() == ".." ||
        !(lies_in(fs::canonical(folder, error)) ||
          lies_in(fs::canonical(source_.path, error).parent_path()))) {
      reject(fmt::format("is in {}, which lies outside the model's folder", excerpt(location)));
    }
    return real;
  }

  Tensor read_external() const {
    std::map<std::string, std::string> entries;
    for (const proto::StringStringEntryProto& entry : tensor_.external_data()) {
      entries[entry.key()] = entry.value();
    }
    const auto number = [&](const std::string& key, uint64_t value) {
      const std::string text = entries.try_emplace(key, std::to_string(value)).first->second;
      const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
      if (error != std::errc() || end != text.data() + text.size()) {
        reject(fmt::format("has the {} {}, which is no number", key, excerpt(text)));
      }
      return value;
    };
    const uint64_t bytes = shape_.numel() * size_of(dtype_);
    require_bytes(number("length", bytes));
    const InputFile file("load_onnx", path_of(entries["location"]));
    file.require("the tensor " + excerpt(tensor_.name()), number("offset", 0), bytes);
    return file.tensor_at(number("offset", 0), shape_, dtype_, nullptr);
  }

  const proto::TensorProto& tensor_;
  const Source& source_;
  Shape shape_;
  DType dtype_;
};

template <typename T>
Shape elements_as(const Tensor& x) {
  const std::vector<T> elements = x.to_vector<T>();
  return std::vector<int64_t>(elements.begin(), elements.end());
}

}  // namespace

std::optional<DType> dtype_numbered(int64_t number) {
  return is_listed(number) ? kTypes[number].dtype : std::nullopt;
}

std::string name_of_type(int64_t number) {
  return is_listed(number) ? std::string(kTypes[number].name) : fmt::format("number {}", number);
}

bool has_four_bits(int64_t number) { return name_of_type(number).ends_with("INT4"); }

Value constant_value(const Tensor& x, Device device) {
  const DType dtype = x.dtype();
  if (x.numel() <= kMostKnown &&
      (dtype == DType::Int64 || dtype == DType::Int32 || dtype == DType::Bool)) {
    const auto elements = dtype == DType::Int64   ? elements_as<int64_t>
                          : dtype == DType::Int32 ? elements_as<int32_t>
                                                  : elements_as<bool>;
    return known_value(elements(x), x.shape(), dtype, device);
  }
  if (x.numel() != 1) {
    Tensor moved = x.to(device);
    eval(moved);
    return moved;
  }
  graph::Bits bits = 0;
  copy_out(x, reinterpret_cast<std::byte*>(&bits));
  const Scalar number = graph::from_bits(bits, dtype);
  Value value = full(x.shape(), number, dtype);
  value.number = number.to<double>();
  return value;
}

Value read_tensor(const proto::TensorProto& tensor, bool is_in_model, const Source& source,
                  Device device) {
  const Shape shape(std::vector<int64_t>(tensor.dims().begin(), tensor.dims().end()));
  const DType dtype =
      dtype_numbered(tensor.data_type())
          .value_or(name_of_type(tensor.data_type()) == "INT4" ? DType::Int8 : DType::UInt8);
  graph::check_shape(fmt::format("{}: the tensor {}", source.context, excerpt(tensor.name())),
                     shape, dtype);
  if (has_four_bits(tensor.data_type())) {
    Value value = constant_value(
        TensorReader(tensor, source, {(shape.numel() + 1) / 2}, dtype).read(is_in_model), device);
    value.number.reset();
    value.unpacked_shape = shape;
    return value;
  }
  if (dtype != DType::Bool) {
    return constant_value(TensorReader(tensor, source, shape, dtype).read(is_in_model), device);
  }
  const auto bytes =
      TensorReader(tensor, source, shape, DType::UInt8).read(is_in_model).to_vector<uint8_t>();
  return constant_value(frit::tensor(std::vector<bool>(bytes.begin(), bytes.end()), shape), device);
}

}  // namespace frit::api::onnx
