#include "runtime/command_line.hpp"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "property.hpp"

namespace starling {
namespace {

using testing::HasSubstr;
using Words = std::vector<std::string>;

class CommandLine : public testing::Test {
 protected:
  CommandLine() {
    options.add_argument("IN", in, "");
    options.add_optional_argument("OUT", out, "");
    options.add("count", count, "N", "").within(-10, 5e9);
    options.add("ratio", ratio, "X", "");
    options.add("method", method, "NAME", "").one_of({"peaks", "adaptive"});
    options.add_repeated(
        "hue", [&](const std::string& text) { hues.push_back(text); }, "H", "");
    options.add_flag("verify", verify, "");
  }

  /// The message, or nothing if the words are accepted.
  std::string parse(const Words& words) {
    try {
      parse_command_line(words, options, "tool");
    } catch (const InputError& error) {
      return error.what();
    }
    return "";
  }

  Options options;
  std::string in;
  std::string out;
  int count = 3;
  std::optional<float> ratio;
  std::string method = "peaks";
  Words hues;
  bool verify = false;
};

TEST_F(CommandLine, KeepsTheDefaultsOfWhatIsLeftOut) {
  EXPECT_EQ(parse({"a"}), "");
  EXPECT_EQ(std::tie(in, out, count, ratio, verify), std::tuple("a", "", 3, std::nullopt, false));
}

TEST_F(CommandLine, TakesOptionsAnywhereAndInEitherForm) {
  EXPECT_EQ(parse({"--verify", "a", "--count=1e3", "--hue", "1", "b", "--hue", "2", "--method",
                   "Adaptive"}),
            "");
  EXPECT_EQ(std::tie(in, out, count, method, verify), std::tuple("a", "b", 1000, "adaptive", true));
  EXPECT_EQ(hues, (Words{"1", "2"}));
}

TEST_F(CommandLine, TakesValuesAndArgumentsThatStartWithADash) {
  EXPECT_EQ(parse({"--count", "-5", "--ratio", "-.5", "--hue", "-1,0;2", "--", "--odd"}), "");
  EXPECT_EQ(std::tie(count, ratio, hues, in), std::tuple(-5, -0.5, Words{"-1,0;2"}, "--odd"));
}

TEST_F(CommandLine, NamesTheOptionAndTheCauseOfEachMistake) {
  const std::vector<std::pair<Words, std::string>> mistakes{
      {{}, "IN is missing; see tool --help"},
      {{""}, "IN: the value is empty"},
      {{"a", "b", "c"}, "unexpected argument 'c'"},
      {{"a", "--cuont=1"}, "unknown option --cuont; did you mean --count?"},
      {{"a", "--meth", "peaks"}, "did you mean --method?"},
      {{"a", "-count", "1"}, "unknown option -count; did you mean --count?"},
      {{"a", "--colour"}, "unknown option --colour; see tool --help"},
      {{"a", "--count"}, "--count needs a value"},
      {{"a", "--count="}, "--count needs a value"},
      {{"a", "--count", "--verify"}, "--count needs a value"},
      {{"a", "--verify=no"}, "--verify takes no value"},
      {{"a", "--count", "1", "--count", "2"}, "--count is given twice"},
      {{"a", "--count", "-11"}, "--count: must be at least -10, not -11"},
      {{"a", "--count", "4294967297"}, "--count: must be at most 2147483647"},
      {{"a", "--count", "1.000"}, "--count: '1.000' is not a whole number"},
      {{"a", "--count", "99999999999999999999"}, "is too large"},
      {{"a", "--ratio", "0,5"}, "--ratio: '0,5' is not a number; write it like 1234.5"},
      {{"a", "--ratio", "nan"}, "--ratio: 'nan' is not a number"},
      {{"a", "--ratio", "1e39"}, "--ratio: must be at most 3.4028"},
      {{"a", "--ratio", "-1e39"}, "--ratio: must be at least -3.4028"},
      {{"a", "--ratio", "2x"}, "--ratio: '2x' is not a number"},
      {{"a", "--method", "best"}, "--method: 'best' is not one of peaks, adaptive"}};
  for (const auto& [words, message] : mistakes) EXPECT_THAT(parse(words), HasSubstr(message));
}

TEST(Numbers, ReadBackAsTheyArePrinted) {
  for_all(200, [](Random& random) {
    const auto whole = static_cast<Index>(random.bits()) >> random.below(64);
    const double real = std::ldexp(random.normal(), static_cast<int>(between(random, -900, 900)));
    EXPECT_EQ(parse_integers(fmt::format("{0}X {0:+}", whole), 'x'), std::vector(2, whole));
    EXPECT_EQ(parse_real(fmt::format("{}", real)), real);
  });
  EXPECT_THROW(parse_integers("1,,2", ','), InputError);
}

}  // namespace
}  // namespace starling
