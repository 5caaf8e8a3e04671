#include "stars/night.hpp"

#include <fmt/core.h>

#include <map>
#include <utility>
#include <variant>

#include <starling/text.hpp>

namespace starling::stars {
namespace {

/// The record's keys, after those that `report` has, and its one line.
void read_record(const Bytes& record, Report& report) {
  ByteReader reader(record);
  report.say(reader.get_string());
  while (!reader.done()) {
    std::string key = reader.get_string();
    const auto type = reader.get<char>();
    report.add(std::move(key), type == 'i'   ? Report::Value(reader.get<Index>())
                               : type == 'd' ? Report::Value(reader.get<double>())
                               : type == 'b' ? Report::Value(reader.get<bool>())
                                             : Report::Value(reader.get_string()));
  }
}

Report report_of(const Bytes& record) {
  Report report;
  read_record(record, report);
  return report;
}

std::optional<std::string> error_in(const Report& report) {
  for (const auto& [key, value] : report.values()) {
    if (key == "error") return std::get<std::string>(value);
  }
  return std::nullopt;
}

}  // namespace

Bytes record_of(const Report& report) {
  ByteWriter record;
  record.put_all(joined(report.lines(), ". "));
  for (const auto& entry : report.values()) {
    // It tells of the ranks, on which a record must not depend.
    if (entry.first == "ranks_reading_locally") continue;
    const auto put = [&](char type, const auto* value) {
      if (value == nullptr) return false;
      record.put(type);
      record.put(*value);
      return true;
    };
    record.put_all(entry.first);
    const Report::Value* value = &entry.second;
    if (put('i', std::get_if<Index>(value)) || put('d', std::get_if<double>(value)) ||
        put('b', std::get_if<bool>(value))) {
      continue;
    }
    record.put('s');
    record.put_all(std::get<std::string>(*value));
  }
  return record.take();
}

Night::Night(Job& job, const FrameList& frames, Outputs& outputs, StreamCheckpoint& checkpoint)
    : job_(job), frames_(frames), checkpoint_(checkpoint) {
  if (outputs.catalog) catalog_ = CatalogWriter::open(*outputs.catalog, frames.columns);
  first_ = checkpoint.resume("images", [&](ByteReader& state) {
    if (catalog_) catalog_->restore(state);
    records_.resize(narrow<std::size_t>(state.get<Index>()));
    for (Bytes& record : records_) record = state.get_all<std::byte>();
    rows_done_ = state.get<Index>();
    frame_state_ = state.get_all<std::byte>();
  });
  job.world.broadcast(rows_done_);
}

void Night::save(ByteWriter& state, Index rows, const Save& save_frame) const {
  if (catalog_) catalog_->save(state);
  state.put<Index>(std::ssize(records_));
  for (const Bytes& record : records_) state.put_all(record);
  state.put(rows);
  ByteWriter frame_state;
  if (save_frame) save_frame(frame_state);
  state.put_all(frame_state.take());
}

Index Night::resume(const Restore& restore) {
  if (rows_done_ > 0 && job_.world.is_root()) {
    ByteReader state(frame_state_);
    restore(state);
  }
  return rows_done_;
}

void Night::reached(Index rows, const Save& save_frame) {
  checkpoint_.reached(std::ssize(records_),
                      [&](ByteWriter& state) { save(state, rows, save_frame); });
}

void Night::begin_stars(const ImageInfo& info, std::optional<double> zero_point) {
  if (!catalog_) return;
  const std::string& path = frames_.paths[records_.size()];
  const auto tell = [&](const std::string& message) { warn(message); };
  catalog_->begin_image({SkyCoordinates::read(path, info, tell), zero_point, path});
}

void Night::add(std::span<const Star> stars) {
  if (catalog_) catalog_->append(stars);
}

// What is true of one frame is mostly true of all, and would bury the names of the damaged ones.
void Night::warn(const std::string& message) {
  constexpr Index most_warnings = 20;
  if (++warnings_ <= most_warnings) job_.warn(message);
  if (warnings_ == most_warnings + 1) job_.warn("from here on, only damaged images are named");
}

void Night::end_frame(Bytes record) {
  rows_done_ = 0;
  if (!job_.world.is_root()) return;
  const Report report = report_of(record);
  for (const auto& [key, value] : report.values()) {
    if (key.starts_with("/warnings/")) warn(std::get<std::string>(value));
  }
  const std::optional<std::string> error = error_in(report);
  if (error) job_.warn(*error);
  if (catalog_) catalog_->end_image(!error);
  if (error) checkpoint_.note_truncation();
  record.shrink_to_fit();
  records_.push_back(std::move(record));
  reached(0, {});
}

void Night::finish() {
  constexpr Index most_named = 5;
  std::map<std::string, Index> totals;
  Index failed = 0;
  std::vector<std::string> names;
  for (std::size_t frame = 0; frame < records_.size(); ++frame) {
    const Report report = report_of(records_[frame]);
    if (error_in(report) && ++failed <= most_named) names.push_back(frames_.paths[frame]);
    for (const auto& [key, value] : report.values()) {
      if (key == "stars" || key == "extended" || key == "foreground_pixels") {
        totals[key] += std::get<Index>(value);
      }
    }
  }
  const Index count = std::ssize(records_);
  if (failed == count) {
    checkpoint_.finish();
    throw InputError("no image could be searched: " +
                     error_in(report_of(records_.front())).value_or(""));
  }
  if (catalog_) catalog_->finish();

  Report& report = job_.report;
  const auto kept = std::make_shared<std::pair<std::vector<std::string>, std::vector<Bytes>>>(
      frames_.paths, std::move(records_));
  report.add_objects("images", kept->first.size(), [kept](std::size_t frame, Report& keys) {
    keys.add("image", kept->first[frame]);
    read_record(kept->second[frame], keys);
  });
  report.say_list(kept->first.size(), [kept](std::size_t frame) {
    return kept->first[frame] + ": " + report_of(kept->second[frame]).lines().front();
  });
  for (const auto& [key, total] : totals) report.add(key, total);
  report.add("failed", failed);
  const bool has_stars = totals.contains("stars");
  report.say(fmt::format("{} {} in {}", totals[has_stars ? "stars" : "foreground_pixels"],
                         has_stars ? "stars" : "foreground pixels",
                         counted(count - failed, "image")));
  if (failed == 0) return;
  report.fail(fmt::format("{} of {} images could not be searched: {}{}; the others are done",
                          failed, count, joined(names, ", "),
                          failed > most_named ? " and more" : ""));
}

}  // namespace starling::stars
