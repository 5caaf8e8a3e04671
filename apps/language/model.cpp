#include "model.hpp"

#include <fmt/core.h>

#include <bit>

#include <starling/bytes.hpp>
#include <starling/effort.hpp>

#include "forward.hpp"

namespace starling::language {
namespace {

/// So many tokens of a prompt go through the stages together, or twice as many in two halves.
constexpr Index batch_tokens = 32;
/// So many rows of logits are held at once.
constexpr Index logit_tokens = 16;

using Taker = std::function<void(Index, Model::Logits)>;

/// What travels ahead of a batch. One without tokens ends the work.
struct Batch {
  Index first = 0;  ///< The position of its first token.
  Index tokens = 0;
  Index logits = 0;  ///< Of so many of its last tokens.
};

/// Rank 0 starts each batch, and the other ranks follow. It does not wait for one whose logits it
/// does not want, so the stages work on several batches of a prompt at once.
class SpreadModel final : public Model {
 public:
  SpreadModel(Job& job, const GgufFile* file, const Architecture& model,
              const ModelOptions& options)
      : world_(job.world),
        file_(file),
        model_(model),
        arrangement_(arrange(job, model, options)),
        share_(job, file, model, plan(), options),
        forward_(job, model, arrangement_, share_) {}

  Index context() const override { return arrangement_.context; }
  Index known_tokens(std::span<const Token> text) const override {
    return std::ranges::mismatch(text_, text).in1 - text_.begin();
  }

  Logits predict(std::span<const Token> text, const std::function<bool()>& goes_on) override {
    Logits last;
    read(text, std::ssize(text) - 1, goes_on,
         [&](Index /*place*/, Logits logits) { last = logits; });
    return last;
  }

  void predict_each(std::span<const Token> text, Index first, const Taker& take) override {
    read(text, first, {}, take);
  }

  std::string summary() const {
    const std::size_t stages = plan().stages.size();
    return fmt::format("The model {}, with a context of {} tokens.",
                       world_.size() == 1 ? "is on one rank"
                       : split() != "rows and layers"
                           ? fmt::format("is split by {} over {} ranks", split(), world_.size())
                           : fmt::format("is split by layers over {} teams of ranks, and by rows "
                                         "within each team",
                                         stages),
                       context());
  }

  void describe(Report& report) const {
    report.add("split", split());
    report.add("stages", Index{std::ssize(plan().stages)});
    report.add("context", context());
    report.add("bytes_sent", share_.bytes_sent());
    std::vector<double> bytes(world_.size());
    for (int rank = 0; double& own : bytes)
      own = static_cast<double>(plan().weight_bytes(model_, rank++));
    report.add("weight_bytes", bytes);
  }

  /// Returns when rank 0 has no more work.
  void follow() {
    for (Batch batch{.tokens = 1}; batch.tokens > 0;) {
      const Bytes message = world_.receive<std::byte>(source_of(world_.rank()));
      ByteReader reader(message);
      batch = reader.get<Batch>();
      x_.reshape(batch.tokens, model_.outline.width);
      std::ranges::copy(reader.get_bytes(), std::as_writable_bytes(x_.values()).begin());
      work(batch, {});
    }
  }

  void dismiss() {
    x_.reshape(0, 0);
    work({}, {});
  }

 private:
  const Plan& plan() const { return arrangement_.plan; }

  std::string split() const {
    return plan().stages.size() == 1                    ? "rows"
           : std::ssize(plan().stages) == world_.size() ? "layers"
                                                        : "rows and layers";
  }

  /// The rank from which another gets its batches.
  int source_of(int rank) const {
    const Stage* stage = &plan().stage_of(rank);
    if (stage == plan().stages.data()) return 0;
    const Range before = (stage - 1)->ranks;
    return static_cast<int>(before.begin + (rank - stage->ranks.begin) % before.size());
  }

  void hand_on(const Batch& batch, Range ranks) const {
    for (auto rank = static_cast<int>(std::max<Index>(ranks.begin, 1)); rank < ranks.end; ++rank) {
      if (source_of(rank) != world_.rank()) continue;
      ByteWriter writer;
      writer.put(batch);
      writer.put_all(std::as_bytes(x_.values()));
      world_.send(writer.take(), rank);
    }
  }

  /// Reads what is new in the text, and all of it from `wanted` on.
  void read(std::span<const Token> text, Index wanted, const std::function<bool()>& goes_on,
            const Taker& take) {
    if (text.empty() || std::ssize(text) > context())
      throw Error("a text does not fit the context");
    text_.resize(narrow<std::size_t>(std::min(known_tokens(text), wanted)));
    const Index step = arrangement_.overlaps ? 2 * batch_tokens : batch_tokens;
    for (bool is_first = true; text_.size() < text.size(); is_first = false) {
      if (!is_first && goes_on && !goes_on()) return;
      const Range places = Range{0, step}.shifted(std::ssize(text_)).within({0, std::ssize(text)});
      x_.reshape(places.size(), model_.outline.width);
      for (Index row = 0; row < places.size(); ++row) {
        embed(text_.emplace_back(text[text_.size()]), x_.view().row(row));
      }
      work({places.begin, places.size(), places.within({wanted, std::ssize(text)}).size()}, take);
    }
  }

  /// A token needs one row of the embedding, so that matrix is in nobody's memory.
  void embed(Token token, std::span<float> row) const {
    if (token < 0 || token >= model_.outline.vocabulary) {
      throw InputError(fmt::format("{} is damaged: its vocabulary has tokens that its weights lack",
                                   file_->file().path()));
    }
    const Effort effort("embed_token", std::ssize(row));
    read_row(*file_, model_.outline.embedding, token, row);
  }

  void work(const Batch& batch, const Taker& take) {
    const Stage* stage = &plan().stage_of(world_.rank());
    const Stage* last = &plan().stages.back();
    if (world_.is_root()) hand_on(batch, stage->ranks);
    if (batch.tokens > 0) forward_.run_layers(batch.first, x_.view());
    if (stage != last) hand_on(batch, (stage + 1)->ranks);
    if (batch.logits == 0) return;

    const Index first = batch.tokens - batch.logits;
    if (plan().stages.size() > 1) {
      world_.broadcast(x_.values().subspan(narrow<std::size_t>(first * x_.columns())),
                       static_cast<int>(last->ranks.begin));
    }
    for (Index top = first; top < batch.tokens; top += logit_tokens) {
      const Range rows{top, std::min(top + logit_tokens, batch.tokens)};
      collect(forward_.logits(x_.view().part(rows)));
      for (Index row = 0; world_.is_root() && row < rows.size(); ++row) {
        take(batch.first + top + row, logits_.view().row(row));
      }
    }
  }

  /// Puts the ranks' columns side by side on rank 0.
  void collect(View<const float> mine) {
    const Partition& columns = plan().vocabulary;
    all_ranks_.send(columns, mine, 1);
    if (!world_.is_root()) return;
    logits_.reshape(mine.rows(), columns.total());
    const Effort effort("collect_logits", mine.rows() * columns.total());
    all_ranks_.join(columns, mine, logits_.view());
    require_finite(logits_.values());
  }

  void require_finite(std::span<const float> logits) const {
    // One more than the largest exponent carries into the sign.
    std::uint32_t carries = 0;
    for (const float logit : logits) {
      carries |= (std::bit_cast<std::uint32_t>(logit) & 0x7f800000) + 0x00800000;
    }
    if (carries >> 31 == 0) return;
    throw InputError(
        fmt::format("{} is damaged: its weights give results that are not numbers; "
                    "download or convert it again",
                    file_->file().path()));
  }

  const World& world_;
  const GgufFile* file_;
  const Architecture& model_;
  Arrangement arrangement_;
  Share share_;
  Forward forward_;
  ColumnTeam all_ranks_{world_, {0, world_.size()}};
  std::vector<Token> text_;
  Grid<float> x_;
  Grid<float> logits_;
};

}  // namespace

void ModelOptions::declare(Options& options) {
  options
      .add("context", context, "TOKENS",
           "The longest text that the model keeps in mind (default: what fits the memory)")
      .within(2, 1 << 24);
  options.add("split", split, "HOW", "How the ranks share the model")
      .one_of({"auto", "rows", "layers"});
  options.add_flag("even-shares", even_shares, "Take all ranks to be equally fast");
  options
      .add("route", route, "ROUTE",
           "Whether ranks are sent their weights or read the file themselves")
      .one_of({"auto", "ship", "local"});
  options.add(
      "cache", cache, "FOLDER",
      "Where a node keeps the weights that it was sent (default: ~/.cache/starling/models)");
  options
      .add("cache-size", cache_gigabytes, "GB", "The most that a node keeps there; 0 keeps nothing")
      .within(0, 1e6);
}

void with_model(Job& job, const GgufFile* file, const ModelOptions& options,
                const std::function<void(Model&)>& use) {
  Architecture architecture = job.world.is_root() ? read_architecture(*file) : Architecture();
  broadcast(job.world, architecture);
  SpreadModel model(job, file, architecture, options);
  if (!job.world.is_root()) return model.follow();
  model.describe(job.report);
  job.note(model.summary());
  use(model);
  model.dismiss();
}

}  // namespace starling::language
