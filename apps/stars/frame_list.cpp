#include "stars/frame_list.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <numeric>
#include <set>
#include <string_view>

#include <starling/bytes.hpp>
#include <starling/input_file.hpp>
#include <starling/io/glance.hpp>
#include <starling/timeline.hpp>

namespace starling::stars {
namespace {

namespace fs = std::filesystem;

/// A folder's images are known by name, so that a damaged one is noticed, and so that a camera's
/// raw file is not taken for the TIFF that it starts like.
bool is_named_as_image(const fs::path& path) {
  const bool is_gzipped = extension_of(path) == ".gz";
  const std::string extension = extension_of(is_gzipped ? path.stem() : path);
  constexpr std::array extensions{".fits", ".fit", ".fts", ".fz",  ".tif",
                                  ".tiff", ".png", ".jpg", ".jpeg"};
  return std::ranges::find(extensions, extension) != extensions.end();
}

/// A spreadsheet takes a cell that starts with one of these signs for a formula.
std::string inert(const std::string& path) {
  return path.find_first_of("=+-@\t\r") == 0 ? "./" + path : path;
}

/// Finds the files that the names stand for, and tells the user of those that it leaves.
class Lister {
 public:
  void add(const std::string& name) {
    if (std::error_code absent; !fs::is_directory(name, absent)) return add_file(name);
    std::vector<std::string> entries;
    std::error_code error;
    for (fs::directory_iterator entry(name, error), end; !error && entry != end;
         entry.increment(error)) {
      if (!entry->path().filename().string().starts_with('.')) entries.push_back(entry->path());
    }
    if (error) refuse_to_read(name, error.message());
    std::ranges::sort(entries);
    for (const std::string& path : entries) {
      std::error_code absent;
      is_named_as_image(path) && !fs::is_directory(path, absent) ? add_file(path) : pass_over(path);
    }
  }

  void pass_over(const std::string& path) {
    if (passed_over_++ == 0) example_ = path;
  }

  void tell(Report& report) const {
    report.add("passed_over", passed_over_);
    if (passed_over_ == 0) return;
    report.say(fmt::format("Passed over {}{}", example_,
                           passed_over_ == 1
                               ? ", which is no image"
                               : fmt::format(" and {} more that are no images", passed_over_ - 1)));
  }

  std::vector<std::string> files;

 private:
  void add_file(const std::string& path) {
    if (seen_.insert(fs::path(path).lexically_normal()).second) files.push_back(inert(path));
  }

  std::set<std::string> seen_;
  Index passed_over_ = 0;
  std::string example_;
};

void add_frame(FrameList& list, const std::string& path, Glance glance) {
  const FileStamp stamp = FileStamp::of(path).value_or(FileStamp{});
  const std::array marks{stamp.size, stamp.modified[0], stamp.modified[1], stamp.changed[0],
                         stamp.changed[1]};
  list.stamps = checksum(std::as_bytes(std::span(marks)), list.stamps);
  list.paths.push_back(path);
  list.sizes.push_back(access(path.c_str(), R_OK) == 0 ? stamp.size : 0);
  list.columns.sky |= glance.has_sky;
  list.columns.magnitudes |= glance.has_zero_point;
  list.columns.name_length = std::max<Index>(list.columns.name_length, std::ssize(path));
}

FrameList list_frames(Job& job, const Request& request, const std::vector<std::string>& names) {
  const PhaseScope phase(Phase::read);
  Lister lister;
  for (const std::string& name : names) lister.add(name);
  FrameList list{.columns = {.magnitudes = request.zero_point.has_value()}};
  job.progress.start("Reading headers", std::ssize(lister.files));
  for (const std::string& path : lister.files) {
    const Glance glance = glance_at({path, request.image.page, request.image.hdu},
                                    !request.catalog.empty() && !list.columns.sky);
    // Any file but an earlier catalogue is refused as an output.
    if (glance.kind != Glance::Kind::catalog) note_input(path);
    glance.kind == Glance::Kind::image ? add_frame(list, path, glance) : lister.pass_over(path);
    job.progress.advance();
  }
  if (list.paths.empty()) {
    throw InputError(fmt::format(
        "{} holds no image; a folder's images are the files in it that end in .fits, .fit, .fts, "
        ".fits.gz, .fz, .tif, .tiff, .png, .jpg or .jpeg, and its folders are not searched",
        names.front()));
  }
  lister.tell(job.report);
  return list;
}

}  // namespace

FrameList FrameList::of(Job& job, const Request& request, const std::vector<std::string>& names) {
  FrameList list = job.world.is_root() ? list_frames(job, request, names) : FrameList{};
  job.world.broadcast(list.paths);
  job.world.broadcast(list.sizes);
  return list;
}

std::uint64_t FrameList::fingerprint(std::uint64_t seed) const {
  const bool is_small = std::accumulate(sizes.begin(), sizes.end(), Index{0}) <= 64'000'000;
  for (std::size_t frame = 0; frame < paths.size(); ++frame) {
    seed = checksum(std::as_bytes(std::span(paths[frame])), seed);
    if (is_small && sizes[frame] > 0) seed = fingerprint_of_file(paths[frame], seed);
  }
  return is_small ? seed : checksum(std::as_bytes(std::span(&stamps, 1)), seed);
}

}  // namespace starling::stars
