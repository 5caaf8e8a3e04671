#include "manual.hpp"

namespace starling {
namespace {

class Manual final : public App {
 public:
  explicit Manual(const Commands& commands) : commands_(commands) {}

  Description describe() const override {
    return {.name = "manual",
            .summary = "Print the man page, or the completion script for bash",
            .example = "starling manual man | man -l -",
            .computes = false};
  }

  void declare(Options& options) override {
    options.add_optional_argument("FORM", form_, "Which of the two").one_of({"man", "bash"});
  }

  void run(Job& job) override {
    std::string text = (form_ == "man" ? man_page : bash_completion)(describe_program(), commands_);
    text.pop_back();
    job.report.add("text", text);
    job.report.say(text);
  }

 private:
  const Commands& commands_;
  std::string form_ = "man";
};

}  // namespace

void add_manual_command(Commands& commands) {
  commands.push_back(std::make_unique<Manual>(commands));
}

}  // namespace starling
