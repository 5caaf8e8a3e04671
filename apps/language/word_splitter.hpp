#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include <starling/io/gguf.hpp>

struct pcre2_real_code_8;

namespace starling::language {

/// Cuts text into the words that a byte-level vocabulary was trained on. No token spans two.
class WordSplitter {
 public:
  /// What goes with each name that tokenizer.ggml.pre may hold.
  struct Rule {
    std::string_view name;
    std::string_view pattern;
    bool whole_words = false;  ///< A word that is a token is taken, even if no merges lead to it.
    bool wants_start = false;  ///< Unless the file says.
  };

  /// Throws an InputError if the file names no rule, or one that is not known.
  explicit WordSplitter(const GgufFile& file);

  const Rule& rule() const { return rule_; }
  /// The words make up the whole text. A byte that is not UTF-8 is a word of its own.
  void split(std::string_view text, const std::function<void(std::string_view)>& use) const;

 private:
  Rule rule_;
  std::shared_ptr<const pcre2_real_code_8> pattern_;
};

}  // namespace starling::language
