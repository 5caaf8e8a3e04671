#include <fmt/format.h>

#include <cmath>

#include <starling/bytes.hpp>
#include <starling/text.hpp>

#include "apps/apps.hpp"
#include "dnn/column_options.hpp"
#include "dnn/train.hpp"

namespace starling::dnn {
namespace {

std::string meaning_of(const Column& column) {
  using enum Column::Kind;
  if (column.kind == index) return "row numbers, left out (--keep takes them)";
  if (column.kind == names) return "words that hardly repeat, left out";
  if (column.kind == empty) return "empty, left out";
  std::string text = column.kind == number ? "numbers" : "true or false";
  if (column.kind == words) {
    text = fmt::format("words, as an input for each of {}: {:.50}", column.words.size(),
                       joined(column.words, ", "));
  }
  if (column.blanks == 0) return text;
  return fmt::format("{}; {} empty, taken as {}", text, column.blanks,
                     column.fill ? fmt::format("the mean, {:.4g}", *column.fill) : "none of them");
}

/// Says what became of the labels and of each column. Plain numbers share a line.
void report_data(Report& report, const Trained& trained) {
  const Schema& schema = trained.schema;
  const bool classifies = schema.task == Goal::classify;
  report.add("task", std::string(classifies ? "classify" : "regress"));
  if (trained.has_row_labels)
    report.say(
        "The first column has no name: row labels, left out (a name in the header takes it)");
  std::vector<std::string> meanings;
  std::vector<std::string> plain;
  for (const Column& column : schema.columns) {
    const std::string name =
        column.name.empty() ? fmt::format("feature {}", meanings.size() + 1) : column.name;
    meanings.push_back(name + ": " + meaning_of(column));
    const bool is_plain = column.kind == Column::Kind::number && column.blanks == 0;
    is_plain ? plain.push_back(name) : report.say(meanings.back());
  }
  if (!plain.empty())
    report.say((plain.size() > 12 ? fmt::format("{} columns", plain.size()) : joined(plain, ", ")) +
               ": numbers");
  if (!meanings.empty()) {
    report.add("columns", meanings);
    report.say(classifies ? fmt::format("{}: the labels, taken as {} classes", schema.label,
                                        schema.classes.size())
                          : schema.label +
                                ": the labels, taken as numbers to estimate (--task classify makes "
                                "them classes)");
  }
  if (!schema.shape.empty()) {
    const std::string pixels = trained.pixels.empty() ? "" : ", with pixels " + trained.pixels;
    report.say(fmt::format("Images of {}{}, {}", nn::text_of(schema.shape), pixels,
                           classifies ? fmt::format("in {} classes", schema.classes.size())
                                      : "with numbers to estimate"));
  }
}

class Train final : public App, TrainSettings {
 public:
  Description describe() const override {
    return {.name = "train",
            .summary = "Train a neural network on images or on the rows of a table",
            .example = "starling train /usr/share/datasets/fashion-mnist --out model.safetensors",
            .resumes = true,
            .balances = true};
  }

  void declare(Options& options) override {
    options.add_argument("DATA", data_path,
                         "A table, an .npy array, a folder of IDX files, or a folder of images for "
                         "each class");
    options.add("labels", labels_path, "FILE", "For an array: a table with each sample's label");
    options.add("out", model_path, "FILE", "Save the model, as .safetensors or .onnx");
    options.add("from", from_path, "MODEL", "Go on from a trained model");
    options.add("plot", plot_path, "FILE",
                "Draw the curves and the test's results: .png, .svg, .pdf");
    declare_columns(options, columns);
    options.add_repeated("keep", adds_names_to(columns.kept), "COLUMN,...",
                         "Features that look like row numbers");
    hints.declare(options);
    options.add("holdout", holdout, "SHARE", "Kept for testing, where the data has no test set")
        .within(0, 0.9);
    recipe.declare(options);
    const auto choose = [this](const std::string& name) {
      parallel = name == "model" ? Parallel::model : Parallel::data;
    };
    options
        .add_parsed("parallel", choose, "SCHEME",
                    "Share out neurons, or samples (default: by cost)")
        .one_of({"model", "data"});
    options
        .add("link", megabits, "MBIT/S", "Speed between ranks (default: 1000; on one host, memory)")
        .at_least(1);
  }

  void run(Job& job) override {
    const std::string extension = extension_of(model_path);
    if (!model_path.empty() && extension != ".safetensors" && extension != ".onnx") {
      throw InputError(fmt::format("--out: end the name {} in .safetensors or .onnx", model_path));
    }
    const Trained trained = train(job, *this);
    if (!job.world.is_root()) return;
    report_data(job.report, trained);
    if (!from_path.empty()) {
      job.report.add("kept_last_layer", trained.keeps_head);
      job.report.say(fmt::format("Went on from {}, with {} last layer", from_path,
                                 trained.keeps_head ? "its own" : "a new"));
    }
    report_course(job.report, trained);
    report_outcome(job.report, trained);
  }

 private:
  static void report_course(Report& report, const Trained& trained) {
    const Recipe& used = trained.recipe;
    const Course& course = trained.course;
    const std::string scheme = course.parallel == Parallel::model ? "model" : "data";
    const double per_epoch = course.seconds / static_cast<double>(used.epochs);
    std::vector<double> losses(course.history.size());
    std::ranges::transform(course.history, losses.begin(),
                           [](const Epoch& epoch) { return epoch.training.mean_loss(); });
    report.add("layers", trained.layers);
    report.add("parallel", scheme);
    if (trained.costs) {
      report.add("modelled_step_seconds_model", trained.costs->model_parallel);
      report.add("modelled_step_seconds_data", trained.costs->data_parallel);
    }
    report.add("epochs", used.epochs);
    report.add("batch", used.batch);
    report.add("train_samples", trained.train_samples);
    report.add("test_samples", trained.test_samples);
    report.add("seconds_per_epoch", per_epoch);
    report.add("losses", losses);
    report.add("shares", course.shares);
    if (const auto step = course.resumed_from) {
      report.say(fmt::format("Resumed from step {} of {}", *step, used.steps));
    }
    report.say(fmt::format("Trained {} on {} samples: {} of {:.3g} s, final loss {:.4f}",
                           trained.layers, trained.train_samples, counted(used.epochs, "epoch"),
                           per_epoch, losses.back()));
    if (course.shares.size() == 1) return;
    if (!trained.costs) return report.say(fmt::format("Ran {}-parallel", scheme));
    report.say(fmt::format(
        "Ran {}-parallel (a step is modelled at {:.3g} ms model-parallel, {:.3g} ms data-parallel)",
        scheme, 1e3 * trained.costs->model_parallel, 1e3 * trained.costs->data_parallel));
  }

  void report_outcome(Report& report, const Trained& trained) const {
    const bool tested = trained.test_samples > 0;
    const std::string set = tested ? "test" : "train";
    const Score& score = trained.score;
    const std::string samples =
        fmt::format("on {:.0f} {} samples", score.samples, tested ? "test" : "training");
    if (trained.schema.task == Goal::classify) {
      report.add(set + "_accuracy", score.accuracy());
      report.add("classes", trained.schema.classes);
      report.say(fmt::format("Accuracy {:.2f}% {}", 100 * score.accuracy(), samples));
    } else {
      report.add(set + "_r2", score.accuracy());
      report.add(set + "_rmse", std::sqrt(score.mean_loss()));
      report.say(fmt::format("R² {:.4f} and a root mean square error of {:.4g} {}",
                             score.accuracy(), std::sqrt(score.mean_loss()), samples));
    }
    report.add(set + "_loss", score.mean_loss());
    report.add("checksum", checksum_text(trained.checksum));
    report.say(!model_path.empty() ? "Saved the model as " + model_path
                                   : "The model was not saved; add --out MODEL.onnx to keep it");
    if (!plot_path.empty()) report.say("Drew " + plot_path);
  }
};

}  // namespace
}  // namespace starling::dnn

std::unique_ptr<starling::App> starling::make_train_app() {
  return std::make_unique<dnn::Train>();
}
