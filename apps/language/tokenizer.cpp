// Both kinds of tokenizer start from single letters, and keep joining the best pair of neighbours
// that makes a token. SentencePiece starts from characters, and prefers the token with the highest
// score. Byte-level BPE starts from the bytes of one word, and follows a list of merges.
#include "tokenizer.hpp"

#include <fmt/format.h>

#include <array>
#include <bitset>
#include <cmath>
#include <queue>

#include "characters.hpp"
#include "vocabulary.hpp"
#include "word_splitter.hpp"

namespace starling::language {
namespace {

Vocabulary::Spelling spelling_of(const GgufFile& file) {
  const auto model = file.text("tokenizer.ggml.model");
  if (!model) refuse_vocabulary(file, "is missing");
  if (model == "llama") return Vocabulary::Spelling::sentencepiece;
  if (model == "gpt2") return Vocabulary::Spelling::byte_level;
  file.refuse(
      fmt::format("its tokenizer is of the kind {}; use a model with SentencePiece (llama) or "
                  "byte-level BPE (gpt2)",
                  shown_name(*model)));
}

/// A merge is the token that it makes, the bytes of its left part, and its place in the file's
/// list. They are packed in that order, so that a sorted list can be searched by the first two.
constexpr int merge_rank_bits = 24;

std::uint64_t packed_merge(Token token, std::size_t left_bytes, std::uint32_t rank) {
  return (std::uint64_t{Vocabulary::longest_token} * token + left_bytes) << merge_rank_bits | rank;
}

std::vector<std::uint64_t> read_merges(const GgufFile& file, const Vocabulary& vocabulary) {
  std::vector<std::uint64_t> merges;
  std::string joined;
  std::uint32_t rank = 0;
  file.for_each_text("tokenizer.ggml.merges", [&](std::string_view merge) {
    const std::size_t space = merge.find(' ', 1);
    if (space == merge.npos || space + 1 == merge.size()) {
      refuse_vocabulary(file, fmt::format("has the merge {}, which is no pair", shown_name(merge)));
    }
    joined.clear();
    Vocabulary::append_bytes(merge.substr(0, space), Vocabulary::Spelling::byte_level, joined);
    const std::size_t left_bytes = joined.size();
    Vocabulary::append_bytes(merge.substr(space + 1), Vocabulary::Spelling::byte_level, joined);
    if (const auto token = vocabulary.find(joined)) {
      merges.push_back(packed_merge(*token, left_bytes, rank));
    }
    ++rank;
  });
  if (rank == 0) refuse_vocabulary(file, "has no merges");
  std::ranges::sort(merges);
  merges.shrink_to_fit();
  return merges;
}

std::vector<float> read_token_scores(const GgufFile& file, const Vocabulary& vocabulary) {
  std::vector<float> scores = file.reals("tokenizer.ggml.scores");
  if (std::ssize(scores) != vocabulary.size() ||
      std::ranges::any_of(scores, [](float score) { return std::isnan(score); })) {
    refuse_vocabulary(file, "lacks a score for some tokens");
  }
  return scores;
}

std::size_t pair_at(std::string_view text, std::size_t second) {
  return static_cast<std::uint8_t>(text[second - 1]) << 8 | static_cast<std::uint8_t>(text[second]);
}

}  // namespace

struct Tokenizer::Inside {
  Inside(const GgufFile& file, Vocabulary::Spelling spelling);

  void encode_plain(std::string_view text, std::vector<Token>& tokens) const;
  void join_letters(std::string_view word, std::vector<Token>& tokens) const;
  std::optional<float> worth_of_joining(std::string_view both, std::size_t left_bytes) const;

  std::size_t letter_bytes(std::string_view text) const {
    return splitter ? 1 : std::max<std::size_t>(1, leading_character_bytes(text));
  }

  Vocabulary vocabulary;
  std::array<std::optional<Token>, 256> byte_tokens;
  bool wants_start;
  // For byte-level BPE.
  std::optional<WordSplitter> splitter;
  std::vector<std::uint64_t> merges;
  // For SentencePiece.
  std::vector<float> scores;
  std::bitset<256 * 256> pairs_in_tokens;
  bool adds_space = false;
};

Tokenizer::Inside::Inside(const GgufFile& file, Vocabulary::Spelling spelling)
    : vocabulary(file, spelling) {
  if (spelling == Vocabulary::Spelling::byte_level) {
    splitter.emplace(file);
    merges = read_merges(file, vocabulary);
  } else {
    scores = read_token_scores(file, vocabulary);
    adds_space = file.integer("tokenizer.ggml.add_space_prefix") != 0;
  }
  for (Token token = 0; token < vocabulary.size(); ++token) {
    const std::string_view bytes = vocabulary.bytes(token);
    const bool is_letter = splitter && bytes.size() == 1 && vocabulary.find(bytes) == token;
    if (is_letter || vocabulary.kind(token) == Vocabulary::Kind::byte) {
      byte_tokens[static_cast<std::uint8_t>(bytes[0])] = token;
    }
    for (std::size_t at = 1; !splitter && at < bytes.size(); ++at) {
      pairs_in_tokens.set(pair_at(bytes, at));
    }
  }
  const bool usually = !splitter || splitter->rule().wants_start;
  wants_start = file.integer("tokenizer.ggml.add_bos_token").value_or(usually) != 0;
  if (wants_start && !vocabulary.start()) refuse_vocabulary(file, "lacks its start token");
}

std::optional<float> Tokenizer::Inside::worth_of_joining(std::string_view both,
                                                         std::size_t left_bytes) const {
  const auto token = vocabulary.find(both);
  if (!token) return std::nullopt;
  if (!splitter) return scores[*token];
  const std::uint64_t sought = packed_merge(*token, left_bytes, 0);
  const auto merge = std::ranges::lower_bound(merges, sought);
  if (merge == merges.end() || (*merge - sought) >> merge_rank_bits != 0) return std::nullopt;
  return -static_cast<float>(*merge - sought);  // A float holds 24 bits exactly.
}

/// With a heap of the possible joins, a word of n letters takes n log n steps.
void Tokenizer::Inside::join_letters(std::string_view word, std::vector<Token>& tokens) const {
  struct Join {
    float worth;
    std::uint32_t begin, end;

    bool operator<(const Join& other) const {
      return worth != other.worth ? worth < other.worth : begin > other.begin;
    }
  };
  // The parts are a list, each at the place of its first byte. One that was swallowed ends at 0.
  struct Part {
    std::uint32_t previous, end;
  };
  const auto size = narrow<std::uint32_t>(word.size());
  std::vector<Part> parts(word.size() + 1);
  std::priority_queue<Join> joins;
  const auto offer_join_at = [&](std::uint32_t middle) {
    if (middle == 0 || middle == size) return;
    const auto [begin, end] = parts[middle];
    if (const auto worth = worth_of_joining(word.substr(begin, end - begin), middle - begin)) {
      joins.push({*worth, begin, end});
    }
  };

  for (std::uint32_t at = 0; at < size; at = parts[at].end) {
    parts[at].end = at + static_cast<std::uint32_t>(letter_bytes(word.substr(at)));
    parts[parts[at].end].previous = at;
    offer_join_at(at);
  }
  while (!joins.empty()) {
    const auto [worth, begin, end] = joins.top();
    joins.pop();
    const std::uint32_t middle = parts[begin].end;
    if (middle == 0 || parts[middle].end != end) continue;  // One of the two has since changed.
    parts[middle].end = 0;
    parts[begin].end = end;
    parts[end].previous = begin;
    offer_join_at(begin);
    offer_join_at(end);
  }

  for (std::uint32_t at = 0; at < size; at = parts[at].end) {
    const std::string_view part = word.substr(at, parts[at].end - at);
    if (const auto token = vocabulary.find(part)) {
      tokens.push_back(*token);
      continue;
    }
    for (const std::uint8_t byte : part) {
      if (byte_tokens[byte]) tokens.push_back(*byte_tokens[byte]);
    }
  }
}

/// For text without user-defined tokens.
void Tokenizer::Inside::encode_plain(std::string_view text, std::vector<Token>& tokens) const {
  if (text.empty()) return;
  if (splitter) {
    return splitter->split(text, [&](std::string_view written) {
      // SmolLM has no tokens for some control characters.
      std::string word(written);
      std::erase_if(word, [&](std::uint8_t byte) { return !byte_tokens[byte]; });
      const auto whole = splitter->rule().whole_words ? vocabulary.find(word) : std::nullopt;
      whole ? tokens.push_back(*whole) : join_letters(word, tokens);
    });
  }
  std::string spaced = adds_space ? " " : "";
  Vocabulary::append_bytes(text, Vocabulary::Spelling::sentencepiece, spaced);
  // SentencePiece knows no words. But nothing joins across two bytes that no token holds side by
  // side, and cutting there keeps the heap small.
  for (std::string_view rest = spaced; !rest.empty();) {
    std::size_t length = letter_bytes(rest);
    while (length < rest.size() && pairs_in_tokens[pair_at(rest, length)]) {
      length += letter_bytes(rest.substr(length));
    }
    join_letters(rest.substr(0, length), tokens);
    rest.remove_prefix(length);
  }
}

Tokenizer::Tokenizer(const GgufFile& file)
    : inside_(std::make_unique<Inside>(file, spelling_of(file))) {}

Tokenizer::~Tokenizer() = default;

Index Tokenizer::size() const {
  return inside_->vocabulary.size();
}

std::vector<Token> Tokenizer::encode(std::string_view text) const {
  std::vector<Token> tokens;
  while (const auto found = inside_->vocabulary.search(text, Vocabulary::Kind::user_defined)) {
    inside_->encode_plain(text.substr(0, found->begin), tokens);
    tokens.push_back(found->token);
    text.remove_prefix(found->end);
  }
  inside_->encode_plain(text, tokens);
  return tokens;
}

std::optional<Spelled> Tokenizer::find_control(std::string_view text) const {
  return inside_->vocabulary.search(text, Vocabulary::Kind::control);
}

std::optional<Token> Tokenizer::start() const {
  return inside_->wants_start ? inside_->vocabulary.start() : std::nullopt;
}

bool Tokenizer::is_end(Token token) const {
  return inside_->vocabulary.is_end(token);
}

// A model may have more outputs than its vocabulary has tokens.
std::string Tokenizer::decode(Token token) const {
  using enum Vocabulary::Kind;
  if (token < 0 || token >= size()) return "";
  const auto kind = inside_->vocabulary.kind(token);
  const bool is_text = kind == normal || kind == user_defined || kind == byte;
  return std::string(is_text ? inside_->vocabulary.bytes(token) : "");
}

}  // namespace starling::language
