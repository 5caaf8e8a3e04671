#include "nbody/units.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <map>

#include <starling/error.hpp>
#include <starling/text.hpp>

namespace starling::nbody {
namespace {

// G is CODATA's of 2018. The masses follow from the IAU's products GM, which are known far better,
// so orbits in these units do not inherit the error of G.
constexpr double newton = 6.6743e-11;
constexpr double sun = 1.32712440041e20 / newton;
constexpr double astronomical_unit = 149'597'870'700;
constexpr double parsec = 3.0856775814913673e16;
constexpr double day = 86'400;
constexpr double year = 365.25 * day;

/// Each entry has its spellings in lower case, with | between them.
using Spellings = std::vector<std::pair<std::string_view, double>>;

const Spellings masses{{"kg", 1},
                       {"g", 1e-3},
                       {"msun|msol|m☉|m⊙|solar|solarmass|solarmasses|suns", sun},
                       {"mjup|mj|mjupiter|jupitermass|jupitermasses", 1.2668653e17 / newton},
                       {"mearth|me|m⊕|earthmass|earthmasses", 3.986004e14 / newton}};
const Spellings lengths{{"m", 1},
                        {"cm", 1e-2},
                        {"km", 1e3},
                        {"au", astronomical_unit},
                        {"pc", parsec},
                        {"kpc", 1e3 * parsec},
                        {"ly", 299'792'458 * year},
                        {"mpc", 1e6 * parsec}};
const Spellings times{{"s|sec", 1},        {"h|hr|hour", 3600},
                      {"d|day|days", day}, {"yr|y|a|year|years", year},
                      {"myr", 1e6 * year}, {"gyr", 1e9 * year}};

const std::map<std::string, Units>& systems() {
  static const std::map<std::string, Units> all{{"si", {1, 1, 1}},
                                                {"km-s", {1, 1e3, 1}},
                                                {"au-day", {sun, astronomical_unit, day}},
                                                {"au-year", {sun, astronomical_unit, year}},
                                                {"galactic", {sun, 1e3 * parsec, 1e6 * year, 1e3}},
                                                {"gadget", {1e10 * sun, 1e3 * parsec, parsec}}};
  return all;
}

/// 0 if it is unknown.
double size_of_unit(std::string_view name, const Spellings& known) {
  for (const auto& [spellings, size] : known) {
    if (std::ranges::count(split(spellings, "|"), name) > 0) return size;
  }
  return 0;
}

/// The unit of a column, with any power of ten before it. Only a velocity has a time.
struct Quantity {
  double size = 0;
  double time = 1;
};

Quantity quantity_of(std::string text, std::size_t column) {
  text = lower_case(text);
  double factor = 1;
  for (const std::string_view power : {"1e", "10^"}) {
    if (!text.starts_with(power)) continue;
    char* end = nullptr;
    factor =
        std::pow(10.0, static_cast<double>(std::strtol(text.c_str() + power.size(), &end, 10)));
    text = std::string(end);
  }
  if (column >= 4 && text.ends_with("-1")) {  // as in km s^-1
    text.erase(text.find_last_not_of("^-1") + 1);
    if (const std::size_t gap = text.find_last_of(" .*"); gap != text.npos) text[gap] = '/';
  }
  std::erase_if(text, [](char c) { return c == ' ' || c == '_' || c == '*'; });
  if (column < 4) return {factor * size_of_unit(text, column == 0 ? masses : lengths)};
  const std::size_t slash = std::min(text.find('/'), text.size());
  const double time = size_of_unit(text.substr(std::min(slash + 1, text.size())), times);
  return {time == 0 ? 0 : factor * size_of_unit(text.substr(0, slash), lengths) / time, time};
}

}  // namespace

double Units::gravity() const {
  return newton * mass * time * time / (length * length * length);
}

std::vector<std::string> unit_system_names() {
  std::vector<std::string> names;
  for (const auto& [name, units] : systems()) names.push_back(name);
  return names;
}

Units unit_system(const std::string& name) {
  return systems().at(name);
}

Scale Scale::of(const UnitChoice& choice) {
  return choice.system ? of(*choice.system, {}) : Scale{.gravity = choice.gravity.value_or(1)};
}

Scale Scale::of(const Units& run, const std::array<double, 7>& sizes) {
  Scale scale{.gravity = run.gravity(), .units = run};
  for (std::size_t column = 0; column < sizes.size(); ++column) {
    const double own = column == 0 ? run.mass : column < 4 ? run.length : run.length / run.time;
    const double usual = column < 4 ? own : run.speed;
    const double factor = (sizes[column] > 0 ? sizes[column] : usual) / own;
    scale.factors[column] = std::abs(factor - 1) < 1e-14 ? 1 : factor;
  }
  return scale;
}

Scale Scale::of(const UnitChoice& choice, const std::array<std::string, 7>& units,
                const std::string& path) {
  const auto refusal = [&](const std::string& cause) {
    return InputError(
        fmt::format("{} {}; give --units {}, or --gravity G for the numbers as they stand", path,
                    cause, joined(unit_system_names(), "|")));
  };
  const auto are_alike = [&](std::size_t first) {
    const auto fits = [&](std::size_t a, std::size_t b) {
      return units[a].empty() || units[b].empty() || units[a] == units[b];
    };
    return fits(first, first + 1) && fits(first, first + 2) && fits(first + 1, first + 2);
  };
  if (choice.gravity && !(are_alike(1) && are_alike(4))) {
    throw InputError(path + " has axes in different units; give --units in place of --gravity");
  }
  if (choice.gravity || std::ranges::all_of(units, &std::string::empty)) return of(choice);

  std::array<double, 7> sizes{};
  for (std::size_t column = 0; column < units.size(); ++column) {
    if (units[column].empty()) continue;
    sizes[column] = quantity_of(units[column], column).size;
    if (sizes[column] > 0) continue;
    throw InputError(
        fmt::format("{} has the unit \"{:.40}\", which is not a known {}; convert the column, or "
                    "give --gravity G for the numbers as they stand",
                    path, units[column],
                    column == 0  ? "mass"
                    : column < 4 ? "length"
                                 : "length over a time"));
  }
  if (choice.system) return of(*choice.system, sizes);
  if (std::ranges::count(sizes, 0) > 0) throw refusal("has units for only some of its columns");
  const Units own{sizes[0], sizes[1], quantity_of(units[4], 4).time};
  if (std::abs(own.speed / sizes[4] - 1) > 1e-12) {
    throw refusal(
        fmt::format("has lengths in {} and velocities in {}, which leaves the unit of time open",
                    units[1], units[4]));
  }
  return of(own, sizes);
}

}  // namespace starling::nbody
