#include "dnn/training.hpp"

#include <fmt/core.h>

#include <cmath>

#include "cluster/timeline.hpp"
#include "core/checksum.hpp"

namespace starling::dnn {
namespace {

constexpr std::uint32_t checkpoint_version = 1;
// A loss this high is on its way to NaN, and must not replace a checkpoint worth resuming.
constexpr double exploded_loss = 1000;

/// The learning rate is left out, so that a run that diverged can go on with a lower one.
std::uint64_t fingerprint_of(const Dataset& data, const Split& split, const Recipe& recipe) {
  ByteWriter options;
  options.put_all(recipe.widths);
  options.put(std::array{recipe.epochs, recipe.batch, static_cast<Index>(recipe.optimizer),
                         static_cast<Index>(recipe.cosine), static_cast<Index>(recipe.seed)});
  options.put(std::array{recipe.momentum, recipe.weight_decay});
  std::uint64_t hash = checksum(options.take());
  hash = checksum(std::as_bytes(std::span(data.samples.bytes)), hash);
  hash = checksum(std::as_bytes(std::span(data.samples.reals)), hash);
  hash = checksum(std::as_bytes(std::span(data.labels)), hash);
  return checksum(std::as_bytes(std::span(split.training)), hash);
}

bool is_finite(Network& network) {
  return std::ranges::all_of(network, [](Layer& layer) {
    return std::ranges::all_of(layer.storage(layer.all()),
                               [](float x) { return std::isfinite(x); });
  });
}

}  // namespace

Training::Training(Job& job, const Dataset& data, const Split& split, const Recipe& recipe,
                   const CheckpointSettings& settings, std::optional<Parallel> parallel,
                   const Cluster& cluster)
    : job_(job),
      data_(data),
      split_(split),
      recipe_(recipe),
      feed_(Feed::standardized(data, split.training)),
      batches_(split.training, recipe.batch, recipe.seed),
      network_(recipe.initial_network()),
      checkpoint_(job.world, settings, "train", checkpoint_version,
                  [&data, &split, &recipe] { return fingerprint_of(data, split, recipe); }),
      portions_(job.world.size(), job.world.size()) {
  const StepCosts costs = step_costs(recipe.widths, recipe.batch, cluster);
  // Only one of the schemes gives the same weights on any cluster, so it wins a close call.
  if (costs.data_parallel < 0.95 * costs.model_parallel) place_.parallel = Parallel::data;

  const Bytes saved = checkpoint_.load(job.warn).value_or(Bytes());
  ByteReader state(saved);
  bool resumes = !saved.empty();
  if (resumes) resume_place(state, settings.path);
  job.world.broadcast(resumes);
  job.world.broadcast(place_);
  job.world.broadcast(history_);
  place_.learning_rate = recipe.learning_rate;
  place_.parallel = parallel.value_or(place_.parallel);
  scheme_ = place_.parallel == Parallel::model
                ? make_model_parallel(job, network_, feed_)
                : make_data_parallel(job, network_, feed_, recipe.batch, cluster.overlaps);
  if (!resumes) return;
  scheme_->restore(state);
  resumed_from_ = last_saved_ = place_.step;
}

Network Training::run(bool even_shares) {
  job_.progress.start("train", recipe_.steps, place_.step);
  checkpoint_.begin();
  Balancer balancer(job_.world, !even_shares);
  while (place_.step < recipe_.steps) {
    const double started = seconds_now();
    const Score score = scheme_->forward(batches_.at(place_.step));
    if (!std::isfinite(score.loss)) refuse_divergence();
    // Here the weights have just proved themselves on a batch, and have not yet changed.
    if (checkpoint_.due() && score.mean_loss() < exploded_loss) save();
    scheme_->backward(recipe_.rule_at(place_.step));
    scheme_->balance(balancer);
    place_.this_epoch.add(score);
    place_.seconds += seconds_now() - started;
    show_progress();
    if (++place_.step % batches_.per_epoch() == 0) finish_epoch();
  }
  if (!is_finite(network_)) refuse_divergence();
  if (checkpoint_.enabled() && last_saved_ != place_.step &&
      history_.back().training.mean_loss() < exploded_loss) {
    save();
  }
  checkpoint_.end();
  scheme_.reset();
  feed_.fold_into(network_.front());
  if (!is_finite(network_)) refuse_divergence();
  return std::move(network_);
}

std::vector<Verdict> Training::verdicts_on(const Network& network, const Feed& feed,
                                           Picks picks) const {
  const Range own = in_proportion(std::ssize(picks), fractions_of(portions_))[job_.world.rank()];
  const auto stay_in_touch = [&](Index /*samples*/) { job_.progress.advance(0); };
  return job_.world.all_gather(
      classify(job_.device, network, feed, part_of(picks, own), stay_in_touch));
}

void Training::finish_epoch() {
  scheme_->synchronize();
  portions_ = scheme_->portions();
  const Score test =
      Score::of(verdicts_on(network_, feed_, split_.test), feed_.labels(split_.test));
  if (!std::isfinite(test.loss)) refuse_divergence();
  history_.push_back({std::exchange(place_.this_epoch, {}), test});
}

void Training::show_progress() {
  std::string detail = fmt::format("epoch {}/{} loss {:.3f}", history_.size() + 1, recipe_.epochs,
                                   place_.this_epoch.mean_loss());
  if (!history_.empty() && !split_.test.empty()) {
    detail += fmt::format(" test {:.1f}%", 100 * history_.back().test.accuracy());
  }
  job_.progress.describe(std::move(detail));
  job_.progress.advance();
}

void Training::save() {
  const PhaseScope phase(Phase::write);
  ByteWriter state;
  state.put(place_);
  state.put_all(history_);
  scheme_->save(state);
  checkpoint_.save(state.take());
  last_saved_ = place_.step;
}

void Training::resume_place(ByteReader& state, const std::string& path) {
  place_ = state.get<Place>();
  history_ = state.get_all<Epoch>();
  if (place_.learning_rate == recipe_.learning_rate) return;
  if (place_.learning_rate < recipe_.learning_rate || place_.step == recipe_.steps) {
    throw InputError(
        fmt::format("the checkpoint {} is from other options, with --learning-rate {}; "
                    "remove it or give --checkpoint another path",
                    path, place_.learning_rate));
  }
  job_.warn(fmt::format("the checkpoint {} was trained with --learning-rate {}; going on with {}",
                        path, place_.learning_rate, recipe_.learning_rate));
}

void Training::refuse_divergence() const {
  const Index step = std::min(place_.step, recipe_.steps - 1);
  const std::string way_back =
      last_saved_
          ? fmt::format(", and the run resumes from the checkpoint of step {}", *last_saved_)
          : "";
  throw InputError(fmt::format(
      "training diverged: the loss became NaN or infinite at step {}, in epoch {}; give a "
      "--learning-rate below {}{}",
      step + 1, step / batches_.per_epoch() + 1, recipe_.learning_rate, way_back));
}

}  // namespace starling::dnn
