// Shows tests/python/test_chat.py what chat keeps to itself. Each result is a line of JSON.
//
//   chat_probe tokens MODEL    the tokens of each text, with markers and then without
//   chat_probe turns MODEL     the tokens of each turn of a conversation
//   chat_probe logits MODEL    for each list of tokens: its logits, and the kernels so far
//   chat_probe decode FILE     the bits of each named tensor's float32 values
//   chat_probe sample P        the token drawn from each list of logits, at that top-p
//
// The inputs are a JSON list on stdin.

#include <bit>
#include <iostream>

#include <frit/frit.h>
#include <nlohmann/json.hpp>

#include "conversation.h"
#include "model.h"
#include "sampler.h"

namespace {

using nlohmann::json;

template <typename Answer>
void answer_each(const Answer& answer) {
  for (const json& input : json::parse(std::cin)) {
    std::cout << json(answer(input)) << '\n';
  }
}

void run(const std::string& mode, const std::string& argument) {
  if (mode == "tokens") {
    const text::Tokenizer tokenizer(std::filesystem::is_directory(argument)
                                        ? text::load_vocabulary(argument)
                                        : text::vocabulary_of(frit::load_gguf(argument)));
    answer_each([&](const std::string& said) {
      return std::pair(tokenizer.encode(said), tokenizer.encode_plain(said));
    });
  } else if (mode == "turns") {
    const chat::Loaded loaded = chat::load(argument);
    chat::Conversation conversation(loaded.language, false);
    answer_each([&](const std::string& said) { return conversation.turn(said); });
  } else if (mode == "logits") {
    chat::Model model(chat::load(argument).checkpoint, 1024);
    answer_each([&](const std::vector<int64_t>& tokens) {
      const std::vector<float> logits = model.read(tokens);
      return std::pair(logits, frit::stats().kernels_compiled);
    });
  } else if (mode == "decode") {
    const frit::Gguf file = frit::load_gguf(argument);
    answer_each([&](const std::string& name) {
      std::vector<uint32_t> bits;
      for (const float value : file.tensors.at(name).decode().to_vector<float>()) {
        bits.push_back(std::bit_cast<uint32_t>(value));
      }
      return bits;
    });
  } else if (mode == "sample") {
    chat::Sampler sampler({.temperature = 2, .top_p = std::stod(argument), .seed = 0});
    answer_each([&](const std::vector<float>& logits) { return sampler.choose(logits); });
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: chat_probe MODE ARGUMENT\n";
    return 2;
  }
  run(argv[1], argv[2]);
}
