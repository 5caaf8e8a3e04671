#pragma once

#include <span>
#include <vector>

#include <starling/options.hpp>
#include <starling/random.hpp>

#include "tokenizer.hpp"

namespace starling::language {

struct Sampling {
  double temperature = 0.8;  ///< 0 takes the likeliest token.
  double top_p = 0.95;

  void declare(Options& options);
};

/// The first of the highest logits.
Token likeliest(std::span<const float> logits);

/// Draws tokens from the nucleus: the fewest likeliest tokens whose probabilities reach `top_p`.
class Sampler {
 public:
  Sampler(Sampling sampling, std::uint64_t seed) : sampling_(sampling), seed_(seed) {}

  /// The token at `place` of a text. It depends on no earlier call, so a run can resume anywhere.
  Token draw(std::span<const float> logits, Index place);

 private:
  struct Candidate {
    std::uint32_t weight;
    Token token;
  };

  std::uint64_t weigh(std::span<const float> logits, float highest);

  Sampling sampling_;
  std::uint64_t seed_;
  std::vector<Candidate> candidates_;
};

}  // namespace starling::language
