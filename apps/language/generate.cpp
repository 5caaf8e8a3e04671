#include "generate.hpp"

#include <fmt/core.h>

#include <starling/bytes.hpp>
#include <starling/timeline.hpp>

#include "characters.hpp"

namespace starling::language {
namespace {

double per_second_since(double started, Index count) {
  return count > 0 ? static_cast<double>(count) / (seconds_now() - started) : 0;
}

void continue_prompt(Job& job, const GenerateRequest& request, const Tokenizer& tokenizer,
                     Model& model, Generation& result) {
  std::vector<Token> text = result.prompt_ids;
  const Index count = request.tokens.value_or(
      std::min(GenerateRequest::usual_tokens, model.context() - std::ssize(text)));
  Index step = 0;
  const auto state = [&](Archive& archive) {
    archive.keep("step", step);
    archive.keep("tokens", text);
    archive.keep("checksum", result.checksum);
  };
  StepLoop steps(job, job.world.first(1), step,
                 {.stage = "generating", .count = count, .state = state});

  CharacterJoiner characters;
  const auto write = [&](const std::string& piece) {
    result.text += piece;
    if (request.take_text && !piece.empty()) request.take_text(piece);
  };
  const auto add = [&](Token token) {
    result.token_ids.push_back(token);
    write(characters.add(tokenizer.decode(token)));
  };

  double started = seconds_now();
  Model::Logits logits = read_prompt(job, model, text);
  result.prompt_tokens_per_second = per_second_since(started, std::ssize(text));
  for (const Token token : std::span(text).subspan(result.prompt_ids.size())) add(token);

  started = seconds_now();
  Index passes = 0;
  Sampler sampler(request.sampling, job.seed);
  for (const Index place : steps) {
    if (place > steps.resumed_from().value_or(0)) {
      logits = model.predict(text);
      ++passes;
    }
    result.checksum = checksum(std::as_bytes(logits), result.checksum);
    const Token token = sampler.draw(logits, place);
    result.has_ended = tokenizer.is_end(token) && !request.ignores_end;
    if (result.has_ended) break;
    text.push_back(token);
    add(token);
  }
  result.tokens_per_second = per_second_since(started, passes);
  write(characters.finish());
}

}  // namespace

std::vector<Token> document_tokens(const Tokenizer& tokenizer, std::string_view text) {
  std::vector<Token> tokens = tokenizer.encode(text);
  if (const auto start = tokenizer.start()) tokens.insert(tokens.begin(), *start);
  return tokens;
}

Model::Logits read_prompt(Job& job, Model& model, std::span<const Token> text,
                          const std::function<bool()>& goes_on) {
  Index done = model.known_tokens(text);
  job.progress.start("reading the prompt", std::ssize(text), done);
  return model.predict(text, [&] {
    const Index before = std::exchange(done, model.known_tokens(text));
    job.progress.advance(done - before);
    return !goes_on || goes_on();
  });
}

Generation generate(Job& job, const GenerateRequest& request) {
  Generation result;
  std::optional<GgufFile> file;
  std::optional<Tokenizer> tokenizer;
  if (job.world.is_root()) {
    result.prompt_ids =
        document_tokens(tokenizer.emplace(file.emplace(request.model)), request.prompt);
    if (result.prompt_ids.empty()) {
      throw InputError(
          fmt::format("{} cannot begin from nothing; give it a --prompt", request.model));
    }
  }
  const Index length = std::ssize(result.prompt_ids);
  ModelOptions spread = request.spread;
  spread.least_context = length + request.tokens.value_or(1);
  spread.most_context = length + request.tokens.value_or(GenerateRequest::usual_tokens);
  with_model(job, file ? &*file : nullptr, spread,
             [&](Model& model) { continue_prompt(job, request, *tokenizer, model, result); });
  return result;
}

}  // namespace starling::language
