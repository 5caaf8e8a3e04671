#include "filter/settings.hpp"

#include <fmt/core.h>

#include <starling/bytes.hpp>
#include <starling/table_options.hpp>
#include <starling/text.hpp>

#include "filter/kernel.hpp"

namespace starling {
namespace {

/// In the order of ThresholdType.
const std::vector<std::string> type_names{"binary", "binary-inv", "trunc", "tozero", "tozero-inv"};

FilterSettings::Levels parse_levels(std::string_view text) {
  FilterSettings::Levels levels;
  for (const std::string_view level : split(text, ",")) levels.push_back(parse_real(level));
  if (levels.size() == 2 || levels.size() > 4) {
    throw InputError(
        fmt::format("give R,G,B, or R,G,B,A, or one value for all; not {} values", levels.size()));
  }
  return levels;
}

HueRange parse_hues(const std::string& text) {
  if (std::ranges::count(text, ':') != 1) {
    throw InputError(fmt::format("'{}' is not LOW:HIGH, such as 150:190", text));
  }
  const std::vector<Index> ends = parse_integers(text, ':');
  if (ends.size() != 2 || std::ranges::min(ends) < 0 || std::ranges::max(ends) > 255) {
    throw InputError(
        fmt::format("'{}' is not two hues from 0 to 255; multiply degrees by 0.71", text));
  }
  return {static_cast<std::uint8_t>(ends[0]), static_cast<std::uint8_t>(ends[1])};
}

double parse_divisor(const std::string& text) {
  const double divisor = parse_fraction(text);
  if (std::abs(divisor) < 1e-20 || std::abs(divisor) > 1e20) {
    throw InputError(fmt::format("cannot divide by {}", text));
  }
  return divisor;
}

}  // namespace

void FilterSettings::declare(Options& options) {
  const auto divide = [this](const std::string& text) {
    divide_by_sum = text == "sum";
    divisor = divide_by_sum ? 1 : parse_divisor(text);
  };
  const auto add_levels = [](std::vector<Levels>& to) {
    return [&to](const std::string& text) { to.push_back(parse_levels(text)); };
  };
  const auto add_type = [this](const std::string& text) {
    types.push_back(
        static_cast<ThresholdType>(std::ranges::find(type_names, text) - type_names.begin()));
  };
  const auto add_hues = [this](const std::string& text) { hues.push_back(parse_hues(text)); };

  options.add("kernel", kernel, "WEIGHTS",
              "convolve: rows such as \"1,2,1;2,4,2;1,2,1\", or a file");
  declare_table_formats(options, {&kernel_format, 1});
  options.add_parsed("divide", divide, "D", "convolve: divide by D, or by the weights' `sum`");
  options.add_repeated(
      "thresholds", add_levels(thresholds), "R,G,B",
      "color-threshold: once, or once for each horizontal stripe (default: half of white)");
  options.add_repeated("max", add_levels(maxima), "R,G,B",
                       "color-threshold: what the binary types write (default: white)");
  options
      .add_repeated("type", add_type, "TYPE",
                    "color-threshold: once, or once for each stripe; the first is the default")
      .one_of(type_names);
  options.add_repeated("hue", add_hues, "LOW:HIGH",
                       "color-detect: hues to keep, once or twice; 0 is red, 85 green, 170 blue "
                       "and 255 red again (default: 150:190 and 230:255)");
}

std::uint64_t FilterSettings::fingerprint(std::uint64_t seed) const {
  ByteWriter options;
  options.put_all(kind);
  options.put(divide_by_sum ? 0 : divisor.value_or(1));
  for (const auto* lists : {&thresholds, &maxima}) {
    options.put<Index>(std::ssize(*lists));
    for (const Levels& levels : *lists) options.put_all(levels);
  }
  options.put_all(types);
  options.put_all(hues);
  return checksum(options.take(), seed);
}

std::size_t FilterSettings::stripes() const {
  return std::max({thresholds.size(), maxima.size(), types.size(), std::size_t{1}});
}

void FilterSettings::check() const {
  const auto belongs = [&](const char* option, bool given, std::string_view owner) {
    if (given && kind != owner) {
      throw InputError(fmt::format("{} is an option of {}, not of {}", option, owner, kind));
    }
  };
  belongs("--kernel", kernel.has_value(), "convolve");
  belongs("--divide", divisor.has_value(), "convolve");
  belongs("each of --header, --delimiter and --decimal", kernel_format != TableFormat{},
          "convolve");
  belongs("--hue", !hues.empty(), "color-detect");
  for (const auto& [option, count] : {std::pair{"--thresholds", thresholds.size()},
                                      {"--max", maxima.size()},
                                      {"--type", types.size()}}) {
    belongs(option, count > 0, "color-threshold");
    if (count > 1 && count != stripes()) {
      throw InputError(
          fmt::format("{} is given {} times for {} stripes; give it once, or once for each", option,
                      count, stripes()));
    }
  }
  if (kind == "convolve" && !kernel) {
    throw InputError("convolve needs --kernel, such as --kernel \"1,2,1;2,4,2;1,2,1\" --divide 16");
  }
  if (hues.size() > 2) throw InputError("--hue may be given once or twice, not more");
}

}  // namespace starling
