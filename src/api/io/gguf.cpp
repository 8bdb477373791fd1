// A GGUF file is a header, typed metadata, a list of tensors, and then their aligned bytes.

#include "frit/gguf.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "api/io/file.h"
#include "api/nn/block_formats.h"

namespace frit {
namespace {

using Value = Gguf::Value;

/// By their numbers in a file.
constexpr auto kTypes = std::to_array<std::string_view>(
    {"F32",     "F16",   "Q4_0",   "Q4_1",  "",      "",       "Q5_0", "Q5_1",    "Q8_0",
     "Q8_1",    "Q2_K",  "Q3_K",   "Q4_K",  "Q5_K",  "Q6_K",   "Q8_K", "IQ2_XXS", "IQ2_XS",
     "IQ3_XXS", "IQ1_S", "IQ4_NL", "IQ3_S", "IQ2_S", "IQ4_XS", "I8",   "I16",     "I32",
     "I64",     "F64",   "IQ1_M",  "BF16",  "",      "",       "",     "TQ1_0",   "TQ2_0",
     "",        "",      "",       "MXFP4", "NVFP4"});
constexpr std::array kFloats{std::pair("F32", DType::Float32), std::pair("F16", DType::Float16),
                             std::pair("BF16", DType::BFloat16)};
constexpr uint32_t kMostAxes = 4;
constexpr int kDeepestArray = 8;
/// An element takes 40 bytes in memory, and perhaps one in the file. The largest vocabularies have
/// a million in all.
constexpr uint64_t kMostValues = 1 << 24;
constexpr uint64_t kDefaultAlignment = 32;

/// Reads the header in order, a piece of the file at a time.
class Header {
 public:
  explicit Header(const api::InputFile& file) : file_(file) {}

  uint64_t offset() const { return offset_; }

  template <typename Number>
  Number number(std::string_view what) {
    Number value{};
    take(what, sizeof(value)).copy(reinterpret_cast<char*>(&value), sizeof(value));
    return value;
  }

  std::string text(std::string_view what) {
    return std::string(take(what, number<uint64_t>(what)));
  }

  /// Of things that take at least so many bytes each.
  uint64_t count(std::string_view what, uint64_t least_bytes) {
    const auto value = number<uint64_t>(what);
    if (value > (file_.size() - offset_) / least_bytes) {
      file_.reject("the file is truncated or damaged: {} is {}, but only {} bytes follow", what,
                   value, file_.size() - offset_);
    }
    values_ += value;
    if (values_ > kMostValues) {
      file_.reject("{} is {}, which takes the header past the limit of {} entries", what, value,
                   kMostValues);
    }
    return value;
  }

  Value value(const std::string& what, uint32_t type, int depth = 0) {
    // clang-format off
    switch (type) {
      case 0: return int64_t{number<uint8_t>(what)};
      case 1: return int64_t{number<int8_t>(what)};
      case 2: return int64_t{number<uint16_t>(what)};
      case 3: return int64_t{number<int16_t>(what)};
      case 4: return int64_t{number<uint32_t>(what)};
      case 5: return int64_t{number<int32_t>(what)};
      case 6: return double{number<float>(what)};
      case 7: return number<uint8_t>(what) != 0;
      case 8: return text(what);
      case 9: return array(what, depth);
      case 10:
      case 11: return number<int64_t>(what);
      case 12: return number<double>(what);
      default: file_.reject("the header is damaged: {} has the unknown type {}", what, type);
    }
    // clang-format on
  }

 private:
  Value array(const std::string& what, int depth) {
    if (depth == kDeepestArray) {
      file_.reject("{} has arrays nested more than {} deep", what, kDeepestArray);
    }
    const auto type = number<uint32_t>(what);
    std::vector<Value> elements(count("the length of " + what, 1));
    std::ranges::generate(elements, [&] { return value(what, type, depth + 1); });
    return elements;
  }

  std::string_view take(std::string_view what, uint64_t size) {
    constexpr uint64_t kPiece = 64 << 10;
    file_.require(what, offset_, size);
    if (offset_ + size > start_ + piece_.size()) {
      start_ = offset_;
      piece_ = file_.section(what, start_, std::max(size, std::min(kPiece, file_.size() - start_)));
    }
    offset_ += size;
    return std::string_view(piece_).substr(offset_ - size - start_, size);
  }

  const api::InputFile& file_;
  uint64_t offset_ = 0;
  uint64_t values_ = 0;
  /// The bytes from `start_`.
  std::string piece_;
  uint64_t start_ = 0;
};

struct Entry {
  std::string name;
  /// As it is stored.
  Shape shape = {};
  DType dtype = DType::UInt8;
  std::string_view format = {};
  uint64_t offset = 0;
};

Entry read_entry(const api::InputFile& file, Header& header) {
  Entry entry{header.text("the name of a tensor")};
  const std::string what = "the tensor " + api::excerpt(entry.name);
  const auto rank = header.number<uint32_t>(what);
  if (rank > kMostAxes) {
    file.reject("the header is damaged: {} has {} axes", what, rank);
  }
  for (uint32_t axis = 0; axis < rank; ++axis) {
    const auto extent = header.number<uint64_t>(what);
    if (extent / 8 > file.size()) {
      file.reject("the file is truncated or damaged: {} has an axis of {} elements", what, extent);
    }
    entry.shape.insert(entry.shape.begin(), static_cast<int64_t>(extent));
  }
  const auto number = header.number<uint32_t>(what);
  entry.offset = header.number<uint64_t>(what);
  const std::string type = number < kTypes.size() && !kTypes[number].empty()
                               ? std::string(kTypes[number])
                               : std::to_string(number);
  const auto* plain = std::ranges::find(kFloats, type, [](const auto& each) { return each.first; });
  if (plain != kFloats.end()) {
    entry.dtype = plain->second;
    return entry;
  }
  const api::BlockFormat* blocks = api::find_block_format(type);
  if (blocks == nullptr) {
    file.reject(
        "{} has the type {}, which frit lacks: take the model as Q4_K_M, Q5_K_M, Q6_K, Q8_0 or "
        "BF16",
        what, type);
  }
  if (rank == 0 || entry.shape.back() % blocks->weights != 0) {
    file.reject("the header is damaged: the rows of {} are not whole blocks of {}", what, type);
  }
  entry.shape.back() = entry.shape.back() / blocks->weights * blocks->bytes;
  entry.format = blocks->name;
  return entry;
}

int64_t integer_or(const api::InputFile& file, const Gguf& gguf, const std::string& key,
                   int64_t absent) {
  const auto found = gguf.metadata.find(key);
  if (found != gguf.metadata.end() && !std::holds_alternative<int64_t>(found->second)) {
    file.reject("the header is damaged: {} is no integer", key);
  }
  return found == gguf.metadata.end() ? absent : std::get<int64_t>(found->second);
}

void check_version(const api::InputFile& file, Header& header) {
  if (!file.start().starts_with("GGUF")) {
    file.reject("is not a GGUF file: it starts with {}", api::excerpt(file.start().substr(0, 8)));
  }
  header.number<uint32_t>("the header");
  const auto version = header.number<uint32_t>("the header");
  if (version != 0 && version % (1 << 24) == 0) {
    file.reject("is big-endian: take the little-endian file");
  }
  if (version != 2 && version != 3) {
    file.reject("has version {} of the format, and frit reads 2 and 3", version);
  }
}

}  // namespace

Gguf load_gguf(const std::string& path, const LoadOptions& options) {
  const api::InputFile file("load_gguf", path);
  Header header(file);
  check_version(file, header);
  const uint64_t tensors = header.count("the number of tensors", 24);
  Gguf gguf;
  for (uint64_t left = header.count("the number of metadata", 13); left > 0; --left) {
    const std::string key = header.text("a key of the metadata");
    const std::string what = "the metadata " + api::excerpt(key);
    if (!gguf.metadata.emplace(key, header.value(what, header.number<uint32_t>(what))).second) {
      file.reject("the header is damaged: it has {} twice", what);
    }
  }
  if (const int64_t parts = integer_or(file, gguf, "split.count", 1); parts > 1) {
    file.reject(
        "is one of the {} parts of a split model: join them with `llama-gguf-split --merge`",
        parts);
  }
  const uint64_t alignment = integer_or(file, gguf, "general.alignment", kDefaultAlignment);
  if (!std::has_single_bit(alignment) || alignment > UINT32_MAX) {
    file.reject("the header is damaged: its alignment, {}, is no power of two in 32 bits",
                alignment);
  }
  std::vector<Entry> entries;
  std::generate_n(std::back_inserter(entries), tensors, [&] { return read_entry(file, header); });
  std::ranges::stable_sort(entries, {}, &Entry::offset);

  const uint64_t data = (header.offset() + alignment - 1) / alignment * alignment;
  uint64_t end = 0;
  for (const Entry& entry : entries) {
    const std::string what = "the tensor " + api::excerpt(entry.name);
    const uint64_t size = file.size_of_tensor(entry.shape, entry.dtype);
    file.require(what, data + std::min(entry.offset, UINT64_MAX - data), size);
    if ((entry.offset < end && size != 0) || !gguf.tensors.try_emplace(entry.name).second) {
      file.reject("the header is damaged: {} has the name or the bytes of another", what);
    }
    end = std::max(end, entry.offset + size);
  }
  const std::shared_ptr<void> mapping = options.map ? file.map() : nullptr;
  for (const auto& [name, shape, dtype, format, offset] : entries) {
    gguf.tensors[name] = {file.tensor_at(data + offset, shape, dtype, mapping), format};
  }
  return gguf;
}

}  // namespace frit
