#include "fuzz/parsers.hpp"

#include <cstdlib>
#include <fstream>
#include <map>
#include <sstream>

#include <starling/input_file.hpp>
#include <starling/io/catalog.hpp>
#include <starling/io/image_reader.hpp>
#include <starling/io/kept_header.hpp>
#include <starling/io/matrix.hpp>
#include <starling/nn/program.hpp>
#include <starling/options.hpp>

#include "apps/dnn/model.hpp"
#include "apps/filter/kernel.hpp"
#include "apps/nbody/system.hpp"
#include "compute/devices.hpp"
#include "fuzz/language.hpp"
#include "gles/kernel_source.hpp"
#include "io/dataset/idx_file.hpp"
#include "io/video/container.hpp"
#include "launch/hosts.hpp"
#include "npu/graph_file.hpp"
#include "npu/mapping.hpp"
#include "runtime/checkpoint_file.hpp"

namespace starling {
namespace {

using Path = const std::string&;

void no_warning(const std::string& /*message*/) {}

std::string text_of(Path path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

void image(Path path) {
  ImageReader reader({path});
  const ImageInfo info = reader.info();
  const Block corner{{0, std::min<Index>(info.height, 100)}, {0, std::min<Index>(info.width, 100)}};
  for (const PixelForm form : {PixelForm::grey8, PixelForm::light, PixelForm::native}) {
    Grid<std::byte> pixels(corner.rows.size(), corner.columns.size() * pixel_bytes(info, form));
    reader.raster(form).read(corner, form, pixels.view());
  }
}

void sky_coordinates(Path path) {
  const auto sky = SkyCoordinates::read(path, ImageReader({path}).info(), no_warning);
  if (!sky) throw InputError("no coordinates");
  sky->at(1, 2);
}

void kept_header(Path path) {
  const ImageInfo info = ImageReader({path}).info();
  KeptHeader::of({path, info, 1}, "out.fits", info, Likeness::flux);
}

void matrix(Path path) {
  const auto reader = open_matrix(path, {VectorAs::row});
  const MatrixInfo info = reader->info();
  const auto require_inside = [&](Index row, Index column) {
    if (!Range{0, info.rows}.contains(row) || !Range{0, info.columns}.contains(column))
      std::abort();
  };
  reader->read(
      {[&](Block block, auto) { require_inside(block.rows.end - 1, block.columns.end - 1); },
       [&](auto entries) {
         for (const MatrixEntry& entry : entries) require_inside(entry.row, entry.column);
       }});
}

void idx(Path path) {
  IdxFile file(path);
  Samples samples(path, file.width());
  file.append_to(samples);
}

/// It is run too, unless it is so large that this would take long.
void model(Path path) {
  nn::Graph graph = dnn::read_model(path, {}).graph;
  nn::Tensor& input = graph.values[graph.inputs[0]];
  std::ranges::replace(input.shape, -1, 2);
  input = nn::Tensor::described(input.type, input.shape);
  nn::infer(graph, true);
  if (std::ranges::any_of(graph.values,
                          [](const nn::Tensor& value) { return value.count() > 100'000; }))
    return;
  nn::Program(graph, *make_cpu_device()).run();
}

void checkpoint(Path path) {
  auto state = SavedState::open(path);
  if (!state) throw InputError("damaged");
  state->read_rest();
}

void numbers(Path path) {
  parse_integers(text_of(path), ',');
}

void gpu_kernel(Path path) {
  const std::string text = text_of(path);
  const std::size_t end = text.find('\n');
  const gles::KernelSource source({true, false, true}, text.substr(0, end),
                                  text.substr(end + 1).c_str(), text.find("float32") != text.npos);
}

void npu_graph(Path path) {
  static const npu::Chip chip = npu::load_chip("phoenix");
  npu::map(npu::load_graph(path, chip), chip);
}

const std::map<std::string, void (*)(Path)> parsers{
    {"image", image},
    {"fits-tiles", image},
    {"sky-coordinates", sky_coordinates},
    {"kept-header", kept_header},
    {"video", [](Path path) { is_cut_short(InputFile(path)); }},
    {"matrix", matrix},
    {"samples", [](Path path) { read_labelled_table(path, {"y"}, no_warning); }},
    {"bodies", [](Path path) { nbody::read_system(path, {}, {}, 1000); }},
    {"idx", idx},
    {"model", model},
    {"onnx", model},
    {"gguf", fuzz_gguf},
    {"sentencepiece", fuzz_tokenizer},
    {"byte-pairs", fuzz_tokenizer},
    {"kernel", [](Path path) { read_kernel(path, {}); }},
    {"numbers", numbers},
    {"checkpoint", checkpoint},
    {"hosts", [](Path path) { launch::read_hosts(path); }},
    {"gpu-kernel", gpu_kernel},
    {"npu-device", [](Path path) { npu::load_chip(path); }},
    {"npu-graph", npu_graph},
};

}  // namespace

bool parse_file(const std::string& path) {
  const char* name = std::getenv("STARLING_FUZZ");
  static const auto parse = parsers.at(name != nullptr ? name : "");
  try {
    parse(path);
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace starling
