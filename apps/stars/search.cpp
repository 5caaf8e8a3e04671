#include <fmt/core.h>

#include <cmath>
#include <filesystem>

#include <starling/bytes.hpp>

#include "stars/night.hpp"
#include "stars/request.hpp"

namespace starling::stars {
namespace {

/// Of what the methods and their destinations save. `adaptive` also resumes from version 1.
constexpr std::uint32_t checkpoint_version = 2;

void open_outputs(const Request& request, Outputs& outputs) {
  if (!request.catalog.empty()) outputs.catalog.emplace(request.catalog);
  if (!request.mask.empty()) outputs.mask.emplace(request.mask);
  if (!request.preview.empty()) outputs.preview.emplace(request.preview);
}

/// The outputs may have other names when a run resumes, but not other formats.
std::uint64_t fingerprint_of(const Request& request) {
  ByteWriter options;
  options.put_all(request.method);
  options.put(std::array{request.threshold.value_or(0), request.fwhm.value_or(0),
                         request.offset.value_or(0),
                         static_cast<double>(request.block.value_or(0))});
  options.put(request.region.value_or(Block{}).transposed());
  options.put(std::array{request.catalog.empty(), request.mask.empty(), request.preview.empty()});
  options.put_all(extension_of(request.catalog) + " " + extension_of(request.mask));
  if (request.zero_point || request.gain) {
    options.put(std::array{request.zero_point.value_or(HUGE_VAL), request.gain.value_or(0)});
  }
  return checksum(options.take());
}

/// Those that grow as the bands come in. The preview is drawn at the end.
std::vector<OutputFile*> growing_files(Outputs& outputs) {
  std::vector<OutputFile*> files;
  if (outputs.catalog) files.push_back(&*outputs.catalog);
  if (outputs.mask) files.push_back(&*outputs.mask);
  return files;
}

void require_inside(Block region, const ImageInfo& image) {
  if (region.columns.end > image.width || region.rows.end > image.height) {
    throw BadImage(fmt::format("--region: {},{},{},{} reaches outside the image, which is {} x {}",
                               region.columns.begin, region.rows.begin, region.columns.size(),
                               region.rows.size(), image.width, image.height));
  }
}

StreamCheckpoint open_checkpoint(Job& job, const Request& request, Outputs& outputs,
                                 const std::function<std::uint64_t(std::uint64_t seed)>& inputs) {
  return {job, checkpoint_version, [&request, inputs] { return inputs(fingerprint_of(request)); },
          growing_files(outputs), request.method == "peaks" ? checkpoint_version : 1};
}

void commit(Report& report, Outputs& outputs, StreamCheckpoint& checkpoint) {
  for (auto* file : {&outputs.catalog, &outputs.mask, &outputs.preview}) {
    if (!*file) continue;
    (*file)->commit();
    report.say("Wrote " + (*file)->path());
  }
  checkpoint.finish();
}

/// The catalogue and the checkpoint of a run on one image.
class LoneImage final : public Destination {
 public:
  LoneImage(Job& job, const Request& request, Outputs& outputs, StreamCheckpoint& checkpoint)
      : job_(job), path_(request.image.path), file_(outputs.catalog), checkpoint_(checkpoint) {}

  void begin_stars(const ImageInfo& info, std::optional<double> zero_point) override {
    if (!file_) return;
    StarOrigin origin{SkyCoordinates::read(path_, info, job_.warn), zero_point};
    catalog_ = CatalogWriter::open(*file_, {origin.sky != nullptr, zero_point.has_value()});
    catalog_->begin_image(std::move(origin));
  }

  void add(std::span<const Star> stars) override {
    if (catalog_) catalog_->append(stars);
  }

  Index resume(const Restore& restore) override {
    return checkpoint_.resume("rows", [&](ByteReader& state) {
      restore(state);
      if (catalog_) catalog_->restore(state);
    });
  }

  void reached(Index rows, const Save& save) override {
    checkpoint_.reached(rows, [&](ByteWriter& state) {
      save(state);
      if (catalog_) catalog_->save(state);
    });
  }

  void finish() {
    if (catalog_) catalog_->finish();
  }

 private:
  Job& job_;
  std::string path_;
  std::optional<OutputFile>& file_;
  StreamCheckpoint& checkpoint_;
  std::unique_ptr<CatalogWriter> catalog_;
};

void search_one(Job& job, const Request& request, Outputs& outputs) {
  SharedImage image(job, request.image);
  const auto inputs = [&](std::uint64_t seed) { return request.image.fingerprint(seed); };
  StreamCheckpoint checkpoint = open_checkpoint(job, request, outputs, inputs);
  LoneImage destination(job, request, outputs, checkpoint);
  search_image(job, request, image, outputs, destination);
  destination.finish();
  commit(job.report, outputs, checkpoint);
}

void search_several(Job& job, const Request& request, const std::vector<std::string>& names,
                    Outputs& outputs) {
  const FrameList frames = FrameList::of(job, request, names);
  const auto inputs = [&](std::uint64_t seed) {
    return frames.fingerprint(request.image.fingerprint_of_place(seed));
  };
  StreamCheckpoint checkpoint = open_checkpoint(job, request, outputs, inputs);
  Night night(job, frames, outputs, checkpoint);
  search_frames(job, request, frames, night);
  if (job.world.is_root()) night.finish();
  commit(job.report, outputs, checkpoint);
}

}  // namespace

void search(Job& job, Request request, const std::vector<std::string>& names) {
  std::error_code absent;
  bool several = names.size() > 1 || std::filesystem::is_directory(names.front(), absent);
  job.world.broadcast(several);
  if (several && (!request.mask.empty() || !request.preview.empty())) {
    throw InputError(fmt::format("{} shows one image; name one file, or leave the option out",
                                 request.mask.empty() ? "--preview" : "--mask"));
  }
  Outputs outputs;
  if (job.world.is_root()) open_outputs(request, outputs);
  job.report.add("method", request.method);
  if (several) return search_several(job, request, names, outputs);
  request.image.path = names.front();
  search_one(job, request, outputs);
}

void search_image(Job& job, const Request& request, SharedImage& image, Outputs& outputs,
                  Destination& destination) {
  if (request.region) require_inside(*request.region, image.info());
  job.report.add("width", image.info().width);
  job.report.add("height", image.info().height);
  const auto count = request.method == "peaks" ? count_stars : count_foreground;
  count(job, request, image, outputs, destination);
}

}  // namespace starling::stars
