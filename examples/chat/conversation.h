#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "load.h"

namespace chat {

/// How a model marks its turns. The role of a message, and then its text, go between these.
struct Format {
  std::string_view before_role;
  std::string_view after_role;
  std::string_view gap;
  std::string_view end;
  std::string_view after_end;
};

/// Turns what the user says into the tokens that the model reads next. In ChatML, "Hi" becomes
///
///   <|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n
///
/// The user's own text never gives a marker.
class Conversation {
 public:
  /// A raw one has no turns, only text. Otherwise this throws unless the model uses ChatML or
  /// Llama 3's format. The language must outlive it.
  Conversation(const Language& language, bool is_raw);

  /// Opens the conversation, or closes the last answer, and ends where the next answer begins.
  std::vector<Token> turn(const std::string& said);

 private:
  const Language& language_;
  /// Null if raw.
  const Format* format_;
  bool has_begun_ = false;
};

}  // namespace chat
