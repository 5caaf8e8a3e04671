#include <starling/io/photos.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <map>
#include <set>

#include <starling/in_parallel.hpp>
#include <starling/input_file.hpp>
#include <starling/io/image_reader.hpp>
#include <starling/output_file.hpp>
#include <starling/text.hpp>

namespace starling {
namespace {

namespace fs = std::filesystem;

/// Photographs that are larger than this are shrunk to it, unless a size is given.
constexpr Index usual_side = 64;

/// What a pixel of an image adds to one of the frame.
struct Share {
  std::int32_t from;
  std::int32_t to;
  float weight;
};

/// Along one side, in the order of the image's pixels. As in torchvision, the side is first scaled
/// to whole pixels, and then its middle is cut out.
std::vector<Share> shares_along(Index from, Index to, double shrinking) {
  const double scaled =
      std::max(std::floor(static_cast<double>(from) / shrinking + 1e-6), static_cast<double>(to));
  const double margin = std::nearbyint((scaled - static_cast<double>(to)) / 2);
  const double scale = static_cast<double>(from) / scaled;
  const double reach = std::max(scale, 1.0);
  std::vector<Share> shares;
  for (std::int32_t place = 0; place < to; ++place) {
    const double centre = (margin + place + 0.5) * scale - 0.5;
    const std::size_t first = shares.size();
    float sum = 0;
    for (auto at = static_cast<std::int32_t>(std::max(std::floor(centre - reach) + 1, 0.0));
         at < from && at < centre + reach; ++at) {
      sum +=
          shares.emplace_back(Share{at, place, static_cast<float>(reach - std::abs(at - centre))})
              .weight;
    }
    for (Share& share : std::span(shares).subspan(first)) share.weight /= sum;
  }
  std::ranges::stable_sort(shares, {}, &Share::from);
  return shares;
}

/// Adds a row of an image, whose pixels are `step` samples apart, to a line of the frame.
template <class Sample>
void add_row(const std::byte* row, int step, std::span<const Share> shares, View<float> line) {
  const auto* samples = reinterpret_cast<const Sample*>(row);
  float* sums = line.data();
  const auto channels = static_cast<std::ptrdiff_t>(line.columns());
  for (const auto [from, to, weight] : shares) {
    for (std::ptrdiff_t c = 0; c < channels; ++c) {
      sums[to * channels + c] +=
          weight * static_cast<float>(samples[std::ptrdiff_t{from} * step + (step > 1 ? c : 0)]);
    }
  }
}

/// Its subfolders that are not hidden, by name.
std::map<std::string, fs::path> folders_in(const fs::path& folder) {
  std::map<std::string, fs::path> folders;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with('.') && name != "__MACOSX" && entry.is_directory(error))
      folders[name] = entry.path();
  }
  return folders;
}

std::optional<fs::path> folder_named(const fs::path& folder,
                                     std::initializer_list<const char*> names) {
  for (const char* wanted : names) {
    for (const auto& [name, path] : folders_in(folder)) {
      if (lower_case(name) == wanted) return path;
    }
  }
  return std::nullopt;
}

Framing framing_for(const std::vector<std::string>& paths, Framing framing) {
  if (framing.height == 0) {
    const ImageInfo first = ImageReader({paths[0]}).info();
    const bool is_small = std::max(first.height, first.width) <= usual_side;
    framing.height = is_small ? first.height : usual_side;
    framing.width = is_small ? first.width : usual_side;
  }
  const auto has_colour = [](const std::string& path) {
    return ImageReader({path}).info().channels >= 3;
  };
  if (framing.channels == 0) framing.channels = std::ranges::any_of(paths, has_colour) ? 3 : 1;
  return framing;
}

}  // namespace

bool is_image_file(const std::string& path) {
  using namespace std::string_view_literals;
  constexpr std::array signatures{"\x89PNG"sv, "\xff\xd8\xff"sv, "II*\0"sv, "MM\0*"sv, "II+\0"sv,
                                  "MM\0+"sv, "SIMPLE  ="sv,
                                  // The reader refuses these, and names the formats that it takes.
                                  "GIF87a"sv, "GIF89a"sv, "\0\0\0\x0cjP"sv, "8BPS\0"sv};
  const std::string start = InputFile(path).head(32);
  // A table may well start with "BM", as in BMI, but has no zero bytes after it.
  const bool is_bitmap = start.starts_with("BM") && start.find("\0\0"sv) != std::string::npos;
  const bool is_boxed = start.find("WEBPVP8") == 8 || (start.find("ftyp") == 4 && start[0] == 0);
  return is_bitmap || is_boxed ||
         std::ranges::any_of(signatures, [&](auto bytes) { return start.starts_with(bytes); });
}

std::vector<std::string> list_photos(const std::string& folder) {
  constexpr std::array extensions{".jpg", ".jpeg", ".jfif", ".png",  ".tif",  ".tiff", ".fits",
                                  ".fit", ".bmp",  ".gif",  ".webp", ".heic", ".avif"};
  std::vector<std::string> paths;
  std::error_code error;
  std::set<fs::path> entered{fs::canonical(folder, error)};  // as links may lead in a circle
  for (fs::recursive_directory_iterator
           entry(folder, fs::directory_options::follow_directory_symlink, error),
       end;
       !error && entry != end; entry.increment(error)) {
    std::error_code absent;
    const bool is_hidden = entry->path().filename().string().starts_with('.');
    if (entry->is_directory(absent)) {
      if (is_hidden || !entered.insert(fs::canonical(entry->path(), absent)).second)
        entry.disable_recursion_pending();
    } else if (!is_hidden && std::ranges::count(extensions, extension_of(entry->path())) > 0) {
      paths.push_back(entry->path());
    }
  }
  if (error) refuse_to_read(folder, error.message());
  std::ranges::sort(paths);
  return paths;
}

void read_photo(const std::string& path, const Framing& framing, std::span<std::uint8_t> pixels) {
  ImageReader reader({path});
  const ImageInfo info = reader.info();
  const auto [height, width, channels, crop] = framing;
  const PixelForm form = channels == 3 && info.channels >= 3 ? PixelForm::native : PixelForm::grey8;
  const SampleType type = form == PixelForm::native ? info.type : SampleType::u8;
  const auto add = type == SampleType::u8    ? add_row<std::uint8_t>
                   : type == SampleType::u16 ? add_row<std::uint16_t>
                                             : add_row<float>;
  const double white = type == SampleType::u8    ? 255
                       : type == SampleType::u16 ? 65535
                                                 : info.float_white;
  const auto shrinking = [crop = crop](Index from, Index to) {
    return static_cast<double>(from) / std::round(static_cast<double>(to) / crop);
  };
  const double scale = std::min(shrinking(info.height, height), shrinking(info.width, width));
  const std::vector<Share> down = shares_along(info.height, height, scale);
  const std::vector<Share> across = shares_along(info.width, width, scale);

  Grid<float> frame(height, width * channels, 0);
  Grid<float> line(width, channels);
  Grid<std::byte> band(std::clamp<Index>((4 << 20) / info.row_bytes(), 1, info.height),
                       info.width * pixel_bytes(info, form));
  Range held;
  for (Index last = -1; const auto [from, to, weight] : down) {
    if (!held.contains(from)) {
      held = Range{from, from + band.rows()}.within({0, info.height});
      reader.raster(form).read({held, {0, info.width}}, form, band.view().part({0, held.size()}));
    }
    if (std::exchange(last, from) != from) {
      std::ranges::fill(line.values(), 0.F);
      add(&band(from - held.begin, 0), form == PixelForm::native ? info.channels : 1, across,
          line.view());
    }
    for (const float* value = line.values().data(); float& sum : frame.view().row(to))
      sum += weight * *value++;
  }
  std::ranges::transform(
      frame.values(), pixels.begin(), [unit = static_cast<float>(255 / white)](float sum) {
        return static_cast<std::uint8_t>(sum > 0 ? std::min(sum * unit + 0.5F, 255.F) : 0);
      });
}

Dataset read_photo_classes(const std::string& folder, Framing framing,
                           const std::function<void(Index, Index)>& progress) {
  const std::optional<fs::path> training = folder_named(folder, {"train", "training"});
  const auto test = training
                        ? folder_named(folder, {"test", "testing", "val", "valid", "validation"})
                        : std::nullopt;
  Dataset data;
  std::vector<std::string> paths;
  std::vector<std::string>& classes = data.schema.classes;
  const auto add_set = [&](const fs::path& set, bool is_test) {
    for (const auto& [name, path] : folders_in(set)) {
      const std::vector<std::string> photos = list_photos(path);
      if (!is_test && !photos.empty()) classes.push_back(name);
      const auto label = narrow<std::int32_t>(std::ranges::find(classes, name) - classes.begin());
      if (label == std::ssize(classes) && !photos.empty())
        throw InputError(path.string() + " is a class that the training set lacks");
      paths.insert(paths.end(), photos.begin(), photos.end());
      data.labels.resize(paths.size(), label);
      if (is_test) data.test_count += std::ssize(photos);
    }
  };
  add_set(training.value_or(folder), false);
  if (classes.size() < 2) {
    throw InputError(folder +
                     " has no IDX files, nor a folder of images for each of two or more classes");
  }
  if (test) add_set(*test, true);

  framing = framing_for(paths, framing);
  data.schema.shape = {framing.height, framing.width, framing.channels};
  data.schema.classes_as_typed = true;
  data.samples = Samples(folder, framing.bytes(), std::ssize(paths) * framing.bytes());
  data.samples.divisor = 255;
  Grid<std::uint8_t> some;
  for (std::size_t first = 0; first < paths.size(); first += narrow<std::size_t>(some.rows())) {
    progress(static_cast<Index>(first), std::ssize(paths));
    some.reshape(std::min<Index>(32, std::ssize(paths) - static_cast<Index>(first)),
                 framing.bytes());
    in_parallel(narrow<std::size_t>(some.rows()), [&](std::size_t at, int /*thread*/) {
      read_photo(paths[first + at], framing, some.view().row(static_cast<Index>(at)));
    });
    data.samples.append(some.values());
  }
  return data;
}

}  // namespace starling
