#include <fmt/format.h>

#include <cmath>
#include <filesystem>
#include <map>
#include <optional>

#include <starling/input_file.hpp>
#include <starling/output_file.hpp>
#include <starling/text.hpp>

#include "dataset/idx_file.hpp"

namespace starling {
namespace {

namespace fs = std::filesystem;

/// The words of a file's name in lower case, without the `gz` that says nothing of its contents.
std::vector<std::string> words_of(const std::string& name) {
  std::vector<std::string> words(1);
  for (const unsigned char letter : name) {
    if (std::isalnum(letter) != 0) {
      words.back() += static_cast<char>(std::tolower(letter));
    } else {
      words.emplace_back();
    }
  }
  if (words.back() == "gz") words.pop_back();
  return words;
}

bool is_idx_name(const std::vector<std::string>& words, bool test, const char* contents) {
  const auto has = [&](const char* word) { return std::ranges::count(words, word) > 0; };
  const bool other_format = has("csv") || has("txt") || has("npy") || has("zip") || has("png");
  return (test ? has("t10k") || has("test") : has("train")) && has(contents) && !other_format;
}

/// The one file of `contents`, images or labels, of the training or the test set. An unpacked copy
/// beside its archive counts as the same file.
std::optional<IdxFile> find_file(const std::string& folder, bool test, const char* contents) {
  std::map<std::vector<std::string>, fs::path> found;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const std::string name = entry.path().filename();
    const std::vector<std::string> words = words_of(name);
    std::error_code dangling;
    if (name.starts_with('.') || entry.is_directory(dangling)) continue;
    if (!is_idx_name(words, test, contents)) continue;
    if (!found.contains(words) || extension_of(name) != ".gz") found[words] = entry.path();
  }
  if (error) refuse_to_read(folder, error.message());
  if (found.size() > 1) {
    throw InputError(fmt::format("{} holds both {} and {}; keep one data set in a folder", folder,
                                 found.begin()->second.filename().string(),
                                 found.rbegin()->second.filename().string()));
  }
  if (found.empty()) return std::nullopt;
  return IdxFile(found.begin()->second);
}

struct IdxSet {
  IdxFile images;
  std::optional<IdxFile> labels;
};

[[noreturn]] void refuse_missing(const std::string& folder, bool test, const std::string& what) {
  throw InputError(fmt::format("{} has no {} {}: no file has a name like {}-{}-idx{}-ubyte[.gz]",
                               folder, test ? "test" : "training", what, test ? "t10k" : "train",
                               what, what == "images" ? 3 : 1));
}

std::optional<IdxSet> find_set(const std::string& folder, bool test) {
  std::optional<IdxFile> images = find_file(folder, test, "images");
  std::optional<IdxFile> labels = find_file(folder, test, "labels");
  if (!images && labels) refuse_missing(folder, test, "images");
  if (!images) return std::nullopt;
  if (labels && labels->width() != 1) {
    throw InputError(fmt::format("{} has {} values for each sample, so it is not a file of labels",
                                 labels->path(), labels->width()));
  }
  if (labels && labels->count() != images->count()) {
    throw InputError(fmt::format("{} has {} images but {} has {} labels; they must be as many",
                                 images->path(), images->count(), labels->path(), labels->count()));
  }
  return IdxSet{std::move(*images), std::move(labels)};
}

void append_labels(IdxFile& file, Dataset& data) {
  Samples stored(file.path(), 1);
  file.append_to(stored);
  std::vector<float> labels(narrow<std::size_t>(stored.count()));
  stored.read(0, labels);
  for (const float label : labels) {
    if (label < 0 || label >= Dataset::most_classes || label != std::floor(label)) {
      throw InputError(fmt::format("{} has the label {}; labels are whole numbers from 0 to {}",
                                   file.path(), label, Dataset::most_classes - 1));
    }
    data.labels.push_back(static_cast<std::int32_t>(label));
  }
}

Dataset read_sets(const std::string& folder, std::span<IdxSet> sets) {
  const IdxFile& first = sets.front().images;
  Dataset data;
  data.schema.shape = first.shape();
  Index values = 0;
  for (const IdxSet& set : sets) {
    if (set.images.shape() != first.shape()) {
      throw InputError(fmt::format("the images of {} are {} but those of {} are {}", first.path(),
                                   joined(first.shape(), "x"), set.images.path(),
                                   joined(set.images.shape(), "x")));
    }
    values += set.images.count() * first.width();
  }
  data.samples = Samples(folder, first.width(), values);
  data.samples.divisor = 255;
  for (IdxSet& set : sets) {
    set.images.append_to(data.samples);
    if (set.labels) append_labels(*set.labels, data);
  }
  const std::int32_t highest = data.labels.empty() ? -1 : std::ranges::max(data.labels);
  for (int label = 0; label <= highest; ++label) {
    data.schema.classes.push_back(std::to_string(label));
  }
  return data;
}

}  // namespace

bool has_idx_files(const std::string& folder) {
  std::error_code error;
  return std::ranges::any_of(
      fs::directory_iterator(folder, error), [&](const fs::directory_entry& entry) {
        const std::vector<std::string> words = words_of(entry.path().filename());
        return !entry.is_directory(error) &&
               (is_idx_name(words, false, "images") || is_idx_name(words, true, "images")) &&
               std::ranges::count(words, "jpg") + std::ranges::count(words, "jpeg") == 0;
      });
}

Dataset read_idx_training(const std::string& folder) {
  std::vector<IdxSet> sets;
  for (const bool test : {false, true}) {
    std::optional<IdxSet> set = find_set(folder, test);
    if (!set && !test) refuse_missing(folder, test, "images");
    if (!set) continue;
    if (!set->labels) refuse_missing(folder, test, "labels");
    sets.push_back(std::move(*set));
  }
  Dataset data = read_sets(folder, sets);
  data.test_count = data.samples.count() - sets.front().images.count();
  return data;
}

Dataset read_idx_test(const std::string& folder) {
  std::optional<IdxSet> set = find_set(folder, true);
  if (!set) refuse_missing(folder, true, "images");
  Dataset data = read_sets(folder, std::span(&*set, 1));
  data.test_count = data.samples.count();
  return data;
}

}  // namespace starling
