#include "manual.hpp"

#include <fmt/format.h>

#include <cmath>
#include <map>

#include <starling/text.hpp>

#include "npu/chip.hpp"
#include "runtime/common_options.hpp"
#include "runtime/help.hpp"

namespace starling {
namespace {

/// A line that troff prints as it stands.
std::string roff(std::string_view text) {
  const std::string line = replaced(replaced(text, "`", ""), "\\", "\\e");
  return "\\&" + replaced(replaced(line, "-", "\\-"), "'", "\\(aq") + '\n';
}

std::string man_entry(const Option& option) {
  return fmt::format(".TP\n.B\n{}{}", roff(term_of(option)), roff(explanation_of(option)));
}

std::string man_section(const std::string& program, App& command) {
  const App::Description description = command.describe();
  std::string text = fmt::format(".SS {}\n{}", description.name, roff(description.summary + "."));
  const CommandOptions all(command);
  text += ".PP\n.B\n" + roff(usage_of(program + " " + description.name, all.options));
  for (std::size_t i = 0; i + all.common_count < all.options.all().size(); ++i) {
    text += man_entry(all.options.all()[i]);
  }
  return text + ".PP\nExample:\n.IP\n.EX\n" + roff(description.example) + ".EE\n";
}

/// A table's cell. A bar would end it, even between backticks.
std::string markdown_cell(std::string_view text) {
  return replaced(text, "|", "\\|");
}

std::string range_of(const Option& option) {
  if (!std::isfinite(option.lowest)) return "";
  if (!std::isfinite(option.highest)) return fmt::format("{:.15g} or more", option.lowest);
  return fmt::format("{:.15g} to {:.15g}", option.lowest, option.highest);
}

/// The table of all but the last `left_out` options.
std::string markdown_table(const Options& options, std::size_t left_out) {
  std::string text = "| option | meaning | range |\n|---|---|---|\n";
  for (std::size_t i = 0; i + left_out < options.all().size(); ++i) {
    const Option& option = options.all()[i];
    text += fmt::format("| `{}` | {} | {} |\n", markdown_cell(term_of(option)),
                        markdown_cell(explanation_of(option)), range_of(option));
  }
  return text;
}

std::string markdown_section(const std::string& program, App& command) {
  const App::Description description = command.describe();
  const CommandOptions all(command);
  return fmt::format("\n## {}\n\n{}.\n\nUsage: `{}`\n\n{}\nExample: `{}`\n", description.name,
                     description.summary, usage_of(program + " " + description.name, all.options),
                     markdown_table(all.options, all.common_count), description.example);
}

std::vector<std::string> words_for(const Option& option) {
  if (option.name == "backend") return plain_backend_names();
  if (option.name == "device") return npu::built_in_chips();
  return option.choices;
}

/// The cases of a `case $previous in`, and the options of one command.
std::string completion_case(App& command) {
  std::string values;
  std::vector<std::string> labels;
  std::vector<std::string> words;
  std::vector<std::string> free_values;
  const CommandOptions all(command);
  for (const Option& option : all.options.all()) {
    if (option.is_argument()) {
      words.insert(words.end(), option.choices.begin(), option.choices.end());
      continue;
    }
    labels.push_back(option.label());
    const auto choices = words_for(option);
    if (!choices.empty()) {
      values += fmt::format("        {}) words='{}' ;;\n", option.label(), joined(choices, " "));
    } else if (option.kind != Option::Kind::flag) {
      free_values.push_back(option.label());
    }
  }
  if (!free_values.empty()) values += fmt::format("        {}) ;;\n", joined(free_values, "|"));
  // An argument's choices are offered until one of them has been typed.
  const std::string choose =
      words.empty() ? ""
                    : fmt::format(" elif [[ ! $typed =~ \\ ({})\\  ]]; then words='{}';",
                                  joined(words, "|"), joined(words, " "));
  return fmt::format(
      "    '{} '*)\n      case $previous in\n{}"
      "        *) if [[ $current == -* ]]; then words='{}';{} fi ;;\n"
      "      esac ;;\n",
      command.describe().name, values, joined(labels, " "), choose);
}

}  // namespace

std::string man_page(const App::Description& program, const Commands& commands) {
  std::string text = fmt::format(
      ".TH STARLING 1 \"\" \"{0} {1}\"\n.SH NAME\n{0} \\- {2}\n.SH SYNOPSIS\n"
      "[\\fBmpirun \\-n\\fR \\fIRANKS\\fR] \\fB{0}\\fR \\fICOMMAND\\fR ...\n.SH DESCRIPTION\n"
      "A command takes the same arguments alone and under \\fBmpirun\\fR.\n"
      "Only rank 0 prints, and only rank 0 needs to see the files.\n.SH COMMANDS\n",
      program.name, STARLING_VERSION, program.summary);
  for (const auto& command : commands) text += man_section(program.name, *command);
  text += ".SH COMMON OPTIONS\nCommands that only manage or describe take just the last four.\n";
  Options options;
  CommonOptions common;
  common.declare(options, program);
  for (const Option& option : options.all()) text += man_entry(option);
  return text +
         ".SH EXIT STATUS\n0 on success, 2 for bad usage or bad input, and 1 for any other "
         "failure.\n"
         ".SH SEE ALSO\n\\fBmpirun\\fR(1), and the manual in /usr/share/doc/starling.\n";
}

std::string option_tables(const App::Description& program, const Commands& commands) {
  Options options;
  CommonOptions common;
  common.declare(options, program);
  std::string text = fmt::format(
      "<!-- Written by `./run manual`. To change a row, change the option in the source. -->\n"
      "# Options\n\nThese are the options of every command, as `{} COMMAND --help` prints them.\n\n"
      "## Common options\n\nCommands that only manage or describe take just the last four.\n\n{}",
      program.name, markdown_table(options, 0));
  for (const auto& command : commands) text += markdown_section(program.name, *command);
  return text;
}

std::string bash_completion(const App::Description& program, const Commands& commands) {
  std::string cases;
  std::map<std::string, std::string> groups;
  for (const auto& command : commands) {
    cases += completion_case(*command);
    const std::string name = command->describe().name;
    const std::size_t space = name.find(' ');
    groups[name.substr(0, space)] += space == name.npos ? "" : name.substr(space);
  }
  std::string names;
  for (const auto& [name, members] : groups) {
    names += name + " ";
    if (!members.empty())
      cases += fmt::format("    '{} ') words='{}' ;;\n", name, members.substr(1));
  }
  return fmt::format(R"(# shellcheck shell=bash
_{0}() {{
  local current=${{COMP_WORDS[COMP_CWORD]}} previous=${{COMP_WORDS[COMP_CWORD - 1]}} words='' first=1 i
  # What follows -- is a command of its own.
  for ((i = 1; i < COMP_CWORD; ++i)); do
    [[ ${{COMP_WORDS[i]}} == -- ]] && first=$((i + 1))
  done
  local typed="${{COMP_WORDS[*]:first:COMP_CWORD-first}} "
  case $typed in
{1}    ' ') words='{2}--help --version' ;;
  esac
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}}
complete -o default -F _{0} {0}
)",
                     program.name, cases, names);
}

}  // namespace starling
