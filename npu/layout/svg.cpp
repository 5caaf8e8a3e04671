#include <fmt/core.h>

#include <array>
#include <set>

#include "layout/floorplan.hpp"

namespace starling::npu {
namespace {

constexpr double lane_width = 4.5;  // from stream to stream
constexpr std::size_t line_letters = 33;

constexpr std::array colours{"#0072b2", "#d55e00", "#009e73", "#c2569a",
                             "#a67c00", "#52606d", "#6a3d9a", "#8c564b"};
constexpr std::array fills{"#e8e8ec", "#fdf0d5", "#e3f0fa"};  // by role

/// Text that stays text in XML, cut to a number of letters.
std::string escaped(std::string_view text, std::size_t letters = 400) {
  std::string safe;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if ((byte & 0xc0) != 0x80 && letters-- == 0) return safe + "…";
    if (c == '<' || c == '>' || c == '&') {
      safe += fmt::format("&#{};", int{byte});
    } else {
      safe += byte < ' ' ? ' ' : c;
    }
  }
  return safe;
}

/// Gives each FIFO the colour that is rarest in the tiles of its ends, where lines cross the most.
std::vector<std::size_t> colours_of(const Mapping& mapping) {
  std::vector<std::set<int>> ends(mapping.graph.fifos.size());
  for (const Mover& mover : mapping.movers) {
    ends[mover.fifo].insert(mapping.chip.index_of(mover.tile));
  }
  std::map<std::pair<int, std::size_t>, int> uses;  // by tile and colour
  std::vector<std::size_t> chosen;
  for (const std::set<int>& tiles : ends) {
    const auto clashes = [&](std::size_t colour) {
      int count = 0;
      for (const int tile : tiles) count += uses[{tile, colour}];
      return count;
    };
    std::size_t best = chosen.size() % colours.size();
    for (std::size_t colour = 0; colour < colours.size(); ++colour) {
      if (clashes(colour) < clashes(best)) best = colour;
    }
    for (const int tile : tiles) ++uses[{tile, best}];
    chosen.push_back(best);
  }
  return chosen;
}

/// Gives each FIFO the lowest lane that no other has at any of its switches.
std::vector<int> lanes_of(const Mapping& mapping) {
  std::vector<std::vector<int>> routes(mapping.graph.fifos.size());
  for (const Hop& hop : mapping.hops) {
    routes[hop.fifo].push_back(mapping.chip.index_of(hop.tile));
  }
  std::set<std::pair<int, int>> taken;
  std::vector<int> lanes;
  for (const std::vector<int>& route : routes) {
    int lane = 0;
    while (std::ranges::any_of(route, [&](int tile) { return taken.contains({tile, lane}); }))
      ++lane;
    for (const int tile : route) taken.emplace(tile, lane);
    lanes.push_back(lane);
  }
  return lanes;
}

class Picture {
 public:
  Picture(const Mapping& mapping, const Result* result)
      : mapping_(mapping),
        chip_(mapping.chip),
        result_(result),
        plan_(mapping, result),
        colours_(colours_of(mapping)) {}

  std::string draw() {
    svg_ = fmt::format(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{0}\" height=\"{1}\" viewBox=\"0 0 {0} "
        "{1}\" font-family=\"DejaVu Sans, Verdana, sans-serif\" font-size=\"10\">\n"
        "<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n",
        std::max(plan_.size.x, 900.0), plan_.size.y + page_margin / 2);
    draw_heading();
    for (const auto& [at, box] : plan_.boxes) draw_tile(box);
    if (chip_.has_streams()) draw_streams();
    draw_sharing();
    return svg_ + "</svg>\n";
  }

 private:
  const char* colour_of(int fifo) const { return fifo < 0 ? "#222" : colours[colours_[fifo]]; }

  void text(Point at, const std::string& words, std::string_view colour,
            std::string_view style = "") {
    svg_ += fmt::format("<text x=\"{:.1f}\" y=\"{:.1f}\" fill=\"{}\" {}>{}</text>\n", at.x, at.y,
                        colour, style, words);
  }

  void rectangle(Point corner, Point size, std::string_view fill, std::string_view style = "") {
    svg_ += fmt::format("<rect x=\"{}\" y=\"{}\" width=\"{:.1f}\" height=\"{}\" fill=\"{}\" {}/>\n",
                        corner.x, corner.y, size.x, size.y, fill, style);
  }

  void line(Point from, Point to, int fifo, double width = 1.6) {
    const Fifo& drawn = mapping_.graph.fifos[fifo];
    svg_ += fmt::format(
        "<path d=\"M{:.1f} {:.1f}L{:.1f} {:.1f}\" stroke=\"{}\" stroke-width=\"{}\"{}>"
        "<title>{}</title></path>\n",
        from.x, from.y, to.x, to.y, colour_of(fifo), width,
        drawn.transport == Transport::packets ? " stroke-dasharray=\"5 2\"" : "",
        escaped(drawn.name));
  }

  void arrowhead(Point tip, Point along, double size, int fifo) {
    const Point back{tip.x - size * along.x, tip.y - size * along.y};
    const Point half{0.45 * size * along.y, 0.45 * size * along.x};
    svg_ += fmt::format("<path d=\"M{:.1f} {:.1f}L{:.1f} {:.1f}L{:.1f} {:.1f}z\" fill=\"{}\"/>\n",
                        tip.x, tip.y, back.x + half.x, back.y + half.y, back.x - half.x,
                        back.y - half.y, colour_of(fifo));
  }

  void draw_heading() {
    const std::string& name = mapping_.graph.name;
    std::string title = (name.empty() ? "A graph" : name) + " on " + chip_.name;
    if (plan_.columns < chip_.columns) {
      title += fmt::format(", in {} of its {} columns", plan_.columns, chip_.columns);
    }
    text({page_margin, 32}, escaped(title), "#111", R"(font-size="17" font-weight="bold")");
    text({page_margin, 54},
         std::string("Kernels and relays are bold, and buffers show depth × bytes. ") +
             (chip_.has_streams() ? "Lines are streams, dashed for packets, from a dot to an "
                                    "arrow. Wide arrows are neighbour memory."
                                  : "Below them, each FIFO names the pipe that moves it. The "
                                    "cores share only global memory."),
         "#555");
    if (result_ == nullptr) return;
    text({page_margin, 74},
         escaped(fmt::format("Modelled time: {:.2f} µs. Modelled bottleneck: {}.",
                             result_->modelled_us, result_->bottleneck)),
         "#111");
  }

  void draw_tile(const Box& box) {
    const TileKind& kind = chip_.kind_at(box.tile);
    const bool is_idle = box.captions.empty();
    rectangle(box.corner, {tile_width, box.height},
              is_idle ? "#fafafa" : fills[static_cast<std::size_t>(kind.role)],
              is_idle ? R"(rx="6" stroke="#ddd")" : R"(rx="6" stroke="#789")");
    const double x = box.corner.x;
    double y = box.corner.y + line_height;
    text({x + 8, y}, escaped(kind.name, 20) + " " + text_of(box.tile), "#777");
    for (const auto& [left, right, fifo, bold, filled] : box.captions) {
      y += line_height;
      if (filled >= 0) {
        rectangle({x + 5, y - 10}, {tile_width - 10, 12}, "white");
        rectangle({x + 5, y - 10}, {filled * (tile_width - 10), 12}, "#b9d8b2");
      }
      const std::size_t letters = std::min<std::size_t>(right.size(), 16);
      text({x + 8, y}, escaped(left, line_letters - letters - (bold ? 4 : 1)), colour_of(fifo),
           bold ? R"(font-weight="bold")" : "");
      if (letters == 0) continue;
      text({x + tile_width - 9, y}, escaped(right, letters), colour_of(fifo),
           R"(text-anchor="end")");
    }
  }

  /// A tile's switch lies off its lower right corner, and its movers on its right edge.
  void draw_streams() {
    const std::vector<int> lanes = lanes_of(mapping_);
    const double count = lanes.empty() ? 1 : std::ranges::max(lanes) + 1;
    const auto switch_of = [&](Tile tile, int fifo) {
      const Box& box = plan_.at(tile);
      const double offset = 12 + std::min(lane_width, (tile_gap - 16) / count) * lanes[fifo];
      return Point{box.corner.x + tile_width + offset, box.corner.y + box.height + offset};
    };
    const std::vector<Hop>& hops = mapping_.hops;
    std::vector<std::vector<double>> levels(hops.size());  // that each hop's upright must join
    for (std::size_t index = 0; index < mapping_.movers.size(); ++index) {
      const Mover& mover = mapping_.movers[index];
      const Point edge{plan_.at(mover.tile).corner.x + tile_width, plan_.level_of(mapping_, index)};
      line(edge, {switch_of(mover.tile, mover.fifo).x, edge.y}, mover.fifo);
      if (mover.sends) {
        levels[mover.outlet].push_back(edge.y);
        svg_ += fmt::format("<circle cx=\"{:.1f}\" cy=\"{:.1f}\" r=\"3\" fill=\"{}\"/>\n", edge.x,
                            edge.y, colour_of(mover.fifo));
      } else {
        arrowhead({edge.x - 4, edge.y}, {-1, 0}, 9, mover.fifo);
      }
    }
    for (std::size_t index = 0; index < hops.size(); ++index) {
      const auto& [tile, fifo, nexts, movers] = hops[index];
      for (const int mover : movers) levels[index].push_back(plan_.level_of(mapping_, mover));
      for (const int next : nexts) {
        const Tile other = hops[next].tile;
        const Point joint = switch_of({tile.column, std::max(tile.row, other.row)}, fifo);
        levels[index].push_back(joint.y);
        levels[next].push_back(joint.y);
        if (other.row == tile.row) line(joint, switch_of(other, fifo), fifo);
      }
    }
    for (std::size_t index = 0; index < hops.size(); ++index) {
      const double x = switch_of(hops[index].tile, hops[index].fifo).x;
      const auto [top, bottom] = std::ranges::minmax(levels[index]);
      line({x, top}, {x, bottom}, hops[index].fifo);
    }
  }

  /// An arrow the way the data goes, between a core and a neighbour's memory.
  void draw_shared(Tile from, Tile to, FifoId id) {
    if (from == to) return;
    const int fifo = static_cast<int>(id);
    const Point along{1.0 * (to.column - from.column), 1.0 * (from.row - to.row)};
    const Box& box = plan_.at({std::min(from.column, to.column), std::max(from.row, to.row)});
    const bool sideways = from.row == to.row;
    const double shift = 16.0 * (arrows_[{&box, sideways}]++ % 4);
    const double half = tile_gap / 2;
    const Point middle = sideways
                             ? Point{box.corner.x + tile_width + half, box.corner.y + 9 + shift}
                             : Point{box.corner.x + 40 + shift, box.corner.y + box.height + half};
    const auto point = [&](double by) {
      return Point{middle.x + by * along.x, middle.y + by * along.y};
    };
    line(point(-half), point(half - 14), fifo, 6);
    arrowhead(point(half), along, 15, fifo);
  }

  void draw_sharing() {
    for (std::size_t k = 0; k < mapping_.kernels.size(); ++k) {
      const Kernel& kernel = mapping_.graph.kernels[k];
      const PlacedKernel& placed = mapping_.kernels[k];
      for (std::size_t port = 0; port < placed.inputs.size(); ++port) {
        draw_shared(mapping_.buffers[placed.inputs[port]].tile, placed.tile,
                    kernel.inputs[port].fifo);
      }
      for (std::size_t port = 0; port < placed.outputs.size(); ++port) {
        draw_shared(placed.tile, mapping_.buffers[placed.outputs[port]].tile,
                    kernel.outputs[port].fifo);
      }
    }
  }

  const Mapping& mapping_;
  const Chip& chip_;
  const Result* result_;
  Floorplan plan_;
  std::vector<std::size_t> colours_;                   // by FIFO
  std::map<std::pair<const Box*, bool>, int> arrows_;  // in each gap so far
  std::string svg_;
};

}  // namespace

std::string layout_svg(const Mapping& mapping, const Result* result) {
  return Picture(mapping, result).draw();
}

}  // namespace starling::npu
