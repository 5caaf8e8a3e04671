#include "word_splitter.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <fmt/format.h>
#include <pcre2.h>

#include <limits>

#include "characters.hpp"
#include "vocabulary.hpp"

namespace starling::language {
namespace {

// Each pattern is part of its models' definition. All of them match any character, and go back over
// a run of spaces or capitals only a few times, so that splitting takes linear time.
constexpr std::string_view gpt2_words =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
// GPT-2's, after the text has been cut on both sides of every digit.
constexpr std::string_view starcoder_words =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+|\s+(?![^\s\p{N}])|\s+)";
constexpr std::string_view llama3_words =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3})"
    R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view qwen2_words =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N})"
    R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view tekken_words =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*|\p{N})"
    R"(| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

constexpr WordSplitter::Rule word_rules[] = {
    {"gpt-2", gpt2_words},
    {"starcoder", starcoder_words},
    {"smollm", starcoder_words},
    {"qwen2", qwen2_words},
    {"deepseek-r1-qwen", qwen2_words},
    {"llama-bpe", llama3_words, true, true},
    {"llama-v3", llama3_words, true, true},
    {"llama3", llama3_words, true, true},
    {"smaug-bpe", llama3_words},
    {"tekken", tekken_words, true, true},
};

WordSplitter::Rule word_rule_of(const GgufFile& file) {
  const std::string name = file.text("tokenizer.ggml.pre").value_or("default");
  if (name == "default") {
    refuse_vocabulary(file, "does not say how to cut text into words, as in files before May 2024");
  }
  for (const WordSplitter::Rule& rule : word_rules) {
    if (rule.name == name) return rule;
  }
  file.refuse(
      fmt::format("it cuts text into words by the rule {}, which Starling does not know; use a "
                  "model with the vocabulary of Llama, Mistral, Qwen 2 or 3, or SmolLM",
                  shown_name(name)));
}

PCRE2_SPTR code_units(std::string_view text) {
  return reinterpret_cast<PCRE2_SPTR>(text.data());
}

}  // namespace

WordSplitter::WordSplitter(const GgufFile& file) : rule_(word_rule_of(file)) {
  int failure = 0;
  PCRE2_SIZE where = 0;
  pattern_.reset(pcre2_compile(code_units(rule_.pattern), rule_.pattern.size(),
                               PCRE2_UTF | PCRE2_UCP | PCRE2_ANCHORED, &failure, &where, nullptr),
                 pcre2_code_free);
  if (!pattern_) throw Error(fmt::format("PCRE2 refused a pattern, with error {}", failure));
}

void WordSplitter::split(std::string_view text,
                         const std::function<void(std::string_view)>& use) const {
  const std::shared_ptr<pcre2_match_data> match(pcre2_match_data_create(1, nullptr),
                                                pcre2_match_data_free);
  const std::shared_ptr<pcre2_match_context> limits(pcre2_match_context_create(nullptr),
                                                    pcre2_match_context_free);
  if (!match || !limits) throw std::bad_alloc();
  pcre2_set_match_limit(limits.get(), std::numeric_limits<std::uint32_t>::max());

  // PCRE2 would check all the rest of the text for every word, so the text is checked here, once.
  std::size_t valid = 0;
  while (!text.empty()) {
    while (const std::size_t more = leading_character_bytes(text.substr(valid))) valid += more;
    std::size_t length = 1;
    if (valid > 0) {
      const int result = pcre2_match(pattern_.get(), code_units(text), valid, 0, PCRE2_NO_UTF_CHECK,
                                     match.get(), limits.get());
      if (result < 0) throw Error(fmt::format("PCRE2 found no word, with error {}", result));
      length = pcre2_get_ovector_pointer(match.get())[1];
      valid -= length;
    }
    use(text.substr(0, length));
    text.remove_prefix(length);
  }
}

}  // namespace starling::language
