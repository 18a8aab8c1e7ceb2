// Training one architecture.
module;
#include <algorithm>
#include <cmath>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>
module suffice.imnn;

import suffice.core;
import suffice.linalg;
import suffice.optimize;
import suffice.nn;
import :internal;

namespace suffice::imnn {
namespace {

// The strongest ridge that the best does not clearly beat. A weak ridge also fits the tails, where
// its rare large errors are seldom seen in a few hundred seeds.
Index best_of(std::span<const Score> scores, double sigmas, double weakest) {
  while (RidgePath::ridges()[scores.size() - 1] < weakest) scores = scores.first(scores.size() - 1);
  const auto lower = [](const Score& a, const Score& b) { return a.value < b.value; };
  const Score& best = *std::max_element(scores.begin(), scores.end(), lower);
  Index chosen = 0;
  while (best.beats(scores[chosen], sigmas, 1e-3)) ++chosen;
  return chosen;
}

// Combinations of a network's units that almost cancel on the training runs do not cancel beyond
// them. In the data themselves, a direction of little variance may hold all the information.
double weakest_ridge(const Body& body) { return body[0].network ? 1e-4 : 0; }

// Failed runs can leave a fold all but empty.
bool every_fold_can_score(const Sample& sample) {
  const auto enough = [&](const std::vector<Index>& seeds, Index least) {
    std::vector<Index> counts(Dataset::selection_fold + 1);
    for (const Index seed : seeds) ++counts[sample.folds[seed]];
    return *std::min_element(counts.begin(), counts.end()) >= least;
  };
  const auto& parameters = sample.layout.parameters;
  return enough(sample.layout.seeds, std::ssize(parameters) + 4) &&
         std::all_of(parameters.begin(), parameters.end(),
                     [&](const auto& own) { return enough(own.seeds, 2); });
}

// Each fold in turn scores the last layers that the others fit.
double cross_validated_ridge(const Table& table, const std::vector<int>& folds, double floor,
                             double weakest, const Context& context) {
  constexpr int count = Dataset::selection_fold + 1;
  std::vector<std::vector<Score>> scores(count);
  context.for_each(count, [&](Index fold, int) {
    const auto part = [&](bool held_out) {
      std::vector<Index> copies(folds.size());
      for (std::size_t i = 0; i < folds.size(); ++i)
        copies[i] = (folds[i] == fold) == held_out ? 1 : 0;
      return resample(table, copies);
    };
    const Table fitting = part(false);
    Table scored = part(true);
    const RidgePath path(moments(fitting.layout, fitting.values));
    scored.values = linalg::product(linalg::Form::ab, scored.values, path.all_weights());
    scores[fold] = RidgePath::scores(scored, floor);
  });
  std::vector<Score> mean(scores[0].size(), {0, Vector(folds.size())});
  for (const std::vector<Score>& of_fold : scores) {
    for (std::size_t k = 0; k < mean.size(); ++k) {
      const Vector& influence = of_fold[k].influence;
      mean[k].value += of_fold[k].value / count;
      linalg::add_scaled(1.0 / count, influence,
                         std::span(mean[k].influence).first(influence.size()));
    }
  }
  return RidgePath::ridges()[best_of(mean, 0.5, weakest)];
}

Tensor<float> weights_of(const Body& body) {
  if (!body[0].network) return {};
  const std::span weights = body[0].network->weights();
  return Tensor<float>(View<const float>(weights.data(), {std::ssize(weights)}));
}

template <class Numbers>
void set_weights(Body& body, const Numbers& weights) {
  if (!body[0].network) return;
  require(std::ssize(weights) == body[0].network->weight_count(),
          "imnn: the checkpoint is of another network");
  std::copy(weights.begin(), weights.end(), body[0].network->weights().begin());
}

// The training runs as the network takes them: scaled once if they are small, or else each time.
class TrainingInputs {
 public:
  TrainingInputs(const Part& part, const Sample& sample, const Context& context)
      : inputs_(scaled_inputs(part, sample)) {
    if (inputs_.rows() * part.count > (8 << 20)) return;
    scaled_ = Tensor<float>::unfilled({inputs_.rows(), part.count * part.scaling.expansion()});
    context.for_chunks(inputs_.rows(), 1 + (32 << 10) / part.count,
                       [&](Index first, Index count, int) {
                         read_scaled(part, sample, first, scaled_.slice(first, count));
                       });
    inputs_ = scaled_;
  }
  operator const nn::Inputs&() const { return inputs_; }

 private:
  Tensor<float> scaled_;
  nn::Inputs inputs_;
};

}  // namespace

Entrant::Entrant(std::string entrant_name, Body body, bool trains, const Dataset& data)
    : name(std::move(entrant_name)),
      trainable(trains),
      data_(&data),
      body_(std::move(body)),
      best_body_(body_) {}

bool Entrant::is_costly() const {
  if (!body_[0].network) return false;
  const nn::Network& network = *body_[0].network;
  return (network.footprint() + network.weight_count() / 32.0) * data_->training.layout.rows() >
         1e8;
}

Index Entrant::feature_count() const { return head_.rows(); }

void Entrant::start(const Context& context) {
  choose_ridge(context);
  // What a first stretch of training is trusted to bring, which decides whether it gets one.
  gain = is_costly() ? 0.15 * head_.cols() : infinity;
  // The report needs a baseline's refit in any case, and now other entrants are at work beside it.
  if (!body_[0].network) refitted(context);
}

void Entrant::choose_ridge(const Context& context) {
  context.progress("fitting " + name, steps);
  const RidgePath path = ridge_path(best_body_, data_->training, context);
  const Table selected =
      summaries(with_head(best_body_, path.all_weights()), data_->selection, context);
  std::vector<Score> scores = RidgePath::scores(selected, data_->floor);
  const Index chosen = best_of(scores, 0.25, weakest_ridge(body_));
  ridge = RidgePath::ridges()[chosen];
  head_ = path.weights(ridge);
  best = std::move(scores[chosen]);
}

// Scores the weights as they stand, and keeps them if they are clearly the best. Returns whether
// the score is the highest yet, clearly or not.
bool Entrant::record_step(double training_score, const Array& head, double sigmas,
                          const Context& context) {
  const Table selected = summaries(with_head(body_, head), data_->selection, context);
  Score now = score(selected.layout, selected.values, data_->floor);
  const bool highest = std::all_of(selection_curve.begin(), selection_curve.end(),
                                   [&](double earlier) { return now.value > earlier + 1e-3; });
  training_curve.push_back(training_score);
  selection_curve.push_back(now.value);
  context.progress("training " + name, ++steps);
  if (now.beats(best, sigmas, 2e-3)) {
    best = std::move(now);
    best_body_ = body_;
    best_step = steps;
    head_ = head;
  }
  return highest;
}

void Entrant::train_by_lbfgs(Index evaluations, const Context& context) {
  nn::Network& network = *body_[0].network;
  const TrainingInputs inputs(body_[0], data_->training, context);
  nn::Runner runner(context);
  // A weak ridge lets training fit the noise, and a strong one hides the weaker features from it.
  const double training_ridge = std::clamp(ridge, 1e-3, 0.3);
  std::vector<float> slope(network.weight_count());
  Vector last;
  HeadLoss loss;
  const auto objective = [&](Values weights, std::span<double> gradient) {
    set_weights(body_, last = to_vector(weights));
    Tensor<float> outputs = runner.forward(network, inputs);
    const Table table = features(body_, data_->training, context, outputs);
    auto cotangent = Tensor<float>::unfilled(table.values.shape());
    loss = head_loss(table.layout, table.values, training_ridge, data_->floor, cotangent);
    if (!std::isfinite(loss.value)) return loss.value;
    for (Index row = 0; row < outputs.rows(); ++row) {  // the network's share
      std::copy_n(&cotangent(row, 0), outputs.cols(), &outputs(row, 0));
    }
    runner.backward(network, inputs, outputs, slope);
    std::copy(slope.begin(), slope.end(), gradient.begin());
    return all_finite(gradient) ? loss.value : infinity;
  };

  const double before = best.value;
  const Index step_before = best_step, patience = (is_costly() ? 3 : 5) + steps / 4;
  Index stale = 0;
  const auto on_step = [&](Values weights, double value) {
    if (!std::equal(weights.begin(), weights.end(), last.begin())) {
      Vector unused(last.size());
      objective(weights, unused);
    }
    stale = record_step(-value, loss.weights, 0.5, context) ? 0 : stale + 1;
    return stale < patience;
  };
  const Vector start(network.weights().begin(), network.weights().end());
  const optimize::LbfgsOptions options{.max_evaluations = evaluations,
                                       .history = start.size() > (1 << 18) ? 5 : 20,
                                       .absolute_tolerance = 1e-4,
                                       .max_step = 1,
                                       .on_step = on_step};
  set_weights(body_, optimize::lbfgs(objective, start, options).x);
  if (best_step != step_before) choose_ridge(context);
  gain = stale < patience && best.value > before + 0.01 ? best.value - before : 0;
}

void Entrant::train_by_adam(Index count, const Context& context) {
  constexpr double rate = 1e-3;
  // The first steps only bring C to the identity, and det F may fall meanwhile.
  const auto hopeful = [&] { return steps < 1000 || steps - best_step < 100; };
  nn::Network& network = *body_[0].network;
  const TrainingInputs inputs(body_[0], data_->training, context);
  nn::Runner runner(context);
  optimize::Adam adam = adam_ ? optimize::Adam(*adam_) : optimize::Adam(network.weight_count());
  std::vector<float> gradient(network.weight_count());
  const Array identity = linalg::identity(network.output_size());
  for (const Index end = steps + count; steps < end && hopeful();) {
    const Tensor<float> outputs = runner.forward(network, inputs);
    Tensor<float> cotangent(outputs.shape());
    const double loss = published_loss(data_->training.layout, outputs, cotangent);
    runner.backward(network, inputs, cotangent, gradient);
    adam.step(network.weights(), gradient, rate);
    record_step(-loss, identity, 0, context);
  }
  adam_ = adam.to_record();
  gain = hopeful() ? infinity : 0;
}

Body Entrant::fitted() const { return with_head(best_body_, head_); }

Body Entrant::refitted(const Context& context) {
  if (!refit_.empty()) return refit_;
  // Features that were fitted to the training seeds would make cross-validation too hopeful.
  const bool learned = best_step > 0 || !best_body_[0].weights.empty();
  const bool small =
      feature_count() <= 600 && data_->fitting.layout.rows() * feature_count() < (8 << 20);
  if (learned || !small || !every_fold_can_score(data_->fitting)) {
    return refit_ = with_head(best_body_,
                              ridge_path(best_body_, data_->fitting, context).weights(ridge));
  }
  const Table table = features(best_body_, data_->fitting, context);
  ridge = cross_validated_ridge(table, data_->fitting.folds, data_->floor, weakest_ridge(body_),
                                context);
  return refit_ =
             with_head(best_body_, RidgePath(moments(table.layout, table.values)).weights(ridge));
}

Record Entrant::to_record() const {
  Record record;
  record.set("name", name)
      .set("weights", weights_of(body_))
      .set("best_weights", weights_of(best_body_));
  record.set("head", head_).set("influence", Array(as_row(best.influence)));
  record.set("numbers", Array({3}, {best.value, ridge, gain}));
  record.set("steps", steps).set("best_step", best_step);
  record.set("training_curve", Array(as_row(training_curve)));
  record.set("selection_curve", Array(as_row(selection_curve)));
  return adam_ ? record.set("adam", *adam_) : record;
}

void Entrant::resume(const Record& record) {
  const Array& numbers = record.array("numbers");
  head_ = record.array("head");
  best.influence = to_vector(record.array("influence").flat());
  require(record.string("name") == name && numbers.size() == 3 &&
              head_.shape() == Shape{width_of(body_), std::ssize(data_->units)} &&
              (!std::isfinite(numbers[0]) ||
               std::ssize(best.influence) == data_->selection.layout.seed_count()),
          "imnn: the checkpoint is of other networks or simulations");
  set_weights(body_, record.float_array("weights"));
  set_weights(best_body_, record.float_array("best_weights"));
  best.value = numbers[0], ridge = numbers[1], gain = numbers[2];
  steps = record.integer("steps");
  best_step = record.integer("best_step");
  require(best_step >= 0 && best_step <= steps, "imnn: the checkpoint's steps are damaged");
  training_curve = to_vector(record.array("training_curve").flat());
  selection_curve = to_vector(record.array("selection_curve").flat());
  if (record.has("adam")) adam_ = record.record("adam");
}

}  // namespace suffice::imnn
