#include "forward.hpp"

namespace starling::language {

/// The transformer of Touvron and others, "LLaMA", 2023. A rank has some rows of each matrix, and
/// so computes some columns of each result.
nn::Value Forward::layers(Pass& pass, nn::Value x) {
  const Architecture::Outline& outline = model_.outline;
  const nn::Value angles = pass(nn::rotation_angles(pass.position(), pass.tokens(),
                                                    model_.frequencies, outline.rotation_gain));
  const auto norm = [&](nn::Value value, Range gains) {
    return gains.empty() ? value : pass(nn::rms_norm(value, model_[gains], outline.epsilon));
  };
  const auto rotate = [&](nn::Value heads) {
    return pass(nn::rotate(heads, angles, outline.head_size, outline.pairing));
  };

  for (std::size_t at = 0; at < caches_.size(); ++at) {
    const Architecture::Layer& layer = model_.layers[narrow<std::size_t>(stage_.layers.begin) + at];
    const auto project = [&](nn::Value value, auto... matrices) {
      return pass.each<sizeof...(matrices)>(nn::project(value, {share_(at, matrices)...}));
    };
    const auto add_to_x = [&](nn::Value value, Matrix matrix) {
      x = pass(nn::add_residual(x, pass.gather(project(value, matrix)[0], stage_.width)));
    };

    auto [q, k, v] = project(norm(x, layer.attention_norm), queries, keys, values);
    q = rotate(norm(q, layer.query_norm));
    k = rotate(norm(k, layer.key_norm));
    const nn::Value heard = pass(nn::attend(q, k, v, pass.position(), caches_[at]));
    add_to_x(pass.gather(heard, stage_.heads.scaled(outline.head_size)), mixer);

    const auto [gate, up] = project(norm(x, layer.feed_norm), gates, ups);
    add_to_x(pass.gather(pass(nn::swiglu(gate, up)), stage_.hidden), downs);
  }
  return x;
}

nn::Value Forward::output(Pass& pass, nn::Value x) const {
  x = pass(nn::rms_norm(x, model_[model_.outline.output_norm], model_.outline.epsilon));
  return pass(nn::project(x, {share_.output()}));
}

Forward::Forward(Job& job, const Architecture& model, const Arrangement& arrangement,
                 const Share& share)
    : job_(job),
      model_(model),
      stage_(arrangement.plan.stage_of(job.world.rank())),
      share_(share),
      team_(job.world, stage_.ranks),
      overlaps_(arrangement.overlaps) {
  for (Index layer = 0; layer < stage_.layers.size(); ++layer) {
    caches_.emplace_back(model.heads(stage_.heads[team_.member()]), arrangement.context);
  }
}

Pass& Forward::pass_for(Purpose purpose, Index first, View<const float> x) {
  // One pass for single tokens, and one for the latest size of batch.
  std::unique_ptr<Pass>& pass = passes_[{purpose, x.rows() == 1}];
  if (!pass || pass->tokens() != x.rows()) {
    pass = std::make_unique<Pass>(team_, x.rows(), x.columns());
    pass->compile(
        purpose == Purpose::logits ? output(*pass, pass->input()) : layers(*pass, pass->input()),
        job_.device);
  }
  pass->start(first, x);
  return *pass;
}

void Forward::run_layers(Index first, View<float> x) {
  constexpr Index least_half = 8;
  const Index half = overlaps_ && x.rows() >= 2 * least_half ? x.rows() / 2 : x.rows();
  Pass& early = pass_for(Purpose::layers, first, x.part({0, half}));
  if (half == x.rows()) {
    while (early.compute()) early.communicate();
  } else {
    // The halves take turns on the cores and on the link. The early one leads, so its keys are
    // always there for the late one.
    Pass& late = pass_for(Purpose::late_half, first + half, x.part({half, x.rows()}));
    for (bool goes_on = early.compute(); goes_on;) {
      job_.world.overlap([&] { early.communicate(); }, [&] { late.compute(); });
      job_.world.overlap([&] { late.communicate(); }, [&] { goes_on = early.compute(); });
    }
    late.compute();
    copy(late.output().matrix(), x.part({half, x.rows()}));
  }
  copy(early.output().matrix(), x.part({0, half}));
}

View<const float> Forward::logits(View<const float> x) {
  Pass& pass = pass_for(Purpose::logits, 0, x);
  pass.compute();
  return pass.output().matrix();
}

}  // namespace starling::language
