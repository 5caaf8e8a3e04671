#include <fmt/core.h>

#include <array>
#include <cmath>
#include <set>

#include <npu/mapping.hpp>

namespace starling::npu {
namespace {

constexpr double tile_width = 200;
constexpr double line_height = 14;
constexpr double gap = 56;    // between tiles, where the streams run
constexpr double lane = 4.5;  // between streams
constexpr double margin = 24;
constexpr double heading = 84;
constexpr std::size_t line_letters = 31;
constexpr std::size_t most_lines = 18;

constexpr std::array colours{"#0072b2", "#d55e00", "#009e73", "#cc79a7",
                             "#b58900", "#56a0d3", "#6a3d9a", "#8c564b"};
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

std::string size_of(Index bytes) {
  return bytes >= 1024 && bytes % 1024 == 0 ? fmt::format("{}K", bytes / 1024)
                                            : std::to_string(bytes);
}

const char* colour_of(int fifo) {
  return colours[static_cast<std::size_t>(fifo) % colours.size()];
}

struct Point {
  double x = 0;
  double y = 0;
};

/// A line of text in a tile.
struct Line {
  std::string left;
  std::string right;
  const char* colour = "#444";
  bool bold = false;
  double filled = -1;  ///< Of a bar behind it.
};

class Picture {
 public:
  Picture(const Mapping& mapping, const Result* result)
      : mapping_(mapping),
        chip_(mapping.chip),
        result_(result),
        lines_(chip_.columns * chip_.rows) {
    list_kernels();
    list_buffers();
    list_movers();
    measure();
  }

  std::string draw() {
    const double width = std::max(2 * margin + shown_columns_ * (tile_width + gap), 900.0);
    svg_ = fmt::format(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{0}\" height=\"{1}\" viewBox=\"0 0 {0} "
        "{1}\" font-family=\"DejaVu Sans, Verdana, sans-serif\" font-size=\"10\">\n"
        "<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n",
        width, height_);
    draw_heading();
    for (int column = 0; column < chip_.columns; ++column) {
      for (int row = 0; row < chip_.rows && slots_[column] >= 0; ++row) draw_tile({column, row});
    }
    if (chip_.has_streams()) draw_streams();
    draw_sharing();
    return svg_ + "</svg>\n";
  }

 private:
  std::vector<Line>& lines_at(Tile tile) { return lines_[tile.column * chip_.rows + tile.row]; }

  void list_kernels() {
    for (std::size_t k = 0; k < mapping_.kernels.size(); ++k) {
      lines_at(mapping_.kernels[k].tile)
          .push_back({mapping_.graph.kernels[k].name, "", "#111", true});
    }
    if (result_ == nullptr) return;
    for (const Track& track : result_->tracks) {
      if (track.kind != Track::Kind::core) continue;
      lines_at(*track.tile)
          .push_back({"modelled busy", fmt::format("{:.0f}%", 100 * track.utilisation), "#444",
                      false, track.utilisation});
    }
  }

  void list_buffers() {
    for (const Entry& entry : mapping_.ledger) {
      if (!entry.resource.starts_with("bytes of ")) continue;
      lines_at(entry.tile)
          .push_back({entry.resource.substr(9),
                      size_of(entry.used) + " / " + size_of(entry.available), "#444", false,
                      static_cast<double>(entry.used) / static_cast<double>(entry.available)});
    }
    std::map<std::string_view, int> fifos;
    for (const Fifo& fifo : mapping_.graph.fifos) fifos.emplace(fifo.name, fifos.size());
    for (const Buffer& buffer : mapping_.buffers) {
      if (buffer.use == Buffer::Use::state || buffer.use == Buffer::Use::stack) continue;
      const auto& memories = chip_.kind_at(buffer.tile).memories;
      const bool is_relay = buffer.use == Buffer::Use::relay;
      lines_at(buffer.tile)
          .push_back(
              {(memories.size() > 1 ? memories[buffer.memory].name + ": " : "") + buffer.name,
               fmt::format("{} × {}", buffer.depth, size_of(buffer.block)),
               is_relay ? "#111" : colour_of(fifos[buffer.name]), is_relay});
    }
  }

  void list_movers() {
    for (const Mover& mover : mapping_.movers) {
      const std::string& fifo = mapping_.graph.fifos[mover.fifo].name;
      if (chip_.has_streams() ? mover.transfer < 0 : !mover.sends) continue;
      lines_at(mover.tile).push_back({fifo, mover.name, colour_of(mover.fifo)});
    }
  }

  /// Large arrays leave out the columns that hold nothing. Each row is as high as its fullest tile.
  void measure() {
    slots_.assign(chip_.columns, chip_.columns > 8 ? -1 : 0);
    for (const Entry& entry : mapping_.ledger) slots_[entry.tile.column] = 0;
    for (const PlacedKernel& kernel : mapping_.kernels) slots_[kernel.tile.column] = 0;
    for (const Hop& hop : mapping_.hops) slots_[hop.tile.column] = 0;
    for (int& slot : slots_) slot = slot < 0 ? slot : shown_columns_++;
    tops_.resize(chip_.rows);
    heights_.resize(chip_.rows);
    height_ = heading + gap / 2;
    for (int row = chip_.rows - 1; row >= 0; --row) {
      std::size_t lines = 1;
      for (int column = 0; column < chip_.columns; ++column) {
        std::vector<Line>& list = lines_at({column, row});
        if (list.size() > most_lines) {
          list[most_lines - 1] = {fmt::format("and {} more", list.size() - most_lines + 1)};
          list.resize(most_lines);
        }
        lines = std::max(lines, list.size());
      }
      tops_[row] = height_;
      heights_[row] = line_height * static_cast<double>(lines + 1) + 10;
      height_ += heights_[row] + (chip_.has_streams() ? gap : gap / 2);
    }
  }

  Point corner(Tile tile) const {
    return {margin + slots_[tile.column] * (tile_width + gap), tops_[tile.row]};
  }

  void text(Point at, const std::string& words, const std::string& style) {
    svg_ += fmt::format("<text x=\"{:.1f}\" y=\"{:.1f}\" {}>{}</text>\n", at.x, at.y, style, words);
  }

  void draw_heading() {
    const std::string& name = mapping_.graph.name;
    std::string title = (name.empty() ? "A graph" : name) + " on " + chip_.name;
    if (shown_columns_ < chip_.columns) {
      title += fmt::format(": the {} of its {} columns in use", shown_columns_, chip_.columns);
    }
    text({margin, 30}, escaped(title), R"(font-size="17" font-weight="bold")");
    text({margin, 50},
         chip_.has_streams()
             ? "Kernels and relays are bold; buffers show depth × bytes. Lines are streams, dashed "
               "for packets, from a dot to an arrow. Wide arrows are neighbour memory."
             : "Kernels and relays are bold; buffers show depth × bytes. Below them, each FIFO "
               "names the pipe that moves it. The cores share only global memory.",
         R"(fill="#555")");
    if (result_ == nullptr) return;
    text({margin, 68},
         escaped(fmt::format("Modelled time {:.2f} µs. Bottleneck: {}", result_->modelled_us,
                             result_->bottleneck)),
         R"(fill="#111")");
  }

  void draw_tile(Tile tile) {
    const auto [x, y] = corner(tile);
    const TileKind& kind = chip_.kind_at(tile);
    const std::vector<Line>& lines = lines_at(tile);
    svg_ += fmt::format(
        "<rect x=\"{}\" y=\"{}\" width=\"{}\" height=\"{}\" rx=\"6\" fill=\"{}\" stroke=\"{}\"/>\n",
        x, y, tile_width, heights_[tile.row],
        lines.empty() ? "#fafafa" : fills[static_cast<std::size_t>(kind.role)],
        lines.empty() ? "#ddd" : "#789");
    double base = y + line_height;
    text({x + 8, base}, escaped(kind.name + " " + text_of(tile), line_letters), R"(fill="#888")");
    for (const Line& line : lines) {
      base += line_height;
      if (line.filled >= 0) {
        for (const auto& [share, fill] :
             {std::pair(1.0, "white"), std::pair(line.filled, "#b9d8b2")}) {
          svg_ +=
              fmt::format("<rect x=\"{}\" y=\"{}\" width=\"{:.1f}\" height=\"12\" fill=\"{}\"/>\n",
                          x + 5, base - 10, share * (tile_width - 10), fill);
        }
      }
      const std::string style =
          fmt::format("fill=\"{}\"{}", line.colour, line.bold ? " font-weight=\"bold\"" : "");
      const std::size_t right = std::min<std::size_t>(line.right.size(), 16);
      text({x + 8, base}, escaped(line.left, line_letters - right - (line.bold ? 4 : 1)), style);
      if (right == 0) continue;
      text({x + tile_width - 8, base}, escaped(line.right, right),
           fmt::format("fill=\"{}\" text-anchor=\"end\"", line.colour));
    }
  }

  /// Gives each FIFO the lowest lane that no other has at any of its switches.
  std::vector<int> lanes() const {
    std::vector<std::vector<int>> tiles(mapping_.graph.fifos.size());
    for (const Hop& hop : mapping_.hops) {
      tiles[hop.fifo].push_back(hop.tile.column * chip_.rows + hop.tile.row);
    }
    std::set<std::pair<int, int>> taken;
    std::vector<int> chosen;
    for (const std::vector<int>& route : tiles) {
      int free = 0;
      while (std::ranges::any_of(route, [&](int tile) { return taken.contains({tile, free}); }))
        ++free;
      for (const int tile : route) taken.emplace(tile, free);
      chosen.push_back(free);
    }
    return chosen;
  }

  static std::string arrow(Point tip, Point along, double size, const char* colour) {
    const Point back{tip.x - size * along.x, tip.y - size * along.y};
    const Point half{0.45 * size * along.y, 0.45 * size * along.x};
    return fmt::format("<path d=\"M{:.1f} {:.1f}L{:.1f} {:.1f}L{:.1f} {:.1f}z\" fill=\"{}\"/>\n",
                       tip.x, tip.y, back.x + half.x, back.y + half.y, back.x - half.x,
                       back.y - half.y, colour);
  }

  /// A tile's switch lies off its lower right corner. Movers meet it on the tile's right edge.
  void draw_streams() {
    const std::vector<int> lane_of = lanes();
    const int count = lane_of.empty() ? 1 : std::ranges::max(lane_of) + 1;
    const double pitch = std::min(lane, (gap - 16) / count);
    const auto switch_of = [&](Tile tile, int fifo) {
      const double offset = 12 + pitch * lane_of[fifo];
      return Point{corner(tile).x + tile_width + offset,
                   tops_[tile.row] + heights_[tile.row] + offset};
    };
    const auto line = [&](int fifo, const std::string& path) {
      const Fifo& drawn = mapping_.graph.fifos[fifo];
      svg_ += fmt::format(
          "<path d=\"{}\" fill=\"none\" stroke=\"{}\" "
          "stroke-width=\"1.6\"{}><title>{}</title></path>\n",
          path, colour_of(fifo),
          drawn.transport == Transport::packets ? " stroke-dasharray=\"5 2\"" : "",
          escaped(drawn.name));
    };
    // Where a route ends at a tile, it stops at the mover and not at the switch below it.
    std::map<std::string, std::vector<int>> ports;
    for (int index = 0; std::cmp_less(index, mapping_.movers.size()); ++index) {
      ports[text_of(mapping_.movers[index].tile)].push_back(index);
    }
    std::vector<double> levels(mapping_.movers.size());
    for (const auto& [tile, movers] : ports) {
      for (std::size_t k = 0; k < movers.size(); ++k) {
        const int row = mapping_.movers[movers[k]].tile.row;
        levels[movers[k]] = tops_[row] + heights_[row] * static_cast<double>(k + 1) /
                                             static_cast<double>(movers.size() + 1);
      }
    }
    // The heights that each hop must join: its movers', and those at which its links leave.
    std::vector<std::vector<double>> joins(mapping_.hops.size());
    for (std::size_t index = 0; index < mapping_.hops.size(); ++index) {
      for (const int mover : mapping_.hops[index].movers) joins[index].push_back(levels[mover]);
    }
    for (std::size_t index = 0; index < mapping_.movers.size(); ++index) {
      const Mover& mover = mapping_.movers[index];
      if (mover.sends) joins[mover.outlet].push_back(levels[index]);
      const Point edge{corner(mover.tile).x + tile_width, levels[index]};
      line(mover.fifo, fmt::format("M{:.1f} {:.1f}H{:.1f}", edge.x, edge.y,
                                   switch_of(mover.tile, mover.fifo).x));
      svg_ += mover.sends
                  ? fmt::format("<circle cx=\"{:.1f}\" cy=\"{:.1f}\" r=\"3\" fill=\"{}\"/>\n",
                                edge.x, edge.y, colour_of(mover.fifo))
                  : arrow({edge.x - 2, edge.y}, {-1, 0}, 8, colour_of(mover.fifo));
    }
    for (std::size_t index = 0; index < mapping_.hops.size(); ++index) {
      const Hop& hop = mapping_.hops[index];
      for (const int next : hop.hops) {
        const Tile other = mapping_.hops[next].tile;
        const Point from =
            switch_of({hop.tile.column, std::max(hop.tile.row, other.row)}, hop.fifo);
        joins[index].push_back(from.y);
        joins[next].push_back(from.y);
        if (other.row != hop.tile.row) continue;
        line(hop.fifo,
             fmt::format("M{:.1f} {:.1f}H{:.1f}", from.x, from.y, switch_of(other, hop.fifo).x));
      }
    }
    for (std::size_t index = 0; index < mapping_.hops.size(); ++index) {
      const Hop& hop = mapping_.hops[index];
      const auto [top, bottom] = std::ranges::minmax(joins[index]);
      line(hop.fifo,
           fmt::format("M{:.1f} {:.1f}V{:.1f}", switch_of(hop.tile, hop.fifo).x, top, bottom));
    }
  }

  /// An arrow, the way the data goes, for each block that a core finds in a neighbour's memory.
  void draw_shared(Tile from, Tile to, int fifo) {
    if (from == to) return;
    const Point along{static_cast<double>(to.column - from.column),
                      static_cast<double>(from.row - to.row)};
    const Tile first{std::min(from.column, to.column), std::max(from.row, to.row)};
    const double shift = 16.0 * (shared_[{first.column, first.row, along.x != 0}]++ % 8);
    const Point middle =
        along.x != 0
            ? Point{corner(first).x + tile_width + gap / 2, tops_[first.row] + 8 + shift}
            : Point{corner(first).x + 40 + shift, tops_[first.row] + heights_[first.row] + gap / 2};
    const double half = gap / 2 - 1;
    svg_ += fmt::format(
        "<path d=\"M{:.1f} {:.1f}l{:.1f} {:.1f}\" stroke=\"{}\" stroke-width=\"6\" opacity=\"0.7\">"
        "<title>{}</title></path>\n",
        middle.x - half * along.x, middle.y - half * along.y, (2 * half - 14) * along.x,
        (2 * half - 14) * along.y, colour_of(fifo), escaped(mapping_.graph.fifos[fifo].name));
    svg_ +=
        arrow({middle.x + half * along.x, middle.y + half * along.y}, along, 15, colour_of(fifo));
  }

  void draw_sharing() {
    for (std::size_t k = 0; k < mapping_.kernels.size(); ++k) {
      const Kernel& kernel = mapping_.graph.kernels[k];
      const PlacedKernel& placed = mapping_.kernels[k];
      for (std::size_t port = 0; port < placed.inputs.size(); ++port) {
        draw_shared(mapping_.buffers[placed.inputs[port]].tile, placed.tile,
                    static_cast<int>(kernel.inputs[port].fifo));
      }
      for (std::size_t port = 0; port < placed.outputs.size(); ++port) {
        draw_shared(placed.tile, mapping_.buffers[placed.outputs[port]].tile,
                    static_cast<int>(kernel.outputs[port].fifo));
      }
    }
  }

  const Mapping& mapping_;
  const Chip& chip_;
  const Result* result_;
  std::vector<std::vector<Line>> lines_;  // by tile
  std::vector<int> slots_;                // by column: its place in the picture, or -1
  int shown_columns_ = 0;
  std::vector<double> tops_;  // by row
  std::vector<double> heights_;
  double height_ = 0;
  std::map<std::tuple<int, int, bool>, int> shared_;
  std::string svg_;
};

}  // namespace

std::string layout_svg(const Mapping& mapping, const Result* result) {
  return Picture(mapping, result).draw();
}

}  // namespace starling::npu
