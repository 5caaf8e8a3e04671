#include "npu/tile_array.hpp"

#include <omp.h>

#include "limits.hpp"

namespace starling::npu {
namespace {

constexpr std::size_t most_mappings = 128;

/// A block is too small to share among threads, so kernels stay on the simulator's own.
class OneThread {
 public:
  OneThread() { omp_set_num_threads(1); }
  OneThread(const OneThread&) = delete;
  OneThread& operator=(const OneThread&) = delete;
  ~OneThread() { omp_set_num_threads(before_); }

 private:
  int before_ = omp_get_max_threads();
};

}  // namespace

Launch TileArray::launch() const {
  return {.timing_only = mode_.timing_only, .trace = mode_.trace && !trace_is_full()};
}

std::shared_ptr<const Mapping> TileArray::mapped(const std::string& key,
                                                 const std::function<Mapping()>& make) {
  if (const auto found = mappings_.find(key); found != mappings_.end()) return found->second;
  if (mappings_.size() >= most_mappings) mappings_.clear();
  return mappings_.emplace(key, std::make_shared<const Mapping>(make())).first->second;
}

void TileArray::run(const std::shared_ptr<const Mapping>& mapping, const Launch& launch) {
  const OneThread one_thread;
  Result result = simulate(*mapping, launch);
  if (mode_.trace && !trace_is_full()) trace(*mapping, result);
  modelled_us_ += result.modelled_us;
  ++launches_;
  if (totals_.size() >= 2 * most_mappings) totals_ = {{longest_.mapping, longest_.total_us}};
  const double total = totals_[mapping] += result.modelled_us;
  if (total >= longest_.total_us) longest_ = {mapping, std::move(result), total};
}

void TileArray::trace(const Mapping& mapping, const Result& result) {
  const auto add = [&](const std::string& name, const std::string& label, double begin,
                       double end) {
    const auto [place, is_new] = track_numbers_.try_emplace(name, tracks_.size());
    if (is_new) tracks_.push_back({name + ", modelled", {}});
    tracks_[place->second].spans.push_back({label, modelled_us_ + begin, end - begin});
    ++spans_;
  };
  add(chip_.name + " launches", mapping.graph.name, 0, result.modelled_us);
  for (const Track& track : result.tracks) {
    for (const Track::Span& span : track.spans) {
      add(track.name, result.labels.at(span.label), span.begin_us, span.end_us);
    }
  }
}

std::vector<starling::Track> TileArray::take_trace() {
  track_numbers_.clear();
  return std::exchange(tracks_, {});
}

bool TileArray::trace_is_full() const {
  return spans_ >= most_spans;
}

}  // namespace starling::npu
