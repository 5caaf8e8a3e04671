#include <fmt/format.h>

#include <sstream>

#include <starling/io/model_file.hpp>
#include <starling/text.hpp>

#include "dataset/labels.hpp"
#include "io/text_stream.hpp"
#include "model/json.hpp"

namespace starling {
namespace {

constexpr std::array<std::string_view, 6> column_kinds{"number", "truth", "words",
                                                       "index",  "names", "empty"};

/// Each column is [name, kind, fill or words].
Json recipe_of(const std::vector<Column>& columns) {
  Json recipe = Json::array();
  for (const Column& column : columns) {
    recipe.push_back({column.name, column_kinds.at(static_cast<std::size_t>(column.kind)),
                      column.fill ? Json(*column.fill) : Json(column.words)});
  }
  return recipe;
}

Column column_from(const Json& entry) {
  const auto* kind = std::ranges::find(column_kinds, entry.at(1).get<std::string>());
  if (kind == column_kinds.end()) throw InputError("a column is of no known kind");
  Column column{entry.at(0).get<std::string>(),
                static_cast<Column::Kind>(kind - column_kinds.begin())};
  if (entry.at(2).is_number()) {
    column.fill = entry.at(2).get<float>();
  } else {
    entry.at(2).get_to(column.words);
  }
  return column;
}

}  // namespace

void refuse_model(const std::string& path, const std::string& cause) {
  throw InputError(fmt::format("cannot read the model {}: {}", path, cause));
}

// Writing JSON replaces any bytes that are not UTF-8.
bool is_utf8(const std::string& name) {
  return parse_json(json_text(name)) == name;
}

// The version is raised only for what an older release would misread.
Metadata metadata_of(const Schema& schema, bool is_plain) {
  Metadata metadata{{"starling.task", schema.task == Goal::regress ? "regress" : "classify"}};
  std::vector<std::string> names;
  for (const Column& column : schema.columns) {
    if (column.width() > 0 && !column.name.empty()) names.push_back(column.name);
    is_plain = is_plain && (column.kind == Column::Kind::number ||
                            (column.width() == 0 && !column.name.empty()));
  }
  metadata["starling.version"] = is_plain && schema.task != Goal::regress ? "1" : "2";
  if (!schema.classes.empty()) metadata["starling.classes"] = json_text(schema.classes);
  if (!names.empty()) metadata["starling.columns"] = json_text(names);
  if (!schema.columns.empty()) metadata["starling.recipe"] = json_text(recipe_of(schema.columns));
  if (!schema.label.empty()) metadata["starling.label"] = schema.label;
  if (schema.classes_as_typed) metadata["starling.spelling"] = "typed";
  if (!schema.shape.empty()) metadata["starling.shape"] = joined(schema.shape, " ");
  if (schema.divisor > 0) metadata["starling.divisor"] = fmt::format("{}", schema.divisor);
  return metadata;
}

Schema schema_of(const Metadata& metadata, const std::string& path) {
  const auto text = [&](const std::string& key, const char* otherwise = "") {
    const auto found = metadata.find("starling." + key);
    return found == metadata.end() ? otherwise : found->second;
  };
  const std::string version = text("version");
  if (!version.empty() && version != "1" && version != "2") {
    refuse_model(path, "it was written by a later version of Starling; upgrade to use it");
  }
  Schema schema{.label = text("label"), .classes_as_typed = text("spelling") == "typed"};
  if (!version.empty()) schema.task = text("task") == "regress" ? Goal::regress : Goal::classify;
  try {
    parse_json(text("classes", "[]")).get_to(schema.classes);
    for (const Json& entry : parse_json(text("recipe", "[]")).get<Json::array_t>())
      schema.columns.push_back(column_from(entry));
    // A model without a recipe has only the names of its columns, which are all numbers.
    if (schema.columns.empty()) {
      for (auto& name : parse_json(text("columns", "[]")).get<std::vector<std::string>>())
        schema.columns.push_back({std::move(name)});
    }
    std::istringstream shape(text("shape"));
    for (Index size = 0; shape >> size;) schema.shape.push_back(size);
    nn::count_of(schema.shape);
  } catch (const std::exception&) {
    refuse_model(
        path,
        "its header is corrupt: the classes or the inputs are not described as they should be");
  }
  std::istringstream(text("divisor")) >> schema.divisor;
  return schema;
}

std::vector<std::string> read_class_names(const std::string& path) {
  TextStream stream(path);
  while (!stream.ended() && stream.window().size() < 32 << 20) stream.widen();
  const std::string_view text = stream.window();
  if (!stream.ended() || text.find('\0') != text.npos)
    throw InputError(path + " is not a list of names");
  std::vector<std::string> names;
  const std::string start = plainly_spaced(std::string(text.substr(0, 100)));
  if (!start.starts_with('{') && !start.starts_with('[')) {
    for (const std::string_view line : split(text, "\r\n"))
      names.push_back(plainly_spaced(std::string(line)));
    std::erase(names, "");
    return names;
  }
  try {
    Json list = parse_json(text);
    if (list.contains("id2label")) list = Json(list["id2label"]);
    if (list.is_discarded()) throw InputError("no JSON");
    for (std::size_t at = 0; at < list.size(); ++at) {
      const Json& entry = list.is_object() ? list.at(std::to_string(at)) : list.at(at);
      names.push_back((entry.is_array() ? entry.at(entry.size() - 1) : entry).get<std::string>());
    }
  } catch (const std::exception&) {
    throw InputError(
        path + " is neither a JSON list of names, nor an object with a name for 0, 1, 2 and so on");
  }
  return names;
}

}  // namespace starling
