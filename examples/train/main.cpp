// Trains a character-level transformer: train TEXT_FILE --checkpoint model.safetensors
// Under mpirun, each rank has all the parameters and takes its share of each batch.

#include <algorithm>
#include <chrono>
#include <cmath>
#include <filesystem>
#include <iostream>
#include <limits>
#include <string>

#include <fmt/format.h>
#include <frit/frit.h>
#include <CLI/CLI.hpp>

#include "checkpoint.h"
#include "model.h"
#include "text.h"

namespace {

struct Options {
  std::string text;
  std::string checkpoint = "train.safetensors";
  train::Config config;
  int64_t steps = 2000;
  int64_t batch = 16;
  double learning_rate = 2e-3;
  uint32_t seed = 0;
  int64_t report_every = 100;
  int64_t save_every = 500;
  int64_t sample = 400;
};

/// A linear warm-up, and later a slow decay. Neither depends on --steps, so a run can be extended.
double rate_at(int64_t step, double peak) {
  constexpr double kWarmUp = 100;
  constexpr double kPlateau = 1000;
  const auto now = static_cast<double>(step);
  return peak * std::min({now / kWarmUp, 1.0, std::sqrt(kPlateau / now)});
}

/// The means since the last line that it printed.
class Progress {
 public:
  void add(double loss, double seconds) {
    loss_ += loss;
    seconds_ += seconds;
    ++count_;
  }

  void print(int64_t step, int64_t steps) {
    fmt::print(stderr, "step {}/{}  loss {:.4f}  {:.2f} ms/step  {} kernels compiled\n", step,
               steps, loss_ / count_, 1e3 * seconds_ / count_, frit::stats().kernels_compiled);
    *this = {};
  }

 private:
  double loss_ = 0;
  double seconds_ = 0;
  int count_ = 0;
};

void take_steps(const Options& options, const frit::Mesh& mesh, const train::Text& text,
                train::Model& model, frit::Optimizer& optimizer) {
  const train::Config& config = options.config;
  const auto loss_and_gradients = frit::compile(
      frit::value_and_grad([&](const train::Parameters& parameters, const frit::Tensor& batch) {
        return train::loss_on(config, parameters, batch);
      }));
  Progress progress;
  for (int64_t step = optimizer.steps() + 1; step <= options.steps; ++step) {
    const auto start = std::chrono::steady_clock::now();
    const frit::Tensor batch =
        train::draw_batch(text, options.batch, config.context + 1, options.seed, step);
    const auto [loss, gradients] = loss_and_gradients(model.parameters, shard(batch, mesh, 0));
    if (!std::isfinite(loss.item<float>())) {
      throw std::runtime_error(
          fmt::format("the loss is {} at step {}: resume with a lower --learning-rate",
                      loss.item<float>(), step));
    }
    optimizer.set_learning_rate(rate_at(step, options.learning_rate));
    optimizer.step(model.parameters, gradients);
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    progress.add(loss.item<float>(), elapsed.count());

    if (mesh.rank() == 0 && (step % options.report_every == 0 || step == options.steps)) {
      progress.print(step, options.steps);
    }
    if (step % options.save_every == 0 || step == options.steps) {
      train::save_checkpoint(options.checkpoint, config, text, model, optimizer);
    }
  }
}

void run(const Options& options) {
  const train::Config& config = options.config;
  const train::Text text = train::read_text(options.text, config.context + 1);
  frit::manual_seed(options.seed);
  train::Model model = train::make_model(config, std::ssize(text.vocabulary));
  const frit::Mesh mesh = frit::Mesh::world();
  const auto move_parameters = [&](frit::Device device) {
    std::ranges::for_each(model.parameters, [&](frit::Tensor& each) { each = each.to(device); });
  };
  const auto say = [&](const std::string& line) { std::cerr << (mesh.rank() == 0 ? line : ""); };
  move_parameters(mesh.device());
  frit::AdamW optimizer(model.parameters, {.learning_rate = options.learning_rate});
  if (std::filesystem::exists(options.checkpoint)) {
    train::load_checkpoint(options.checkpoint, config, text, model, optimizer);
    say(fmt::format("resuming from step {} of {}\n", optimizer.steps(), options.checkpoint));
  } else {
    // A path that cannot be written shows now, and not after the work.
    train::save_checkpoint(options.checkpoint, config, text, model, optimizer);
    say(fmt::format("starting {}, on {} characters of {} kinds\n", options.checkpoint,
                    text.tokens.size(), text.vocabulary.size()));
  }
  take_steps(options, mesh, text, model, optimizer);
  move_parameters(frit::default_device());
  frit::eval(model.parameters);
  if (mesh.rank() != 0) {
    return;
  }
  for (const int32_t token :
       train::sample(config, model.parameters, text.tokens[0], options.sample)) {
    std::cout << text.vocabulary[token];
  }
  std::cout << (options.sample > 0 ? "\n" : "");
}

}  // namespace

int main(int argc, char** argv) {
  Options options;
  CLI::App app("Trains a character-level transformer on a text, and prints a sample of its own.");
  app.option_defaults()->always_capture_default();
  const auto add_count = [&](const char* name, int64_t& count, int least, const char* help) {
    app.add_option(name, count, help)
        ->check(CLI::Range(least, std::numeric_limits<int>::max()).description(""));
  };
  app.add_option("TEXT_FILE", options.text, "In UTF-8")->required()->check(CLI::ExistingFile);
  app.add_option("--checkpoint", options.checkpoint,
                 "Where to save. If it exists, training resumes");
  add_count("--steps", options.steps, 0, "The step to stop at, counting those of earlier runs");
  add_count("--layers", options.config.layers, 1, "Transformer blocks");
  add_count("--heads", options.config.heads, 1, "Attention heads in a block");
  add_count("--width", options.config.width, 1, "Features of a character");
  add_count("--context", options.config.context, 1, "Characters that the model sees at once");
  add_count("--batch", options.batch, 1, "Passages in a step");
  app.add_option("--learning-rate", options.learning_rate, "AdamW's rate after the warm-up");
  app.add_option("--seed", options.seed, "For the first weights, the batches and the sample");
  add_count("--report-every", options.report_every, 1, "Steps between lines of progress");
  add_count("--save-every", options.save_every, 1, "Steps between saves");
  add_count("--sample", options.sample, 0, "Characters to generate at the end");
  CLI11_PARSE(app, argc, argv);

  try {
    run(options);
  } catch (const std::exception& error) {
    fmt::print(stderr, "train: {}\n", error.what());
    return 1;
  }
  return 0;
}
