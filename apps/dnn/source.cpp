#include "dnn/source.hpp"

#include <fmt/format.h>

#include <cmath>
#include <filesystem>
#include <numeric>

#include <starling/bytes.hpp>
#include <starling/input_file.hpp>
#include <starling/io/image_reader.hpp>
#include <starling/text.hpp>

#include "dnn/column_options.hpp"
#include "dnn/feed.hpp"

namespace starling::dnn {
namespace {

using nn::Shape;

constexpr Index largest_photo_file = Index{256} << 20;

/// The values of one sample, or 0 if some size is open.
Index inputs_of(const Model& model) {
  const Shape& shape = model.input_shape();
  if (shape.size() < 2 || std::count(shape.begin() + 1, shape.end(), -1) > 0) return 0;
  return nn::count_of({shape.begin() + 1, shape.end()});
}

[[noreturn]] void refuse_shape(const PredictSettings& settings, const Model& model,
                               const std::string& found) {
  const Shape& image = model.schema.shape;
  const Shape& shape = model.input_shape();
  throw InputError(fmt::format(
      "the model {} has the wrong shape for {}: it takes {}{}, and {}", settings.model_path,
      settings.data_path,
      shape.size() == 2 && shape[1] > 0 ? fmt::format("{} inputs", shape[1]) : nn::text_of(shape),
      image.size() > 1 && shape.size() == 2 ? " (" + nn::text_of(image) + ")" : "", found));
}

/// Whether the table has no header and a spare column, like the one the model was trained on.
bool has_numbered_label(const PredictSettings& settings, const Model& model) {
  const auto& [task, classes, columns, label, shape, as_typed, divisor] = model.schema;
  if (!is_digits(label)) return false;
  if (!columns.empty() && !columns[0].name.empty()) return false;
  const auto table = open_table(settings.data_path, settings.columns.format);
  const Index others = (columns.empty() ? inputs_of(model) : std::ssize(columns)) +
                       std::ssize(settings.columns.ignored);
  return table->header().empty() && table->columns() == others + 1;
}

void take_samples(Source& source) {
  const Samples& samples = source.data.samples;
  source.intake.form = samples.are_bytes() ? Intake::Form::bytes : Intake::Form::floats;
  source.intake.count = samples.count();
}

void open_table_source(Source& source, const Job& job, const PredictSettings& settings,
                       Model& model) {
  ColumnChoice choice = settings.columns;
  choice.columns = model.schema.columns;
  choice.task = model.schema.task;
  choice.for_prediction = true;
  choice.label_is_optional = choice.label.empty() && !has_numbered_label(settings, model);
  if (choice.label.empty()) choice.label = model.schema.label;
  source.data = read_labelled_table(settings.data_path, choice, job.warn);
  const Samples& samples = source.data.samples;
  if (samples.width() != inputs_of(model) || model.input().type != nn::Type::float32) {
    refuse_shape(
        settings, model,
        fmt::format("the table has {} features; name any other columns with --label and --ignore",
                    samples.width()));
  }
  take_samples(source);
  // For a model of images, a table's pixels may run up to 255 or up to 1. Resampling leaves
  // fractions, and may overshoot 1.
  const bool has_bytes = samples.largest() > (samples.are_bytes() ? 1 : 2);
  if (settings.hints.scaling)
    source.scaling = "pixels " + model.adapt_to_images(settings.hints, job.warn);
  if (has_bytes && (model.schema.divisor > 1 || settings.hints.scaling))
    source.intake.factor = 1 / std::max(model.schema.divisor, 255.F);
  if (source.scaling.empty())
    source.scaling = source.intake.factor == 1 ? "the values as they are" : "pixels from 0 to 1";
}

void open_idx_source(Source& source, const PredictSettings& settings, Model& model) {
  source.data = read_idx_test(settings.data_path);
  const Shape& shape = source.data.schema.shape;
  Shape& input = model.input().shape;
  if (input.size() == 4 && shape.size() >= 2 && input[2] < 0)
    input[2] = shape[0], input[3] = shape[1];
  const Index height = model.framing().height;
  if (source.data.samples.width() != inputs_of(model) ||
      (shape.size() > 1 && height > 0 && shape[0] != height)) {
    refuse_shape(settings, model,
                 "an image there is " + nn::text_of(shape) +
                     " (rows first); resize the images or use another model");
  }
  take_samples(source);
  if (!source.data.samples.are_bytes()) source.intake.factor = 1;
}

/// A folder whose images lie in folders with the names of classes has labels.
void label_by_folders(Source& source, const Schema& trained) {
  std::map<std::string, std::int32_t> places;
  std::vector<std::string>& classes = source.data.schema.classes;
  for (const std::string& file : source.files) {
    const std::string folder = std::filesystem::path(file).parent_path().filename();
    const auto [known, is_new] = places.emplace(folder, narrow<std::int32_t>(classes.size()));
    if (is_new) classes.push_back(folder);
    source.data.labels.push_back(known->second);
  }
  const std::vector<std::int32_t> found = find_classes(trained, classes);
  if (2 * std::ranges::count(found, -1) > std::ssize(found)) source.data = {};
}

void open_photos(Source& source, const PredictSettings& settings, Model& model) {
  source.files =
      source.is_folder ? list_photos(settings.data_path) : std::vector{settings.data_path};
  if (source.files.empty())
    throw InputError(settings.data_path +
                     " has no images, nor IDX files with names like t10k-images-idx3-ubyte");
  for (const std::string& file : source.files) note_input(file);
  Framing& framing = source.intake.framing = model.framing();
  if (framing.height == 0) {
    // The model does not say, so it gets images of the size of the first.
    const ImageInfo first = ImageReader({source.files[0]}).info();
    const bool is_flat = model.input_shape().size() == 2;
    if (source.is_folder && !is_flat)
      throw InputError(
          fmt::format("the model {} takes images of any size; give --size", settings.model_path));
    const Shape size =
        settings.hints.size.empty() ? Shape{first.height, first.width} : settings.hints.size;
    framing = {size[0], size[1],
               is_flat ? (3 * size[0] * size[1] == inputs_of(model) ? 3 : 1) : framing.channels};
    if (!is_flat) std::copy_n(size.begin(), 2, model.input().shape.end() - 2);
  }
  if (framing.bytes() != inputs_of(model) || (framing.channels != 1 && framing.channels != 3)) {
    refuse_shape(
        settings, model,
        fmt::format("an image there is {}x{} (rows first); give --size or use another model",
                    framing.height, framing.width));
  }
  framing.crop = settings.crop;
  source.intake.form = Intake::Form::files;
  source.intake.count = std::ssize(source.files);
  source.scaling =
      fmt::format("images of {}x{}, {}", framing.height, framing.width, source.scaling);
  if (source.is_folder) label_by_folders(source, model.schema);
}

/// The array's shape as the model sees it, or nothing. The array may lack the axis of the samples
/// or others of size 1, and either of the two may have its samples flattened.
Shape shape_for(const Model& model, const Shape& given) {
  const Shape& wanted = model.input_shape();
  const Shape sample(wanted.begin() + 1, wanted.end());
  const auto with_count = [](Index count, Shape shape) {
    shape.insert(shape.begin(), count);
    return shape;
  };
  const auto squeezed = [](Shape shape) {
    std::erase(shape, 1);
    return shape;
  };
  const auto fits = [&](const Shape& shape) {
    return std::ranges::equal(shape, sample,
                              [](Index size, Index other) { return other < 0 || size == other; });
  };
  const Shape rest(given.begin() + (given.empty() ? 0 : 1), given.end());
  if (!given.empty() && fits(rest)) return given;
  if (fits(given)) return with_count(1, given);
  if (squeezed(given) == squeezed(sample)) return with_count(1, sample);
  const bool is_flat =
      (rest.size() == 1 || sample.size() == 1) && nn::count_of(rest) == inputs_of(model);
  return !given.empty() && (is_flat || squeezed(rest) == squeezed(sample))
             ? with_count(given[0], sample)
             : Shape();
}

void open_array(Source& source, const PredictSettings& settings, Model& model) {
  Shape& input = model.input().shape;
  const Shape given =
      input.empty() ? source.array->shape() : shape_for(model, source.array->shape());
  if (given.empty() && !input.empty())
    refuse_shape(settings, model, "the array is " + nn::text_of(source.array->shape()));
  const Index batch = input.empty() ? 0 : input[0];
  input = given;
  const bool is_whole = batch == 0 || batch == given[0] ||
                        (batch < 0 && (given[0] == 1 || !nn::keeps_samples_apart(model.graph)));
  if (!is_whole) input[0] = batch;
  source.intake = {
      .form = Intake::Form::array, .count = is_whole ? 1 : given[0], .is_whole = is_whole};
  // A dense network takes rows of bytes or floats as they are, as it takes those of a table.
  const NpyFile::Storage stored = source.array->storage();
  if (is_whole || model.architecture.layers.empty() || input.size() != 2 || stored.by_columns)
    return;
  if (stored.kind == 'u' && stored.element_bytes == 1) source.intake.form = Intake::Form::bytes;
  if (stored.kind == 'f' && stored.element_bytes == 4 && !stored.big_endian)
    source.intake.form = Intake::Form::floats;
}

/// Whether an array holds images as the model was trained on them: a pixel's colours side by side.
bool holds_images(const NpyFile& array, const Model& model) {
  const Shape& given = array.shape();
  const Shape& image = model.schema.shape;
  if (given.size() < 2 || image.size() < 2 || nn::count_of(image) != inputs_of(model)) return false;
  const Shape sample(given.begin() + 1, given.end());
  return sample == image || sample == Shape{nn::count_of(image)};
}

void open_array_of_images(Source& source, const PredictSettings& settings, const Model& model) {
  source.data = read_array_samples(*std::exchange(source.array, nullptr), settings.data_path);
  take_samples(source);
  const Samples& samples = source.data.samples;
  if (!samples.are_bytes() || samples.largest() <= 1 || model.schema.divisor <= 1) return;
  source.intake.factor = 1 / model.schema.divisor;
  source.scaling = "pixels from 0 to 1";
}

void unpack_array(std::span<const double> values, const nn::Tensor& input) {
  const bool is_real = input.type == nn::Type::float32;
  const nn::Tensor stored = nn::Tensor::zeros(is_real ? input.type : nn::Type::int64, input.shape);
  for (std::size_t at = 0; at < values.size(); ++at) {
    const bool is_whole = values[at] == std::trunc(values[at]) && std::abs(values[at]) < 0x1p63;
    if (!is_real && !is_whole)
      throw InputError(
          fmt::format("the model takes whole numbers, and the array holds {}", values[at]));
    if (is_real) {
      stored.as<float>()[at] = static_cast<float>(values[at]);
    } else {
      stored.as<Index>()[at] = static_cast<Index>(values[at]);
    }
  }
  nn::copy(stored, input);
}

std::string read_sent_photo(std::span<const std::byte> file, const std::string& name,
                            const Framing& framing, std::span<std::uint8_t> pixels) {
  const MemoryFile copy(file);
  try {
    read_photo(copy.path(), framing, pixels);
    return "";
  } catch (const InputError& error) {
    const std::string message = replaced(error.what(), copy.path(), name);
    return message == error.what() ? name + ": " + message : message;
  }
}

}  // namespace

Source Source::open(const Job& job, const PredictSettings& settings, Model& model) {
  Source source;
  std::error_code reported_on_reading;
  source.is_folder = std::filesystem::is_directory(settings.data_path, reported_on_reading);
  if (!source.is_folder) source.array = open_npy_file(settings.data_path);
  if (!source.is_folder && !source.array && !is_image_file(settings.data_path)) {
    open_table_source(source, job, settings, model);
    return source;
  }
  require_no_columns(settings.columns, settings.data_path);
  if (source.array) {
    const bool adapts = settings.hints.scaling || settings.hints.is_bgr;
    source.scaling = adapts ? "pixels " + model.adapt_to_images(settings.hints, job.warn)
                            : "the values as they are";
    const bool has_images = !adapts && holds_images(*source.array, model);
    has_images ? open_array_of_images(source, settings, model)
               : open_array(source, settings, model);
    return source;
  }
  source.scaling = "pixels " + model.adapt_to_images(settings.hints, job.warn);
  // A model that was trained on a table of pixels takes them as that table had them.
  source.intake.factor = 1 / (model.schema.divisor > 0 ? model.schema.divisor : 255);
  const bool is_idx = source.is_folder && has_idx_files(settings.data_path);
  is_idx ? open_idx_source(source, settings, model) : open_photos(source, settings, model);
  return source;
}

Bytes Source::pack(Range samples) const {
  if (array && intake.form != Intake::Form::array) return array->read_stored_rows(samples);
  ByteWriter packed;
  if (array) {
    packed.put_all(array->read_rows(
        intake.count == 1 && !array->shape().empty() ? Range{0, array->shape()[0]} : samples));
  } else if (files.empty()) {
    Bytes rows(narrow<std::size_t>(samples.size() * data.samples.row_bytes()));
    data.samples.read(samples.begin, rows);
    return rows;
  }
  // A name and the file's bytes, or a message and none.
  for (Index at = samples.begin; at < samples.end && !files.empty(); ++at) {
    try {
      const InputFile file(files[narrow<std::size_t>(at)]);
      if (file.size() > largest_photo_file)
        throw InputError(file.path() + " is over 256 MB; shrink it first");
      const std::string bytes = file.head(file.size());
      packed.put_all(file.path());
      packed.put_all(bytes);
    } catch (const InputError& error) {
      packed.put_all(std::string_view(error.what()));
      packed.put_all(Bytes());
    }
  }
  return packed.take();
}

nn::Tensor Intake::input_like(const nn::Tensor& declared) const {
  return is_whole ? nn::Tensor::described(declared.type, declared.shape)
                  : input_for(declared, at_once);
}

std::vector<std::string> Intake::unpack(Device& device, const Bytes& packed, Index samples,
                                        const nn::Tensor& input) const {
  std::vector<std::string> failures(narrow<std::size_t>(samples));
  ByteReader reader(packed);
  if (form == Form::array) {
    unpack_array(reader.get_all<double>(), input);
    return failures;
  }
  const Index width = input.count() / at_once;
  const Scaling scaling(width, factor);
  std::vector<std::int32_t> picks(failures.size());
  std::iota(picks.begin(), picks.end(), 0);
  if (form == Form::floats) {
    scaling.load<float>(device, {reinterpret_cast<const float*>(packed.data()), samples, width},
                        picks, input);
  } else if (form == Form::bytes) {
    scaling.load<std::uint8_t>(
        device, {reinterpret_cast<const std::uint8_t*>(packed.data()), samples, width}, picks,
        input);
  } else {
    std::vector<std::span<const std::byte>> files;
    for (std::string& name : failures) {
      name = reader.get_string();
      files.push_back(reader.get_bytes());
    }
    Grid<std::uint8_t> pixels(samples, width, 0);
    for (std::size_t at = 0; at < files.size(); ++at) {
      if (!files[at].empty())
        failures[at] = read_sent_photo(files[at], failures[at], framing,
                                       pixels.view().row(static_cast<Index>(at)));
    }
    scaling.load<std::uint8_t>(device, pixels.view(), picks, input);
  }
  return failures;
}

}  // namespace starling::dnn
