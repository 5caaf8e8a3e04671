#include "assistant.hpp"

#include <fmt/core.h>

#include "characters.hpp"
#include "generate.hpp"

namespace starling::language {

std::string StopFinder::add(std::string_view piece) {
  if (has_found_) return "";
  held_ += piece;
  std::size_t safe = held_.npos;
  for (const std::string& stop : stops_) safe = std::min(safe, held_.find(stop));
  has_found_ = safe != held_.npos;
  if (has_found_) return finish().substr(0, safe);
  const auto may_start_at = [&](std::size_t at) {
    return std::ranges::any_of(stops_, [&](const std::string& stop) {
      return stop.starts_with(std::string_view(held_).substr(at));
    });
  };
  for (safe = 0; safe < held_.size() && !may_start_at(safe);) ++safe;
  return std::exchange(held_, held_.substr(safe)).substr(0, safe);
}

Reply Assistant::reply(std::vector<Token> prompt, const ReplySettings& settings,
                       const std::function<void(const std::string&)>& take,
                       const GoesOn& goes_on) const {
  Reply reply;
  reply.cached_tokens = std::min<Index>(model.known_tokens(prompt), std::ssize(prompt) - 1);
  const Index room = model.context() - std::ssize(prompt);
  const Index most = std::min(settings.tokens.value_or(room), room);
  Sampler sampler(settings.sampling, settings.seed);
  CharacterJoiner characters;
  StopFinder stops(settings.stops);
  const auto say = [&](const std::string& piece) {
    reply.text += piece;
    if (!piece.empty()) take(piece);
  };
  say(std::string(chat_template.reply_start()));
  for (std::vector<Token> text = std::move(prompt); reply.tokens < most;) {
    const Model::Logits logits = reply.tokens == 0 ? read_prompt(job, model, text, goes_on)
                                 : goes_on()       ? model.predict(text)
                                                   : Model::Logits();
    if (logits.empty()) {
      reply.end = Reply::End::interrupted;
      break;
    }
    text.push_back(sampler.draw(logits, std::ssize(text)));
    std::string bytes = tokenizer.decode(text.back());
    // That space belongs to the template, or is one that SentencePiece puts before any text.
    if (reply.tokens++ == 0 && bytes.starts_with(' ')) bytes.erase(0, 1);
    const bool has_ended = tokenizer.is_end(text.back());
    if (!has_ended) say(stops.add(characters.add(bytes)));
    if (has_ended || stops.has_found()) {
      reply.end = Reply::End::stop;
      break;
    }
  }
  say(stops.add(characters.finish()));
  say(stops.finish());
  return reply;
}

void Assistant::read_ahead(std::vector<Message> conversation, const GoesOn& goes_on) const {
  conversation.push_back({Message::Role::user, "a"});
  std::vector<Token> start = chat_template.prompt(conversation);
  conversation.back().text = "1";
  start.erase(std::ranges::mismatch(start, chat_template.prompt(conversation)).in1, start.end());
  const bool is_new = model.known_tokens(start) < std::ssize(start);
  if (is_new && std::ssize(start) < model.context() && goes_on()) model.predict(start, goes_on);
}

void AssistantOptions::declare(Options& options) {
  options.add_argument("MODEL", model, "A GGUF file of a chat model, which only the head needs");
  options.add("template", chat_template, "NAME",
              "How a conversation is written down, such as chatml (default: the file's)");
  options.add("tokens", reply.tokens, "N", "The most tokens in a reply (default: all that fit)")
      .within(1, 1e9);
  reply.sampling.declare(options);
  spread.declare(options);
}

void with_assistant(Job& job, const AssistantOptions& options,
                    const std::function<void(const Assistant&)>& use) {
  if (!job.world.is_root()) return with_model(job, nullptr, options.spread, {});
  const GgufFile file(options.model);
  const Tokenizer tokenizer(file);
  const ChatTemplate chat_template(file, tokenizer, options.chat_template);
  if (!chat_template.suits_vocabulary()) {
    job.warn(
        fmt::format("the model lacks the control tokens of the template {}, so its replies may "
                    "make no sense; try another --template",
                    chat_template.name()));
  }
  with_model(job, &file, options.spread, [&](Model& model) {
    use({job, model, tokenizer, chat_template});
  });
}

}  // namespace starling::language
