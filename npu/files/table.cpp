#include "npu/table.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <fstream>

#define TOML_ENABLE_FORMATTERS 0
// Some malformed files trip an assertion just before the parser reports them.
#define TOML_ASSERT(condition) static_assert(true)
#include <toml++/toml.h>

#include <starling/input_file.hpp>
#include <starling/job_files.hpp>
#include <starling/text.hpp>

namespace starling::npu {
namespace {

constexpr std::size_t most_file_bytes = 4 << 20;
constexpr int most_nesting = 16;
constexpr std::ptrdiff_t most_dots = 1000;  // the parser recurses once for each part of a key

std::string plain(std::string_view word) {
  std::string text = lower_case(std::string(word));
  std::ranges::replace(text, '-', '_');
  return text;
}

toml::table parse_toml(std::string_view text, const std::string& source) {
  if (text.find('\0') != std::string_view::npos) {
    throw InputError(source + " is binary or UTF-16; save it as UTF-8 text");
  }
  for (const std::string_view line : split(text, "\n")) {
    if (std::ranges::count(line, '.') <= most_dots) continue;
    throw InputError(fmt::format("{} has a line with over {} dots; break it", source, most_dots));
  }
  try {
    return toml::parse(text);
  } catch (const toml::parse_error& error) {
    throw InputError(fmt::format("{}, line {}: not valid TOML: {}", source,
                                 error.source().begin.line, error.description()));
  }
}

}  // namespace

struct Converter {
  const std::string& source;

  Value convert(const toml::node& node, std::string key, int depth) const {
    Value value;
    value.key_ = std::move(key);
    value.place_ =
        depth > 0 ? fmt::format("{}, line {}", source, node.source().begin.line) : source;
    if (depth > most_nesting) value.fail("is nested too deeply");
    if (const auto* table = node.as_table()) {
      value.kind_ = Value::Kind::table;
      for (const auto& [name, member] : *table) {
        value.items_.push_back(convert(member, plain(name.str()), depth + 1));
      }
      std::ranges::stable_sort(value.items_, {}, &Value::key_);
      const auto twice = std::ranges::adjacent_find(value.items_, {}, &Value::key_);
      if (twice != value.items_.end()) twice->fail("is given twice");
    } else if (const auto* list = node.as_array()) {
      value.kind_ = Value::Kind::list;
      for (const auto& item : *list) value.items_.push_back(convert(item, value.key_, depth + 1));
    } else if (node.is_string()) {
      value.kind_ = Value::Kind::text;
      value.text_ = node.as_string()->get();
    } else if (node.is_floating_point()) {
      value.kind_ = Value::Kind::real;
      value.real_ = node.as_floating_point()->get();
    } else if (node.is_integer()) {
      value.kind_ = Value::Kind::integer;
      value.integer_ = node.as_integer()->get();
      value.real_ = static_cast<double>(value.integer_);
    } else if (node.is_boolean()) {
      value.kind_ = Value::Kind::flag;
      value.integer_ = node.as_boolean()->get() ? 1 : 0;
    }
    return value;
  }
};

Value Value::parse(std::string_view text, const std::string& source, const std::string& format,
                   Index version) {
  Value root = Converter{source}.convert(parse_toml(text, source), "", 0);
  const Value* stated = root.find("format");
  if (stated == nullptr || plain(stated->text()) != plain(format)) {
    throw InputError(fmt::format(
        "{} is not a {} file, which starts with the lines format = \"{}\" and version = {}", source,
        format, format, version));
  }
  if (const Index found = root.at("version").integer(1, 1'000'000); found > version) {
    throw InputError(fmt::format("{} has version {}, and this release reads up to {}; update it",
                                 source, found, version));
  }
  return root;
}

void Value::fail(const std::string& cause) const {
  throw InputError(fmt::format("{}: {} {}", place_, key_.empty() ? "the file" : key_, cause));
}

bool Value::flag() const {
  if (kind_ != Kind::flag) fail("must be true or false");
  return integer_ != 0;
}

Index Value::integer(Index low, Index high) const {
  const bool is_whole =
      kind_ == Kind::integer || (kind_ == Kind::real && real_ == std::floor(real_));
  if (!is_whole || real_ < static_cast<double>(low) || real_ > static_cast<double>(high)) {
    fail(fmt::format("must be a whole number from {} to {}{}", low, high,
                     kind_ == Kind::text ? ", without quotes or a unit" : ""));
  }
  return static_cast<Index>(real_);
}

double Value::real(double low, double high) const {
  if ((kind_ != Kind::integer && kind_ != Kind::real) || !(real_ >= low && real_ <= high)) {
    fail(fmt::format("must be a number from {:g} to {:g}{}", low, high,
                     kind_ == Kind::text ? ", without quotes or a unit" : ""));
  }
  return real_;
}

const std::string& Value::text() const {
  if (kind_ != Kind::text) fail("must be text in quotes");
  if (text_.size() > 200 || std::ranges::any_of(text_, [](unsigned char c) { return c < ' '; })) {
    fail("must be one line of at most 200 bytes");
  }
  return text_;
}

std::size_t Value::choice(const std::vector<std::string_view>& words) const {
  const auto found = std::ranges::find(words, plain(text()), plain);
  if (found == words.end())
    fail(fmt::format("is '{}', but must be one of {}", text_, joined(words, ", ")));
  return found - words.begin();
}

std::span<const Value> Value::list() const {
  return is_list() ? std::span<const Value>(items_) : std::span(this, 1);
}

std::span<const Value> Value::members() const {
  if (!is_table()) fail("must be a table");
  return items_;
}

const Value& Value::allowing(const std::vector<std::string_view>& keys) const {
  for (const Value& member : members()) {
    if (std::ranges::count(keys, member.key_) > 0) continue;
    member.fail(fmt::format("is not a key of {}, which has: {}", key_.empty() ? "the file" : key_,
                            joined(keys, ", ")));
  }
  return *this;
}

const Value* Value::find(std::string_view key) const {
  const std::span<const Value> all = members();
  const auto found = std::ranges::find(all, key, &Value::key_);
  return found == all.end() ? nullptr : &*found;
}

const Value& Value::at(std::string_view key) const {
  const Value* found = find(key);
  if (found == nullptr) fail(fmt::format("lacks the key {}", key));
  return *found;
}

std::span<const Value> Value::list_at(std::string_view key) const {
  const Value* found = find(key);
  return found == nullptr ? std::span<const Value>() : found->list();
}

void Value::read(std::string_view key, double& target, double low, double high) const {
  if (const Value* value = find(key)) target = value->real(low, high);
}

void Value::read(std::string_view key, bool& target) const {
  if (const Value* value = find(key)) target = value->flag();
}

void Value::read(std::string_view key, std::string& target) const {
  if (const Value* value = find(key)) target = value->text();
}

std::string read_text(const std::string& path) {
  note_input(path);
  std::ifstream file(path, std::ios::binary);
  std::string text(most_file_bytes + 1, '\0');
  file.read(text.data(), static_cast<std::streamsize>(text.size()));
  if (!file.is_open() || file.bad()) {
    refuse_to_read(path, std::strerror(errno));
  }
  if (!file.eof()) throw InputError(path + " is over 4 MiB, too large for a device or a graph");
  note_input(path);
  text.resize(static_cast<std::size_t>(file.gcount()));
  return text;
}

}  // namespace starling::npu
