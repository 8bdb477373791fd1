#include "api/tensor/label.h"

#include <algorithm>

#include "api/tensor/scoped.h"
#include "frit/runtime.h"
#include "graph/ir/fail.h"

namespace frit {
namespace {

using ScopedOrigin = api::Scoped<graph::OriginRef>;

/// A label goes into dumps and into perf's map, where a line break would start a false entry.
std::string printable(std::string text) {
  std::ranges::replace_if(
      text, [](unsigned char letter) { return letter < ' ' || letter == 0x7F; }, '?');
  return text;
}

std::string describe(const std::source_location& location) {
  const std::string_view path = location.file_name();
  return fmt::format("{}:{}", path.substr(path.rfind('/') + 1), location.line());
}

}  // namespace

graph::OriginRef api::current_origin() {
  const graph::OriginRef* innermost = ScopedOrigin::innermost();
  return innermost == nullptr ? nullptr : *innermost;
}

Label::Label(const std::string& text, std::source_location location)
    : Label(text, describe(location)) {}

Label::Label(const std::string& text, std::string source) {
  const graph::OriginRef enclosing = api::current_origin();
  const std::string prefix = enclosing ? enclosing->label + '.' : "";
  scope_ = std::make_shared<ScopedOrigin>(std::make_shared<const graph::Origin>(
      graph::Origin{prefix + printable(text), printable(std::move(source))}));
}

Label::~Label() = default;

}  // namespace frit
