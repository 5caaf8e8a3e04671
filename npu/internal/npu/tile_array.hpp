#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "core/track.hpp"
#include "npu/mapping.hpp"

namespace starling::npu {

/// One modelled array, which runs designs one after another. It maps each design once, and keeps
/// account of the modelled time.
class TileArray {
 public:
  struct Mode {
    bool trace = false;
    bool timing_only = false;
  };

  /// A design, what one launch of it gave, and the time of all its launches.
  struct Account {
    std::shared_ptr<const Mapping> mapping;
    Result result;
    double total_us = 0;
  };

  TileArray(Chip chip, Mode mode) : chip_(std::move(chip)), mode_(mode) {}

  const Chip& chip() const { return chip_; }
  /// A launch in this array's mode, with nothing bound yet.
  Launch launch() const;

  /// The mapping that `make` gave when `key` was first seen.
  std::shared_ptr<const Mapping> mapped(const std::string& key,
                                        const std::function<Mapping()>& make);
  void run(const std::shared_ptr<const Mapping>& mapping, const Launch& launch);

  double modelled_us() const { return modelled_us_; }
  Index launches() const { return launches_; }
  /// The design that has taken the most time. It has no mapping if nothing has run.
  const Account& longest() const { return longest_; }
  /// A track for each core and mover, with the launches back to back from time 0.
  std::vector<starling::Track> take_trace();
  /// Whether the trace lacks the later launches.
  bool trace_is_full() const;

 private:
  void trace(const Mapping& mapping, const Result& result);

  Chip chip_;
  Mode mode_;
  std::map<std::string, std::shared_ptr<const Mapping>> mappings_;
  std::map<std::shared_ptr<const Mapping>, double> totals_;
  Account longest_;
  double modelled_us_ = 0;
  Index launches_ = 0;
  std::map<std::string, std::size_t> track_numbers_;
  std::vector<starling::Track> tracks_;
  Index spans_ = 0;
};

}  // namespace starling::npu
