#include <string>
#include <vector>

#include "text/tests/support.h"
#include "text/tokenizer.h"
#include "text/utf8.h"
#include "text/words.h"

namespace text {
namespace {

using Words = std::vector<std::string_view>;
using Tokens = std::vector<Token>;

TEST(Words, FollowThePatternOfGpt2) {
  EXPECT_EQ(split_words(""), Words{});
  EXPECT_EQ(split_words("It's  42!?"), (Words{"It", "'s", " ", " 42", "!?"}));
  EXPECT_EQ(split_words("we'll WE'LL"), (Words{"we", "'ll", " WE", "'", "LL"}));
  EXPECT_EQ(split_words("a\n\nb \t"), (Words{"a", "\n", "\n", "b", " \t"}));
}

TEST(Words, KnowUnicodeLettersNumbersAndSpaces) {
  EXPECT_EQ(split_words("naïve 東京½🙂"), (Words{"naïve", " 東京", "½", "🙂"}));
  EXPECT_EQ(split_words("!\u00A0!\u0085!"), (Words{"!", "\u00A0", "!", "\u0085", "!"}));
  EXPECT_EQ(split_words("!\u180E!"), Words{"!\u180E!"});
}

TEST(Words, CutNumbersAsEachModelDoes) {
  EXPECT_EQ(split_words("a  1234", WordPattern::SmolLm), (Words{"a", "  ", "1", "2", "3", "4"}));
  EXPECT_EQ(split_words("a  1234", WordPattern::Llama3), (Words{"a", " ", " ", "123", "4"}));
  EXPECT_EQ(split_words("WE'LL 12", WordPattern::Qwen2), (Words{"WE", "'LL", " ", "1", "2"}));
}

TEST(Words, RefuseInvalidUtf8) {
  for (const char* text : {"\xFF", "two words\xC3", "\xED\xA0\x80"}) {
    EXPECT_TRUE(fails_with("not valid UTF-8", [&] { split_words(text); }));
  }
}

TEST(Utf8Stream, HoldsBackAnUnfinishedCharacter) {
  Utf8Stream stream;
  EXPECT_EQ(stream.push("a\xF0\x9F"), "a");
  EXPECT_EQ(stream.push("\x99"), "");
  EXPECT_EQ(stream.push("\x82z"), "🙂z");
  EXPECT_EQ(stream.finish(), "");
}

TEST(Utf8Stream, ReplacesEachBrokenCharacterOnce) {
  const std::pair<const char*, const char*> cases[] = {
      {"\x80\x80", "��"},           {"\xF0\x9F\x99z", "�z"},
      {"\xE6\x9D\xC3\xA9", "�é"},   {"z\xE6\x9D", "z�"},
      {"\xC0\xAF", "��"},           {"\xE0\x9F\x80", "���"},
      {"\xED\xA0\x80", "���"},      {"\xF0\x8F\x80\x80", "����"},
      {"\xF4\x90\x80\x80", "����"}, {"\xF4\x8F\xBF\xBF", "\U0010FFFF"},
  };
  for (const auto& [bytes, expected] : cases) {
    Utf8Stream stream;
    const std::string text = stream.push(bytes);
    EXPECT_EQ(text + stream.finish(), expected);
  }
}

TEST(Composed, JoinsAccentsAndTakesAnyNumberOfThem) {
  EXPECT_EQ(composed("cafe\u0301"), "caf\u00E9");
  EXPECT_TRUE(fails_with("not valid UTF-8", [] { composed("a\xC3"); }));
  std::string marks;
  for (int i = 0; i < 100'000; ++i) {
    marks += "\u0307\u0323";
  }
  EXPECT_EQ(composed(marks).size(), marks.size());
}

/// "Ġ" spells a space, "Ċ" a newline, and "Ã©" the two bytes of "é".
constexpr const char* kSpellings = R"({"a": 0, "b": 1, "c": 2, "Ġ": 3, "Ċ": 4, "Ã": 5, "©": 6,
    "bc": 7, "ab": 8, "aa": 9, "Ġa": 10, "Ã©": 11, "Ġabc": 12, "<|endoftext|>": 13})";

class TinyTokenizer : public FolderTest {
 protected:
  void write_single_file(const std::string& merges) const {
    write("tokenizer.json", R"({"added_tokens": [{"id": 13, "content": "<|endoftext|>"}],
                                "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
                                "model": {"vocab": )" +
                                std::string(kSpellings) + R"(, "merges": )" + merges + "}}");
  }

  void expect_tokenizes() const {
    const Tokenizer tokenizer(load_vocabulary(folder));
    const std::pair<std::string, Tokens> cases[] = {
        {"ab", {8}},          {"abc", {0, 7}},
        {"aaaaa", {9, 9, 0}}, {"c abc\n", {2, 12, 4}},
        {"aé", {0, 11}},      {"a <|endoftext|><|endoftext|>b", {0, 3, 13, 13, 1}},
    };
    for (const auto& [text, tokens] : cases) {
      EXPECT_EQ(tokenizer.encode(text), tokens) << text;
      std::string bytes;
      for (const Token token : tokens) {
        bytes += tokenizer.bytes_of(token);
      }
      EXPECT_EQ(bytes, text);
    }
    EXPECT_EQ(tokenizer.bytes_of(5), "\xC3");
    EXPECT_EQ(tokenizer.bytes_of(14), "");
  }
};

TEST_F(TinyTokenizer, ReadsMergesAsLines) {
  write_single_file(R"(["b c", "a b", "a a", "Ġ a", "Ã ©", "Ġa bc"])");
  expect_tokenizes();
}

TEST_F(TinyTokenizer, ReadsMergesAsLists) {
  write_single_file(
      R"([["b", "c"], ["a", "b"], ["a", "a"], ["Ġ", "a"], ["Ã", "©"], ["Ġa", "bc"]])");
  expect_tokenizes();
}

TEST_F(TinyTokenizer, ReadsSeparateFiles) {
  write("vocab.json", kSpellings);
  write("merges.txt", "#version: 0.2\nb c\na b\na a\nĠ a\nÃ ©\nĠa bc\n");
  expect_tokenizes();
}

TEST_F(TinyTokenizer, EncodesAWordOfAMillionLetters) {
  write_single_file(R"(["a a"])");
  EXPECT_EQ(Tokenizer(load_vocabulary(folder)).encode(std::string(1'000'000, 'a')),
            Tokens(500'000, 9));
}

TEST_F(TinyTokenizer, NamesWhatIsMissingOrBroken) {
  const auto load = [&] { return Tokenizer(load_vocabulary(folder)); };
  EXPECT_TRUE(fails_with("cannot read " + (folder / "tokenizer.json").string(), load));
  write("vocab.json", kSpellings);
  EXPECT_TRUE(fails_with("cannot read " + (folder / "merges.txt").string(), load));
  write("tokenizer.json", "Entry not found");
  EXPECT_TRUE(fails_with("tokenizer.json is not a file of a model", load));
  write_single_file(R"(["ab"])");
  EXPECT_TRUE(fails_with("is not a pair", load));
  write_single_file(R"(["c c"])");
  EXPECT_TRUE(fails_with("no token for \"cc\"", load));
}

}  // namespace
}  // namespace text
