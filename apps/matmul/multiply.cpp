// Each layer multiplies its parts of K by SUMMA (van de Geijn and Watts): for every panel, the
// holders broadcast A along the rows and B along the columns, and all add to their blocks of C.
#include "matmul/multiply.hpp"

namespace starling::matmul {
namespace {

/// The ranks whose seats differ from `seat` in one coordinate only.
World line_through(const World& world, const Plan& plan, Seat seat, int Seat::*axis, int length) {
  std::vector<int> ranks;
  for (seat.*axis = 0; seat.*axis < length; ++(seat.*axis)) ranks.push_back(plan.rank_at(seat));
  return world.subset(ranks);
}

/// Gives all ranks of `line` a block that `holder` has in its share.
template <class T>
View<const T> broadcast(const World& line, int holder, Share<T>& share, Block block,
                        Grid<T>& buffer) {
  const bool holds = line.rank() == holder;
  if (!holds) buffer.reshape(block.rows.size(), block.columns.size());
  Grid<T>& values = holds ? share.find(block.rows.begin, block.columns.begin)->values : buffer;
  line.broadcast(values.values(), holder);
  return values.view();
}

template <class T>
void add(std::span<const T> term, View<T> sum) {
  std::transform(term.begin(), term.end(), sum.data(), sum.data(), std::plus<>());
}

}  // namespace

Neighbours::Neighbours(const World& world, const Plan& plan, Seat place)
    : seat(place),
      block(plan.block_of(seat)),
      row(line_through(world, plan, seat, &Seat::column, plan.columns)),
      column(line_through(world, plan, seat, &Seat::row, plan.rows)),
      stack(line_through(world, plan, seat, &Seat::layer, plan.layers)) {}

template <class T>
Multiplication<T>::Multiplication(Job& job, const Plan& plan, Seat seat, Shares<T>& shares)
    : job_(job), plan_(plan), neighbours_(job.world, plan, seat), shares_(shares) {
  const Block block = neighbours_.block;
  if (plan.parts > 1) term_.reshape(block.rows.size(), block.columns.size());
}

template <class T>
void Multiplication<T>::run() {
  const int layer = neighbours_.seat.layer;
  if (layer > 0) {
    for (int part = layer; part < plan_.parts; part += plan_.layers) {
      multiply_part(part, term_.view());
      neighbours_.stack.send(term_.values(), 0);
    }
    return;
  }
  // The parts are added in ascending order, whichever layers computed them.
  const View<T> c = shares_.c.pieces().front().values.view();
  multiply_part(0, c);
  for (int part = 1; part < plan_.parts; ++part) {
    if (part % plan_.layers == 0) {
      multiply_part(part, term_.view());
    } else {
      neighbours_.stack.receive_into(term_.values(), part % plan_.layers);
    }
    add<T>(term_.values(), c);
  }
}

template <class T>
void Multiplication<T>::multiply_part(int part, View<T> c) {
  const std::vector<Panel> panels = plan_.panels_of(part);
  fetch(panels.front(), stages_[0]);
  for (std::size_t i = 0; i < panels.size(); ++i) {
    const auto compute = [&] { multiply(stages_[i % 2], c, i > 0); };
    if (i + 1 < panels.size()) {
      job_.world.overlap([&] { fetch(panels[i + 1], stages_[(i + 1) % 2]); }, compute);
    } else {
      compute();
    }
  }
}

template <class T>
void Multiplication<T>::fetch(const Panel& panel, Stage& stage) {
  const auto& [seat, block, row, column, stack] = neighbours_;
  stage.a = broadcast(row, panel.a_column, shares_.a, {block.rows, panel.ks}, stage.a_buffer);
  stage.b = broadcast(column, panel.b_row, shares_.b, {panel.ks, block.columns}, stage.b_buffer);
}

/// A wide panel goes to the device in slices, between which the progress bar moves.
template <class T>
void Multiplication<T>::multiply(const Stage& stage, View<T> c, bool accumulate) {
  constexpr Index multiply_adds = Index{1} << 30;
  const Index step = round_up(multiply_adds / (c.rows() * c.columns()) + 1, 1024);
  const Range whole{0, stage.a.columns()};
  for (Index k = 0; k < whole.end; k += step) {
    const Range ks = Range{k, k + step}.within(whole);
    job_.device.run(MatrixProduct<T>{.a = stage.a.part({0, c.rows()}, ks),
                                     .b = stage.b.part(ks),
                                     .c = c,
                                     .accumulate = accumulate || k > 0});
    job_.progress.advance(ks.size());
  }
}

template class Multiplication<float>;
template class Multiplication<double>;

}  // namespace starling::matmul
