// A .npy file is a magic string, a version, the length of the header, and the elements after it.
// The header is a Python literal: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
#include <algorithm>
#include <array>
#include <charconv>
#include <optional>

#include "api/io/file.h"
#include "api/io/output.h"
#include "api/tensor/handle.h"
#include "frit/io.h"
#include "frit/ops/shape.h"

namespace frit {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kLengthOffset = kMagic.size() + 2;
constexpr size_t kVersion1LengthSize = 2;
/// A hundred times what NumPy itself reads unless it is told to trust the file.
constexpr size_t kMaxHeaderSize = 1'000'000;

struct TypeCode {
  DType dtype;
  std::string_view code;
};
constexpr std::array<TypeCode, 9> kTypeCodes{{
    {DType::Bool, "b1"},
    {DType::Int8, "i1"},
    {DType::Int16, "i2"},
    {DType::Int32, "i4"},
    {DType::Int64, "i8"},
    {DType::UInt8, "u1"},
    {DType::Float16, "f2"},
    {DType::Float32, "f4"},
    {DType::Float64, "f8"},
}};

struct Header {
  DType dtype = DType::Float32;
  bool is_big_endian = false;
  bool is_fortran_order = false;
  Shape shape;
};

class HeaderParser {
 public:
  HeaderParser(const api::InputFile& file, std::string_view text) : file_(file), rest_(text) {}

  Header parse() {
    std::optional<std::string_view> description;
    std::optional<bool> is_fortran_order;
    std::optional<Shape> shape;
    require("{");
    read_list("}", [&] {
      const std::string_view key = read_string();
      require(":");
      if (key == "descr") {
        description = read_description();
      } else if (key == "fortran_order") {
        is_fortran_order = read_bool();
      } else if (key == "shape") {
        shape = read_shape();
      } else {
        file_.reject("the header is damaged: it has the unknown key {}", api::excerpt(key));
      }
    });
    if (!description || !is_fortran_order || !shape) {
      file_.reject("the header is damaged: it lacks 'descr', 'fortran_order' or 'shape'");
    }
    return {dtype_of(*description), description->starts_with('>'), *is_fortran_order, *shape};
  }

 private:
  [[noreturn]] void expected(std::string_view what) const {
    file_.reject("the header is damaged: expected {} with {} bytes left", what, rest_.size());
  }

  void skip_spaces() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  bool accept(std::string_view token) {
    skip_spaces();
    const bool found = rest_.starts_with(token);
    rest_.remove_prefix(found ? token.size() : 0);
    return found;
  }

  void require(std::string_view token) {
    if (!accept(token)) {
      expected(token);
    }
  }

  /// Reads items up to the closing bracket. A comma may follow the last.
  template <typename ReadItem>
  void read_list(std::string_view close, const ReadItem& read_item) {
    while (!accept(close)) {
      read_item();
      if (!accept(",")) {
        require(close);
        return;
      }
    }
  }

  std::string_view read_string() {
    for (const std::string_view quote : {"'", "\""}) {
      if (accept(quote)) {
        const std::string_view text = rest_.substr(0, rest_.find(quote));
        rest_.remove_prefix(text.size());
        require(quote);
        return text;
      }
    }
    expected("a string");
  }

  std::string_view read_description() {
    if (accept("[")) {
      file_.reject("structured dtypes are not supported: save each field as an array of its own");
    }
    return read_string();
  }

  bool read_bool() {
    if (accept("True")) {
      return true;
    }
    require("False");
    return false;
  }

  Shape read_shape() {
    Shape shape;
    require("(");
    read_list(")", [&] {
      int64_t size = 0;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), size);
      if (error != std::errc()) {
        expected("a size below 2^63");
      }
      rest_.remove_prefix(end - rest_.data());
      accept("L");  // Python 2 marks long integers.
      shape.emplace_back(size);
    });
    return shape;
  }

  DType dtype_of(std::string_view description) const {
    const bool has_byte_order = description.find_first_of("<>|=") == 0;
    const auto* type =
        std::ranges::find(kTypeCodes, description.substr(has_byte_order ? 1 : 0), &TypeCode::code);
    if (type == kTypeCodes.end()) {
      file_.reject(
          "the dtype {} is not supported: convert the array to bool, uint8, a signed "
          "integer or a float of up to 64 bits",
          api::excerpt(description));
    }
    return type->dtype;
  }

  const api::InputFile& file_;
  std::string_view rest_;
};

/// Also gives the offset at which it ends.
std::pair<std::string, uint64_t> header_text(const api::InputFile& file) {
  if (file.start().starts_with("PK")) {
    file.reject("is a zip archive, such as .npz: unzip it to get its .npy files");
  }
  if (!kMagic.starts_with(file.start().substr(0, kMagic.size()))) {
    file.reject("is not a .npy file");
  }
  const uint64_t version = file.integer_at("the version", kMagic.size(), 1);
  if (version < 1 || version > 3) {
    file.reject("version {} of the .npy format is not supported: 1 to 3 are", version);
  }
  const size_t length_size = version == 1 ? kVersion1LengthSize : sizeof(uint32_t);
  const uint64_t length = file.integer_at("the header's length", kLengthOffset, length_size);
  if (length > kMaxHeaderSize) {
    file.reject("the header would take {} bytes, above the limit of 1 MB", length);
  }
  const uint64_t start = kLengthOffset + length_size;
  return {file.section("the header", start, length), start + length};
}

}  // namespace

Tensor load_npy(const std::string& path) {
  const api::InputFile file("load_npy", path);
  const auto [text, data_start] = header_text(file);
  if (text.ends_with('\r')) {
    file.reject("its line endings were converted, which damages the data: copy it in binary mode");
  }
  Header header = HeaderParser(file, text).parse();
  const uint64_t size = file.size_of_tensor(header.shape, header.dtype);
  file.require("the array", data_start, size);
  if (header.is_fortran_order) {
    std::ranges::reverse(header.shape);
  }
  const api::FreshTensor fresh = api::allocate_tensor(header.shape, header.dtype);
  file.read(data_start, size, fresh.data);
  if (header.is_big_endian) {
    const int64_t width = size_of(header.dtype);
    for (std::byte* at = fresh.data; at != fresh.data + size; at += width) {
      std::reverse(at, at + width);
    }
  }
  return api::on_default_device(header.is_fortran_order ? transpose(fresh.tensor) : fresh.tensor);
}

void save_npy(const std::string& path, const Tensor& tensor) {
  const auto* type = std::ranges::find(kTypeCodes, tensor.dtype(), &TypeCode::dtype);
  if (type == kTypeCodes.end()) {
    fail("save_npy: NumPy has no {}: convert the tensor to float32, or use save_safetensors",
         tensor.dtype());
  }
  const std::vector<int64_t> sizes(tensor.shape().begin(), tensor.shape().end());
  std::string header = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                   size_of(tensor.dtype()) == 1 ? '|' : '<', type->code,
                                   fmt::join(sizes, ", "), sizes.size() == 1 ? "," : "");
  header.append(api::header_padding(kLengthOffset + kVersion1LengthSize + header.size() + 1), ' ');
  header.push_back('\n');

  // Version 1.0, whose header has room for any shape of frit's.
  api::write_file("save_npy", path,
                  std::string(kMagic) + api::little_endian(1, 2) +
                      api::little_endian(header.size(), kVersion1LengthSize) + header,
                  {&tensor, 1});
}

}  // namespace frit
