// A file's chat template is a program in Jinja. It is not run, but recognised by what it holds.
#include "chat_template.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include <starling/text.hpp>

namespace starling::language {

/// How one role's messages are written.
struct TurnLayout {
  std::string_view before;
  std::string_view after;
  std::string_view (*tidy)(std::string_view) = [](std::string_view text) { return text; };
};

namespace {

/// Without the white space at its ends, as Python defines that.
std::string_view without_outer_space(std::string_view text) {
  static constexpr std::string_view spaces[] = {
      " ",      "\t",     "\n",     "\v",     "\f",     "\r",     "\x1c",   "\x1d",
      "\x1e",   "\x1f",   "\u0085", "\u00a0", "\u1680", "\u2000", "\u2001", "\u2002",
      "\u2003", "\u2004", "\u2005", "\u2006", "\u2007", "\u2008", "\u2009", "\u200a",
      "\u2028", "\u2029", "\u202f", "\u205f", "\u3000"};
  for (std::size_t before = 0; before != text.size();) {
    before = text.size();
    for (const std::string_view space : spaces) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return text;
}

/// A reasoning model is shown its earlier answers, but not the thoughts that led to them.
std::string_view without_thoughts(std::string_view text) {
  constexpr std::string_view close = "</think>";
  const std::size_t at = text.rfind(close);
  return at == text.npos ? text : text.substr(at + close.size());
}

std::string_view without_thoughts_and_gap(std::string_view text) {
  std::string_view answer = without_thoughts(text);
  if (answer.size() == text.size()) return text;
  while (answer.starts_with('\n')) answer.remove_prefix(1);
  return answer;
}

/// Gathers text up to each control token, since a token may span a template's text and a message.
class PromptWriter {
 public:
  explicit PromptWriter(const Tokenizer& tokenizer) : tokenizer_(tokenizer) {}

  /// For the template's own text, in which alone control tokens count.
  void frame(std::string_view text) {
    while (const auto found = tokenizer_.find_control(text)) {
      text_ += text.substr(0, found->begin);
      flush();
      tokens_.push_back(found->token);
      text.remove_prefix(found->end);
    }
    text_ += text;
  }

  void turn(const TurnLayout& layout, std::string_view message, std::string_view preamble = "") {
    frame(layout.before);
    text_.append(preamble).append(layout.tidy(message));
    frame(layout.after);
  }

  std::vector<Token> finish() {
    flush();
    const auto start = tokenizer_.start();
    if (start && (tokens_.empty() || tokens_[0] != start)) tokens_.insert(tokens_.begin(), *start);
    return std::move(tokens_);
  }

 private:
  void flush() {
    std::ranges::copy(tokenizer_.encode(text_), std::back_inserter(tokens_));
    text_.clear();
  }

  const Tokenizer& tokenizer_;
  std::string text_;
  std::vector<Token> tokens_;
};

/// Templates write a line break either as it is or as \n.
std::string with_line_breaks(std::string_view jinja) {
  std::string plain;
  for (std::size_t at = 0; at < jinja.size(); ++at) {
    const std::string_view two = jinja.substr(at, 2);
    plain += two == "\\n" ? "\n" : two == "\\\\" ? two : two.substr(0, 1);
    if (two == "\\n" || two == "\\\\") ++at;
  }
  return plain;
}

/// What stands in a whole system turn that the template holds as one string: the system prompt for
/// a conversation that has none, such as "You are Qwen".
std::optional<std::string> own_system_prompt(std::string_view jinja, const TurnLayout& system) {
  if (system.before.empty()) return std::nullopt;
  for (std::size_t at = 1; (at = jinja.find(system.before, at)) != jinja.npos;) {
    const char quote = jinja[at - 1];
    at += system.before.size();
    if (quote != '\'' && quote != '"') continue;
    for (std::string prompt; at < jinja.size() && jinja[at] != quote; prompt += jinja[at++]) {
      if (jinja.substr(at).starts_with(system.after)) return prompt;
      if (jinja[at] == '\\' && at + 1 < jinja.size()) ++at;
    }
  }
  return std::nullopt;
}

}  // namespace

struct ChatTemplate::Layout {
  /// A model without system turns gets all the system messages as one, in one of the last three.
  enum class SystemGoes : std::uint8_t { in_turn, at_start, in_first_question, in_last_question };

  std::string_view name;
  std::array<std::string_view, 2> clues;  ///< The file's template holds both,
  std::string_view clue_token;            ///< and its vocabulary has this control token.
  std::string_view opening;
  TurnLayout system, user, assistant;
  std::string_view reply = assistant.before;
  SystemGoes system_goes = SystemGoes::in_turn;
  std::string_view preamble;  ///< Starts the first system turn, which is then always there.
};

// The first that fits is taken. SentencePiece puts a space of its own after each control token, so
// the spaces that Mistral's templates write there are left out.
std::span<const ChatTemplate::Layout> ChatTemplate::layouts() {
  using enum Layout::SystemGoes;
  constexpr auto trim = without_outer_space;
  static constexpr TurnLayout chatml_system{"<|im_start|>system\n", "<|im_end|>\n"};
  static constexpr TurnLayout chatml_user{"<|im_start|>user\n", "<|im_end|>\n"};
  static constexpr TurnLayout llama3[] = {
      {"<|start_header_id|>system<|end_header_id|>\n\n", "<|eot_id|>", trim},
      {"<|start_header_id|>user<|end_header_id|>\n\n", "<|eot_id|>", trim},
      {"<|start_header_id|>assistant<|end_header_id|>\n\n", "<|eot_id|>", trim}};
  static const Layout all[] = {
      {.name = "qwen3",
       .clues = {"<|im_start|>assistant\n", "</think>"},
       .system = chatml_system,
       .user = chatml_user,
       .assistant = {"<|im_start|>assistant\n", "<|im_end|>\n", without_thoughts_and_gap}},
      {.name = "chatml",
       .clues = {"<|im_start|>assistant\n", "<|im_end|>"},
       .system = chatml_system,
       .user = chatml_user,
       .assistant = {"<|im_start|>assistant\n", "<|im_end|>\n"}},
      // Llama 3.2 would take the date from the clock. This one, which its template gives where
      // there is no clock, keeps a reply the same from day to day.
      {.name = "llama3.1",
       .clues = {"<|start_header_id|>", "Cutting Knowledge Date: December 2023"},
       .opening = "<|begin_of_text|>",
       .system = llama3[0],
       .user = llama3[1],
       .assistant = llama3[2],
       .preamble = "Cutting Knowledge Date: December 2023\nToday Date: 26 Jul 2024\n\n"},
      {.name = "llama3",
       .clues = {"<|start_header_id|>", "<|eot_id|>"},
       .opening = "<|begin_of_text|>",
       .system = llama3[0],
       .user = llama3[1],
       .assistant = llama3[2]},
      {.name = "llama2",
       .clues = {"[INST]", "<<SYS>>"},
       .system = {"<<SYS>>\n", "\n<</SYS>>\n\n"},
       .user = {"<s>[INST] ", " [/INST]", trim},
       .assistant = {" ", " </s>", trim},
       .reply = "",
       .system_goes = in_first_question},
      {.name = "mistral-v7",
       .clues = {"[INST]", "[SYSTEM_PROMPT]"},
       .opening = "<s>",
       .system = {"[SYSTEM_PROMPT]", "[/SYSTEM_PROMPT]"},
       .user = {"[INST]", "[/INST]"},
       .assistant = {"", "</s>"}},
      {.name = "mistral-nemo",
       .clues = {R"("[INST]" + message)", "[/INST]"},
       .opening = "<s>",
       .system = {"", "\n\n"},
       .user = {"[INST]", "[/INST]"},
       .assistant = {"", "</s>"},
       .system_goes = in_last_question},
      {.name = "mistral-v3",
       .clues = {"[INST]", "[/INST]"},
       .clue_token = "[INST]",
       .opening = "<s>",
       .system = {"", "\n\n"},
       .user = {"[INST]", "[/INST]"},
       .assistant = {"", "</s>", trim},
       .system_goes = in_last_question},
      {.name = "mistral-v1",
       .clues = {"[INST]", "[/INST]"},
       .opening = "<s>",
       .system = {"", "\n\n"},
       .user = {"[INST] ", " [/INST]"},
       .assistant = {" ", "</s>"},
       .reply = "",
       .system_goes = in_first_question},
      {.name = "zephyr",
       .clues = {"'<|user|>\n' + message['content'] + eos_token", "<|assistant|>"},
       .system = {"<|system|>\n", "</s>\n"},
       .user = {"<|user|>\n", "</s>\n"},
       .assistant = {"<|assistant|>\n", "</s>\n"}},
      {.name = "deepseek-r1",
       .clues = {"<｜User｜>", "<｜Assistant｜>"},
       .opening = "<｜begin▁of▁sentence｜>",
       .system = {"", ""},
       .user = {"<｜User｜>", ""},
       .assistant = {"<｜Assistant｜>", "<｜end▁of▁sentence｜>", without_thoughts},
       .system_goes = at_start},
  };
  return all;
}

ChatTemplate::ChatTemplate(const GgufFile& file, const Tokenizer& tokenizer, std::string_view name)
    : tokenizer_(&tokenizer) {
  const std::string jinja =
      name.empty() ? with_line_breaks(file.text("tokenizer.chat_template").value_or("")) : "";
  const auto holds = [&](std::string_view clue) { return jinja.find(clue) != jinja.npos; };
  const auto found = std::ranges::find_if(layouts(), [&](const Layout& layout) {
    if (!name.empty()) return layout.name == name;
    return std::ranges::all_of(layout.clues, holds) &&
           (layout.clue_token.empty() || tokenizer.find_control(layout.clue_token));
  });
  if (found == layouts().end()) {
    const std::string choice = joined(names(), ", ");
    if (!name.empty()) {
      throw InputError(
          fmt::format("there is no chat template {}; choose from {}", shown_name(name), choice));
    }
    throw InputError(fmt::format(
        "{} has {}; download an Instruct or Chat model, or give --template with one of {}",
        file.file().path(),
        jinja.empty() ? "no chat template" : "a chat template that Starling does not know",
        choice));
  }
  layout_ = &*found;
  if (layout_->system_goes == Layout::SystemGoes::in_turn) {
    default_system_ = layout_->preamble.empty() ? own_system_prompt(jinja, layout_->system) : "";
  }
  // Some reasoning models must be made to start each reply with a thought.
  reply_opening_ = std::string(layout_->reply) + "<think>\n";
  if (layout_->reply.empty() || !holds(reply_opening_)) reply_opening_ = layout_->reply;
}

std::vector<std::string> ChatTemplate::names() {
  std::vector<std::string> names;
  for (const Layout& layout : layouts()) names.emplace_back(layout.name);
  std::ranges::sort(names);
  return names;
}

std::string_view ChatTemplate::name() const {
  return layout_->name;
}

bool ChatTemplate::suits_vocabulary() const {
  const bool is_plain_text = name() == "mistral-v1" || name() == "zephyr";
  return tokenizer_->find_control(is_plain_text ? "</s>" : layout_->user.before).has_value();
}

std::string_view ChatTemplate::reply_start() const {
  return std::string_view(reply_opening_).substr(layout_->reply.size());
}

std::vector<Token> ChatTemplate::prompt(std::span<const Message> conversation) const {
  using enum Message::Role;
  using enum Layout::SystemGoes;
  const Layout& layout = *layout_;

  std::vector<std::string_view> instructions;
  const Message* host = nullptr;  // The question that the instructions go into.
  for (const Message& message : conversation) {
    if (message.role == system && layout.system_goes != in_turn) {
      instructions.push_back(message.text);
    }
    if (message.role == user && (layout.system_goes == in_last_question ||
                                 (layout.system_goes == in_first_question && !host))) {
      host = &message;
    }
  }
  const std::string gathered = instructions.empty()
                                   ? ""
                                   : fmt::format("{}{}{}", layout.system.before,
                                                 joined(instructions, "\n\n"), layout.system.after);

  PromptWriter writer(*tokenizer_);
  writer.frame(layout.opening);
  if (!host) writer.turn({}, gathered);
  if (default_system_ && (conversation.empty() || conversation[0].role != system)) {
    writer.turn(layout.system, *default_system_, layout.preamble);
  }
  for (const Message& message : conversation) {
    if (message.role == user) {
      writer.turn(layout.user, &message == host ? gathered + message.text : message.text);
    } else if (message.role == assistant) {
      writer.turn(layout.assistant, message.text);
    } else if (layout.system_goes == in_turn) {
      const bool is_first = &message == conversation.data();
      writer.turn(layout.system, message.text, is_first ? layout.preamble : "");
    }
  }
  writer.frame(reply_opening_);
  return writer.finish();
}

}  // namespace starling::language
