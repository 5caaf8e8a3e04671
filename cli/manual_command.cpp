#include "manual.hpp"

namespace starling {
namespace {

class Manual final : public App {
 public:
  explicit Manual(const Commands& commands) : commands_(commands) {}

  Description describe() const override {
    return {
        .name = "manual",
        .summary = "Print the man page, the completion script for bash, or tables of the options",
        .example = "starling manual man | man -l -",
        .computes = false};
  }

  void declare(Options& options) override {
    options.add_optional_argument("FORM", form_, "Which of the three")
        .one_of({"man", "bash", "markdown"});
  }

  void run(Job& job) override {
    const auto write = form_ == "man"    ? man_page
                       : form_ == "bash" ? bash_completion
                                         : option_tables;
    std::string text = write(describe_program(), commands_);
    text.pop_back();
    job.report.add("text", text);
    job.report.say(text);
  }

 private:
  const Commands& commands_;
  std::string form_ = "man";
};

}  // namespace

std::unique_ptr<App> make_manual_command(const Commands& commands) {
  return std::make_unique<Manual>(commands);
}

}  // namespace starling
