#include "sampler.hpp"

#include <algorithm>
#include <cmath>

#include <starling/effort.hpp>

namespace starling::language {

void Sampling::declare(Options& options) {
  options.add("temperature", temperature, "T", "How much is left to chance; 0 takes the likeliest")
      .within(0, 100);
  options.add("top-p", top_p, "P", "Draw among the likeliest tokens that make up this probability")
      .within(0, 1);
}

// A higher logit is rare, and a search for the next one takes fewer instructions than max_element.
Token likeliest(std::span<const float> logits) {
  auto best = logits.begin();
  for (auto next = best; next != logits.end();) {
    best = next++;
    next = std::find_if(next, logits.end(), [&](float logit) { return logit > *best; });
  }
  return static_cast<Token>(best - logits.begin());
}

// Weights are integers, with 2^31 for the likeliest token, so their sums are exact. Most tokens
// would round to nothing, and are passed over without an exponential.
std::uint64_t Sampler::weigh(std::span<const float> logits, float highest) {
  const auto sharpness = static_cast<float>(1 / std::max(sampling_.temperature, 1e-30));
  const auto lowest = static_cast<float>(highest - 31 * std::log(2.0) * sampling_.temperature);
  std::uint64_t total = 0;
  candidates_.clear();
  for (const float& logit : logits) {
    if (logit < lowest) continue;
    const auto weight =
        static_cast<std::uint32_t>(0x1p31F * std::exp((logit - highest) * sharpness));
    candidates_.push_back({weight, static_cast<Token>(&logit - logits.data())});
    total += weight;
  }
  return total;
}

// Nothing is sorted. A token is drawn from all, and is in the nucleus if the likelier ones fall
// short of `top_p`. If not, the draw is repeated among those, which have about half the weight.
Token Sampler::draw(std::span<const float> logits, Index place) {
  const Effort scanning("likeliest_token", std::ssize(logits));
  const Token best = likeliest(logits);
  if (sampling_.temperature == 0) return best;
  const Effort drawing("draw_token", std::ssize(logits));
  std::uint64_t total = weigh(logits, logits[best]);
  const double nucleus = sampling_.top_p * static_cast<double>(total);
  for (Random random(seed_, place); total > 0;) {
    auto next = candidates_.begin();
    for (std::uint64_t left = random.bits() % total; left >= next->weight; ++next) {
      left -= next->weight;
    }
    const Candidate drawn = *next;
    std::erase_if(candidates_, [&](const Candidate& other) {
      return other.weight == drawn.weight ? other.token >= drawn.token
                                          : other.weight < drawn.weight;
    });
    total = 0;
    for (const Candidate& likelier : candidates_) total += likelier.weight;
    if (static_cast<double>(total) < nucleus) return drawn.token;
  }
  return best;
}

}  // namespace starling::language
