// A .safetensors file is the length of its header, the header, and the tensors' bytes with no gaps.
// The header is JSON: {"name": {"dtype": "F32", "shape": [2, 3], "data_offsets": [0, 24]}, ...}
//
// A large model is several such files and an index, which is JSON too:
// {"metadata": {"total_size": 24}, "weight_map": {"name": "model-00001-of-00002.safetensors", ...}}
#include <algorithm>
#include <array>
#include <charconv>
#include <climits>
#include <filesystem>
#include <functional>
#include <limits>
#include <nlohmann/json.hpp>
#include <set>

#include "api/io/file.h"
#include "api/io/output.h"
#include "api/tensor/handle.h"
#include "frit/io.h"
#include "frit/mesh.h"
#include "graph/ir/shape.h"

namespace frit {
namespace {

using nlohmann::json;
using Metadata = std::map<std::string, std::string>;
using Tensors = std::map<std::string, Tensor>;

constexpr size_t kLengthSize = 8;
/// The format's own limit, which an index is held to as well.
constexpr size_t kMaxHeaderSize = 100'000'000;
/// A header needs three levels. The rest is for fields that writers add and frit ignores.
constexpr int kMaxNesting = 32;
constexpr const char* kMetadataKey = "__metadata__";

struct TypeName {
  DType dtype;
  std::string_view name;
};
constexpr std::array<TypeName, 10> kTypeNames{{
    {DType::Bool, "BOOL"},
    {DType::Int8, "I8"},
    {DType::Int16, "I16"},
    {DType::Int32, "I32"},
    {DType::Int64, "I64"},
    {DType::UInt8, "U8"},
    {DType::Float16, "F16"},
    {DType::BFloat16, "BF16"},
    {DType::Float32, "F32"},
    {DType::Float64, "F64"},
}};

/// Where one tensor lies in its file.
struct Entry {
  std::string name;
  DType dtype = DType::Float32;
  Shape shape;
  uint64_t offset = 0;
  uint64_t size = 0;
  /// The file's name for a dtype that frit lacks, for which `dtype` then stands in.
  std::string lacking_type = {};
};

std::string header_text(const api::InputFile& file) {
  const uint64_t size = file.integer_at("the header's length", 0, kLengthSize);
  if (size > kMaxHeaderSize) {
    if (file.start().starts_with("PK")) {
      file.reject("is a zip archive, such as torch.save writes: save its tensors as safetensors");
    }
    file.reject(
        "is not a safetensors file: its header would take {} bytes, above the limit of 100 MB",
        size);
  }
  return file.section("the header", kLengthSize, size);
}

/// How many brackets are open at the end of the text, or where they first exceed the limit.
int open_brackets(std::string_view text) {
  int depth = 0;
  bool in_string = false;
  for (size_t at = 0; at < text.size() && depth <= kMaxNesting; ++at) {
    if (text[at] == '\\') {
      ++at;
    } else if (text[at] == '"') {
      in_string = !in_string;
    } else if (!in_string) {
      depth += int{text[at] == '[' || text[at] == '{'} - int{text[at] == ']' || text[at] == '}'};
    }
  }
  return depth;
}

json parse_object(const api::InputFile& file, std::string_view what, std::string_view text,
                  bool ends_file) {
  // Each level costs the parser about a hundred bytes, so a text of brackets could fill memory.
  const int open = open_brackets(text);
  if (open > kMaxNesting) {
    file.reject("{} is damaged: it nests more than {} levels deep", what, kMaxNesting);
  }
  json object = json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!object.is_object()) {
    const bool is_cut = open > 0 && text.starts_with('{') && ends_file;
    file.reject("the file is {}: {} is not a JSON object",
                is_cut ? "truncated" : "damaged or of another kind", what);
  }
  return object;
}

json parse_header(const api::InputFile& file, std::string_view text) {
  return parse_object(file, "the header", text, kLengthSize + text.size() == file.size());
}

/// The array of whole numbers from 0 to 2^63 - 1 under a key, if that is what it holds.
std::optional<std::vector<int64_t>> sizes_under(const json& fields, const char* key) {
  const auto is_size = [](const json& value) {
    return value.is_number_unsigned() &&
           value.get<uint64_t>() <= uint64_t{std::numeric_limits<int64_t>::max()};
  };
  const auto found = fields.find(key);
  if (found == fields.end() || !found->is_array() ||
      !std::all_of(found->begin(), found->end(), is_size)) {
    return std::nullopt;
  }
  return found->get<std::vector<int64_t>>();
}

/// The format's dtypes are a letter or two and their bits, as are U16, F8_E4M3, F4 and C64. Any
/// other name gives 0.
uint64_t bits_of(std::string_view type_name) {
  type_name.remove_prefix(std::min(type_name.find_first_not_of("BCFIU"), type_name.size()));
  uint8_t bits = 0;
  std::from_chars(type_name.data(), type_name.data() + type_name.size(), bits);
  return bits;
}

Entry parse_entry(const api::InputFile& file, const std::string& name, const json& fields) {
  const auto shape = sizes_under(fields, "shape");
  const auto offsets = sizes_under(fields, "data_offsets");
  const auto dtype = fields.find("dtype");
  if (!shape || !offsets || offsets->size() != 2 || dtype == fields.end() || !dtype->is_string()) {
    file.reject("the header is damaged: {} lacks a valid dtype, shape or data_offsets",
                api::excerpt(name));
  }
  const auto& type_name = dtype->get_ref<const std::string&>();
  const auto* type = std::ranges::find(kTypeNames, type_name, &TypeName::name);
  Entry entry{name, DType::Float32, *shape, static_cast<uint64_t>(offsets->front())};
  if (type != kTypeNames.end()) {
    entry.dtype = type->dtype;
    entry.size = file.size_of_tensor(entry.shape, entry.dtype);
  } else if (const uint64_t bits = bits_of(type_name); bits != 0) {
    entry.dtype = type_name.starts_with('U') ? DType::Int64 : DType::Float32;
    entry.size =
        (file.size_of_tensor(entry.shape, entry.dtype) / size_of(entry.dtype) * bits + 7) / 8;
    entry.lacking_type = type_name;
  } else {
    file.reject("the header is damaged: {} has the unknown dtype {}", api::excerpt(name),
                api::excerpt(type_name));
  }
  if (offsets->back() - offsets->front() != static_cast<int64_t>(entry.size)) {
    file.reject("the header is damaged: {} is {} {} and takes {} bytes, not those from {} to {}",
                api::excerpt(name), api::excerpt(type_name), entry.shape, entry.size,
                offsets->front(), offsets->back());
  }
  return entry;
}

/// The tensors in the order of their bytes, which fill the rest of the file.
std::vector<Entry> parse_entries(const api::InputFile& file) {
  const std::string text = header_text(file);
  const json header = parse_header(file, text);
  std::vector<Entry> entries;
  for (const auto& [name, fields] : header.get_ref<const json::object_t&>()) {
    if (name != kMetadataKey) {
      entries.push_back(parse_entry(file, name, fields));
    }
  }
  std::ranges::sort(entries, {},
                    [](const Entry& entry) { return std::pair(entry.offset, entry.size); });
  const uint64_t data_start = kLengthSize + text.size();
  uint64_t end = 0;
  for (Entry& entry : entries) {
    if (entry.offset != end) {
      file.reject(
          "the header is damaged: {} starts at offset {}, but the data before it ends at {}",
          api::excerpt(entry.name), entry.offset, end);
    }
    entry.offset += data_start;
    file.require("the tensor " + api::excerpt(entry.name), entry.offset, entry.size);
    end += entry.size;
  }
  if (data_start + end != file.size()) {
    file.reject("the file is damaged: {} bytes follow its last tensor",
                file.size() - data_start - end);
  }
  return entries;
}

Tensor unreadable_tensor(const api::InputFile& file, const Entry& entry) {
  const Device device = entry.shape.empty() ? Device::cpu() : default_device();
  graph::NodeRef node = graph::Node::make({graph::Op::Empty, entry.dtype, device, entry.shape}, {});
  node->set_failure(std::make_exception_ptr(Error(fmt::format(
      "{}: cannot read the tensor {}, as frit lacks its dtype {}: leave it out, or convert it to "
      "BOOL, U8, a signed integer or a float of 16 to 64 bits",
      file.context(), api::excerpt(entry.name), api::excerpt(entry.lacking_type)))));
  return api::wrap(std::move(node));
}

/// Reads one tensor. It may keep what it needs for the whole file in its last argument.
using Reader = std::function<Tensor(const api::InputFile&, const Entry&, std::shared_ptr<void>&)>;

/// All its tensors, or those of them that are `wanted`.
Tensors load_one_file(const std::string& path, const Reader& read,
                      const std::set<std::string>* wanted = nullptr) {
  const api::InputFile file("load_safetensors", path);
  std::shared_ptr<void> mapping;
  Tensors tensors;
  for (const Entry& entry : parse_entries(file)) {
    if (wanted == nullptr || wanted->contains(entry.name)) {
      tensors.emplace(entry.name, entry.lacking_type.empty() ? read(file, entry, mapping)
                                                             : unreadable_tensor(file, entry));
    }
  }
  return tensors;
}

bool is_index(std::string_view path) { return path.ends_with(".json"); }

json parse_index(const api::InputFile& file) {
  if (file.size() > kMaxHeaderSize) {
    file.reject("the index takes {} bytes, above the limit of 100 MB", file.size());
  }
  json index = parse_object(file, "the index", file.section("the index", 0, file.size()), true);
  if (!index["weight_map"].is_object()) {
    file.reject(R"(is not an index of shards: it has no "weight_map")");
  }
  return index;
}

/// An index comes from a download, and must not lead to the user's other files.
bool is_file_name(const json& value) {
  constexpr std::string_view kForbidden("/\0", 2);
  const auto* name = value.get_ptr<const std::string*>();
  return name != nullptr && !name->empty() && name->size() <= NAME_MAX &&
         name->find_first_of(kForbidden) == std::string::npos;
}

Tensors load_shards(const std::string& path, const Reader& read) {
  const api::InputFile file("load_safetensors", path);
  const json index = parse_index(file);
  std::map<std::string, std::set<std::string>> names_by_shard;
  for (const auto& [name, shard] : index["weight_map"].get_ref<const json::object_t&>()) {
    if (!is_file_name(shard)) {
      file.reject("the shard of {} must be the name of a file beside the index, not {}",
                  api::excerpt(name),
                  shard.is_string() ? api::excerpt(shard.get<std::string>()) : shard.type_name());
    }
    names_by_shard[shard].insert(name);
  }
  // Links are not resolved: in Hugging Face's cache, only they lie side by side under these names.
  const std::filesystem::path folder = std::filesystem::path(path).parent_path();
  Tensors tensors;
  for (const auto& [shard, names] : names_by_shard) {
    Tensors in_shard = load_one_file(folder / shard, read, &names);
    for (const std::string& name : names) {
      if (!tensors.insert(in_shard.extract(name)).inserted) {
        file.reject("{} is not in its shard {}: the files are of different models or versions",
                    api::excerpt(name), api::excerpt(shard));
      }
    }
  }
  return tensors;
}

Metadata metadata_of_index(const api::InputFile& file) {
  json index = parse_index(file);
  Metadata metadata;
  if (const auto* fields = index["metadata"].get_ptr<const json::object_t*>()) {
    for (const auto& [key, value] : *fields) {
      metadata[key] = value.is_string() ? value.get<std::string>() : value.dump();
    }
  }
  return metadata;
}

using NamedTensor = std::pair<std::string, Tensor>;

std::string header_for(const std::vector<NamedTensor>& tensors, const Metadata& metadata) {
  json header = json::object();
  if (!metadata.empty()) {
    header[kMetadataKey] = metadata;
  }
  Dim offset = 0;
  for (const auto& [name, tensor] : tensors) {
    const Dim end = offset + tensor.numel() * size_of(tensor.dtype());
    json& fields = header[name];
    fields["dtype"] = std::ranges::find(kTypeNames, tensor.dtype(), &TypeName::dtype)->name;
    fields["shape"] = std::vector<int64_t>(tensor.shape().begin(), tensor.shape().end());
    fields["data_offsets"] = std::array{offset.value(), end.value()};
    offset = end;
  }
  std::string text;
  try {
    text = header.dump();
  } catch (const json::type_error&) {
    fail("save_safetensors: the tensors' names and the metadata must be UTF-8");
  }
  text.append(api::header_padding(kLengthSize + text.size()), ' ');
  if (text.size() > kMaxHeaderSize) {
    fail(
        "save_safetensors: the names and metadata take {} bytes, above the format's limit of 100 "
        "MB",
        text.size());
  }
  return text;
}

}  // namespace

Tensors load_safetensors(const std::string& path, const LoadOptions& options) {
  const Reader read = [&](const api::InputFile& file, const Entry& entry, auto& mapping) {
    mapping = options.map && !mapping ? file.map() : mapping;
    return file.tensor_at(entry.offset, entry.shape, entry.dtype, mapping);
  };
  return is_index(path) ? load_shards(path, read) : load_one_file(path, read);
}

Tensors load_safetensors(
    const std::string& path, const Mesh& mesh,
    const std::function<std::optional<int>(const std::string& name, const Shape& shape)>& axis_of) {
  const Reader read = [&](const api::InputFile& file, const Entry& entry, auto& /*mapping*/) {
    std::optional<int> axis = axis_of ? axis_of(entry.name, entry.shape) : std::nullopt;
    if (axis) {
      axis = graph::normalize_axis(file.context() + ": " + api::excerpt(entry.name), *axis,
                                   entry.shape);
    }
    return file.shards_at(entry.offset, entry.shape, entry.dtype, mesh.device(), axis);
  };
  return is_index(path) ? load_shards(path, read) : load_one_file(path, read);
}

Metadata load_safetensors_metadata(const std::string& path) {
  const api::InputFile file("load_safetensors_metadata", path);
  if (is_index(path)) {
    return metadata_of_index(file);
  }
  const json found = parse_header(file, header_text(file)).value(kMetadataKey, json());
  const auto is_string = [](const json& value) { return value.is_string(); };
  if (found.is_null()) {
    return {};
  }
  if (!found.is_object() || !std::all_of(found.begin(), found.end(), is_string)) {
    file.reject("the header is damaged: its metadata is not an object of strings");
  }
  return found.get<Metadata>();
}

void save_safetensors(const std::string& path, const std::map<std::string, Tensor>& tensors,
                      const Metadata& metadata) {
  if (tensors.contains(kMetadataKey)) {
    fail("save_safetensors: the format reserves the name {}: rename that tensor", kMetadataKey);
  }
  if (is_index(path)) {
    fail("save_safetensors: \"{}\" would be read as an index of shards: name it .safetensors",
         path);
  }
  // Wider elements go first, which keeps every tensor aligned without gaps.
  std::vector<NamedTensor> ordered(tensors.begin(), tensors.end());
  std::ranges::sort(ordered, {}, [](const NamedTensor& named) {
    return std::pair(-size_of(named.second.dtype()), std::string_view(named.first));
  });
  const std::string header = header_for(ordered, metadata);

  std::vector<Tensor> values(ordered.size());
  std::ranges::transform(ordered, values.begin(), &NamedTensor::second);
  api::write_file("save_safetensors", path, api::little_endian(header.size(), kLengthSize) + header,
                  values);
}

}  // namespace frit
