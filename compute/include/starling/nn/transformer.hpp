#pragma once

// The operators of a language model, as nodes for a graph. Their tensors have a row of floats for
// each token. A result's bits depend neither on the threads, nor on the other tokens of the batch,
// nor on which rows of a matrix or which heads are computed together.

#include <starling/nn/coding.hpp>
#include <starling/nn/operator.hpp>

namespace starling::nn {

/// The weights that whole blocks stand for.
void decode(Coding coding, std::span<const std::byte> blocks, std::span<float> weights);

/// A matrix with a row for each output, in memory that belongs to someone else. It stays in its
/// coding, but lies in the order in which the kernels read it.
struct Weights {
  /// So many rows lie side by side, and room is taken in whole panels.
  static constexpr Index panel_rows = 16;

  Coding coding = Coding::f32;
  Index rows = 0;
  Index columns = 0;
  std::byte* data = nullptr;      ///< `bytes()` of them, on a multiple of 64.
  std::span<const float> biases;  ///< One for each row, or none.

  Index bytes() const;
  /// Stores rows as GGUF has them, from row `first` on, which is a multiple of `panel_rows`.
  void store(Index first, std::span<const std::byte> coded_rows) const;
};

/// Has an output for each matrix: the rows of `x` times its transpose, plus its biases. For a
/// quantised matrix, `x` is first rounded to eight bits, with a scale for each 32 elements.
Node project(Value x, std::vector<Weights> matrices);

/// Divides each run of as many elements as there are gains by its root mean square, and multiplies
/// it by the gains. They must outlive the program.
Node rms_norm(Value x, std::span<const float> gains, float epsilon);

/// gate × sigmoid(gate) × up.
Node swiglu(Value gates, Value ups);

/// x + change. It is ONNX's Add without broadcasting, as setting that up takes longer than adding
/// one token's row.
Node add_residual(Value x, Value change);

/// For each of `tokens` positions from the integer `first` on, the cosines and then the sines of
/// the position times each frequency, all multiplied by `gain`.
Node rotation_angles(Value first, Index tokens, std::vector<double> frequencies, double gain = 1);

/// Which elements of a head turn together: neighbours, or one from each half of those that turn.
enum class Pairing : std::uint8_t { neighbours, halves };

/// The rotary position embedding: turns pairs of elements in each head by `rotation_angles`.
Node rotate(Value heads, Value angles, Index head_size, Pairing pairing);

/// The keys and values of the tokens so far, in half precision, for some of a layer's heads.
class KeyValueCache {
 public:
  /// Query head h reads the keys and values of head h / `group`.
  struct Heads {
    Range queries;
    Index group = 1;
    Index size = 0;

    Range keys() const;
  };

  KeyValueCache(Heads heads, Index context);

  static Index bytes_for(Heads heads, Index context);

  const Heads& heads() const { return heads_; }
  Index context() const { return context_; }
  std::uint16_t* keys(Index head) { return &halves_(2 * head, 0); }
  std::uint16_t* values(Index head) { return &halves_(2 * head + 1, 0); }

 private:
  Heads heads_;
  Index context_;
  Grid<std::uint16_t> halves_;
};

/// Enters the keys and values in the cache, at the positions from the integer `first` on, and gives
/// softmax(q Kᵀ / √size) V for each query, over the positions up to its own.
Node attend(Value queries, Value keys, Value values, Value first, KeyValueCache& cache);

}  // namespace starling::nn
