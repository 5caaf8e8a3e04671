#include "perplexity.hpp"

#include <fmt/core.h>

#include <cmath>

#include <starling/bytes.hpp>
#include <starling/timeline.hpp>

#include "architecture.hpp"
#include "generate.hpp"

namespace starling::language {
namespace {

/// The negative logarithm of the token's probability.
double surprise_at(Token token, Model::Logits logits) {
  const float highest = logits[likeliest(logits)];
  double total = 0;
  for (const float logit : logits) total += std::exp(logit - highest);
  return std::log(total) + highest - logits[token];
}

void score_chunks(Job& job, Model& model, std::span<const Token> tokens, std::optional<Token> start,
                  Perplexity& result) {
  const Index length = result.chunk_tokens;
  result.chunks = std::ssize(tokens) / length;
  Index step = 0;
  double sum = 0;
  double squares = 0;
  const auto state = [&](Archive& archive) {
    archive.keep("step", step);
    archive.keep("sum", sum);
    archive.keep("squares", squares);
    archive.keep("checksum", result.checksum);
  };
  StepLoop steps(job, job.world.first(1), step,
                 {.stage = "scoring", .count = result.chunks, .state = state});
  const Index tokens_to_read = (result.chunks - step) * length;
  const double started = seconds_now();
  for (const Index index : steps) {
    const Token* chunk = tokens.data() + index * length;
    std::vector<Token> text(chunk, chunk + length - 1);
    text[0] = start.value_or(text[0]);
    model.predict_each(text, length / 2, [&](Index place, Model::Logits logits) {
      const double surprise = surprise_at(chunk[place + 1], logits);
      sum += surprise;
      squares += surprise * surprise;
      result.checksum = checksum(std::as_bytes(logits), result.checksum);
    });
  }
  result.tokens_per_second = static_cast<double>(tokens_to_read) / (seconds_now() - started);
  result.scored_tokens = result.chunks * (length - 1 - length / 2);
  const auto count = static_cast<double>(result.scored_tokens);
  const double mean = sum / count;
  const double variance = std::max(squares / count - mean * mean, 0.0);
  result.value = std::exp(mean);
  result.error = result.value * std::sqrt(variance / std::max(count - 1, 1.0));
}

}  // namespace

Perplexity measure_perplexity(Job& job, const std::string& model_path, ModelOptions spread,
                              std::string_view text) {
  constexpr Index usual_chunk = 512;
  Perplexity result;
  std::optional<GgufFile> file;
  std::optional<Token> start;
  std::vector<Token> tokens;
  if (job.world.is_root()) {
    const Tokenizer tokenizer(file.emplace(model_path));
    tokens = document_tokens(tokenizer, text);
    start = tokenizer.start();
    const Index trained = read_architecture(*file).outline.trained_context;
    const Index context = spread.context.value_or(std::min(usual_chunk, trained));
    result.chunk_tokens = std::min<Index>(context, std::ssize(tokens));
    if (result.chunk_tokens < 3) {
      throw InputError("--perplexity needs a text and a context of three tokens or more");
    }
    if (result.chunk_tokens < context) {
      job.warn(fmt::format("the text has fewer than {} tokens, so it is scored as one chunk of {}",
                           context, result.chunk_tokens));
    }
  }
  spread.most_context = spread.least_context = result.chunk_tokens;
  with_model(job, file ? &*file : nullptr, spread,
             [&](Model& model) { score_chunks(job, model, tokens, start, result); });
  return result;
}

}  // namespace starling::language
