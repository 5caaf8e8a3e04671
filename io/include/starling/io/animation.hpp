#pragma once

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <starling/output_file.hpp>

namespace starling {

/// Where some bodies were at some moments, which are in the order to be shown.
struct Tracks {
  using Point = std::array<float, 3>;

  std::vector<double> masses;
  std::vector<std::string> names;  ///< One for each body, or none.
  std::vector<double> times;
  std::vector<Point> points;  ///< Those of every body at the first time, then at the next.
  double unit = 1;            ///< The length that 1 stands for in `points`.
  std::optional<std::size_t> followed;  ///< A body that stays in the middle of the film.
};

struct Viewpoint {
  std::string plane = "auto";  ///< "xy", "xz", "yz", or "auto" for the one that the bodies move in.
  std::optional<double> width;  ///< Left out, the film holds all but the bodies that escape.
};

/// A film of moving bodies with their trails, or of the density of a large crowd: a GIF, or a
/// video.
class Animation {
 public:
  static constexpr Index most_frames = 250;

  /// Throws an InputError at once if the file's extension is of no known format.
  explicit Animation(OutputFile& file);
  ~Animation();

  /// Completes the file, which the caller then commits. `frame_done` is called at most
  /// `most_frames` times.
  void draw(const Tracks& tracks, const Viewpoint& framing,
            const std::function<void()>& frame_done);

 private:
  class Reel;
  std::unique_ptr<Reel> reel_;
};

}  // namespace starling
