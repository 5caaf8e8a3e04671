#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

// Everhart's method of order 15 (1985), with the refinements of Rein and Spiegel (2015). Over one
// step, the acceleration is taken to be a polynomial through its values at eight Gauss-Radau nodes.
// That gives the positions at the nodes, which give better accelerations, until the two agree.

namespace starling::nbody {

constexpr std::size_t radau_nodes = 8;
using RadauWeights = std::array<double, radau_nodes>;

/// The polynomials are kept in Newton's form: term k is a multiple of (s - s₀) ... (s - sₖ₋₁),
/// where s is the share of the step.
struct RadauBasis {
  static const RadauBasis& get();

  /// Each term at `share`, integrated `times` times from 0.
  RadauWeights integrals(double share, int times) const;
  /// Row k: what each term of a step adds to term k of a next step that is `ratio` times as long.
  std::array<RadauWeights, radau_nodes> continuation(double ratio) const;

  RadauWeights nodes;
  /// Of each term, the factors of 1, s, s² and so on.
  std::array<RadauWeights, radau_nodes> powers;
  std::array<RadauWeights, radau_nodes> inverse_gaps;
  std::array<RadauWeights, radau_nodes> to_node;  ///< The double integrals up to each node.
  RadauWeights to_end;
  RadauWeights to_end_once;
};

/// Some bodies on their way. A `Row` has three coordinates for each.
template <class Row>
struct RadauPath {
  explicit RadauPath(const Row& zeros)
      : x(zeros),
        v(zeros),
        lost_x(zeros),
        lost_v(zeros),
        shift(zeros),
        pulled(zeros),
        before(zeros) {
    terms.fill(zeros);
  }

  /// Finds the polynomial of a step of length `h`. `pull(node, shift, accelerations)` gives those
  /// at the positions x + shift. Returns how often it was called.
  template <class Pull>
  int solve(double h, Pull pull) {
    const RadauBasis& basis = RadauBasis::get();
    predict(h);
    pull(0, lost_x, terms[0]);
    double last_change = HUGE_VAL;
    int rounds = 0;
    while (++rounds < 12) {
      before = terms[radau_nodes - 1];
      for (std::size_t node = 1; node < radau_nodes; ++node) {
        shift_by(basis.nodes[node], basis.to_node[node]);
        pull(node, shift, pulled);
        for (std::size_t k = 0; k < node; ++k) {
          const double inverse = basis.inverse_gaps[node][k];
          for (std::size_t i = 0; i < x.size(); ++i)
            pulled[i] = (pulled[i] - terms[k][i]) * inverse;
        }
        std::swap(terms[node], pulled);
      }
      // The changes shrink by about the same factor in each round, until they are rounding errors.
      const double change = relative_change();
      const double next = rounds == 1 ? change : change * change / last_change;
      if (!(next > 1e-14) || (rounds > 2 && change >= last_change)) break;
      last_change = change;
    }
    return 1 + 7 * rounds;
  }

  /// Goes to the end of the step that was solved. The sums carry what rounding has lost.
  void finish() {
    const RadauBasis& basis = RadauBasis::get();
    shift_by(1, basis.to_end);
    for (std::size_t i = 0; i < x.size(); ++i) {
      double mean = 0;
      for (std::size_t k = radau_nodes; k-- > 0;) mean += basis.to_end_once[k] * terms[k][i];
      add(x[i], lost_x[i], shift[i]);
      add(v[i], lost_v[i], lost_v[i] + length * mean);
    }
  }

  Row x, v;
  Row lost_x, lost_v;
  std::array<Row, radau_nodes> terms;
  double length = 0;  ///< Of the step that `terms` are of.

 private:
  static void add(double& sum, double& lost, double term) {
    const double old = sum;
    sum += term;
    const double taken = sum - old;
    lost = (old - (sum - taken)) + (term - taken);
  }

  /// A step that is much longer than the last starts from nothing.
  void predict(double h) {
    const double ratio = length == 0 ? 0 : h / length;
    const auto rows = RadauBasis::get().continuation(ratio < 4 ? ratio : 0);
    for (std::size_t k = 1; k < radau_nodes; ++k) {
      for (std::size_t i = 0; i < x.size(); ++i) terms[k][i] *= rows[k][k];
      for (std::size_t j = k + 1; j < radau_nodes; ++j) {
        for (std::size_t i = 0; i < x.size(); ++i) terms[k][i] += rows[k][j] * terms[j][i];
      }
    }
    length = h;
  }

  void shift_by(double share, const RadauWeights& weights) {
    const double h = length;
    for (std::size_t i = 0; i < x.size(); ++i) {
      double bend = 0;
      for (std::size_t k = radau_nodes; k-- > 0;) bend += weights[k] * terms[k][i];
      shift[i] = lost_x[i] + h * (share * v[i] + (share * lost_v[i] + h * bend));
    }
  }

  /// Of the last term, against the acceleration, for the body where that is largest.
  double relative_change() const {
    double most = 0;
    for (std::size_t first = 0; first < x.size(); first += 3) {
      double change = 0;
      double size = 0;
      for (std::size_t i = first; i < first + 3; ++i) {
        change += std::abs(terms[radau_nodes - 1][i] - before[i]);
        size += std::abs(terms[0][i]) + std::abs(terms[1][i]);
      }
      if (change > most * size && size > 0) most = change / size;
    }
    return most;
  }

  Row shift, pulled, before;
};

}  // namespace starling::nbody
