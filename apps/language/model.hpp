#pragma once

#include <functional>
#include <optional>
#include <span>

#include <starling/app.hpp>
#include <starling/io/gguf.hpp>

#include "tokenizer.hpp"

namespace starling::language {

/// The options that say how a model is spread over the ranks. Only rank 0's contexts count.
struct ModelOptions {
  std::optional<Index> context;       ///< Without it, what the memory allows.
  Index least_context = 1;            ///< The tokens that the caller knows it needs room for.
  std::optional<Index> most_context;  ///< The tokens that it knows to be enough.
  std::string split = "auto";
  bool even_shares = false;
  std::string route = "auto";
  std::string cache;
  double cache_gigabytes = 8;

  void declare(Options& options);
};

/// Rank 0's hold on a model whose weights lie on all ranks. Call it from the main thread. Logits
/// are always finite: weights that give others are refused as damaged.
class Model {
 public:
  using Logits = std::span<const float>;

  virtual ~Model() = default;

  /// The most tokens that a text may have.
  virtual Index context() const = 0;
  /// How many of the first tokens of `text` the model has in mind. They are not read again.
  virtual Index known_tokens(std::span<const Token> text) const = 0;
  /// The logits of the token that follows `text`, valid until the next call. `goes_on` is asked
  /// between batches of tokens, and if it says no, the result is empty.
  virtual Logits predict(std::span<const Token> text,
                         const std::function<bool()>& goes_on = {}) = 0;
  /// Calls `take` with each place of `text` from `first` on, and the logits that follow it.
  virtual void predict_each(std::span<const Token> text, Index first,
                            const std::function<void(Index, Logits)>& take) = 0;
};

/// Collective. Spreads the model of rank 0's `file` over the ranks, and calls `use` on rank 0 while
/// the others compute for it. Their `file` is null. Tells the user of the split, and adds its keys
/// to the report.
void with_model(Job& job, const GgufFile* file, const ModelOptions& options,
                const std::function<void(Model&)>& use);

}  // namespace starling::language
