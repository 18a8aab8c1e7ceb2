module;
#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <mutex>
#include <numeric>
#include <span>
#include <string>
#include <utility>
#include <vector>
module suffice.deepbf;

import suffice.core;
import suffice.linalg;
import suffice.random;
import suffice.optimize;
import suffice.gauss_newton;
import suffice.nn;
import :fitting;

namespace suffice::deepbf {
namespace {

constexpr Index batch_size = 128;

// Rows on which to estimate the Gauss-Newton matrix, and the number that each stands for.
struct Subsample {
  Tensor<float> inputs;
  Vector weights;
};

// About `wanted` rows, drawn systematically with chances in proportion to their scores.
Subsample subsample(const Labelled& data, const Vector& scores, Index wanted) {
  const double total = std::accumulate(scores.begin(), scores.end(), 0.0);
  const Index rows = data.inputs.rows();
  Subsample chosen;
  double due = 0.5;
  for (Index i = 0; i < rows; ++i) {
    const double chance = std::min(1.0, (scores[i] / total + 0.1 / rows) * wanted);
    due += chance;
    if (rows > wanted && due < 1) continue;
    due -= 1;
    chosen.inputs.append(data.inputs.slice(i, 1));
    chosen.weights.push_back(data.count(i) / (rows > wanted ? chance : 1));
  }
  return chosen;
}

// A few rows in the tails hold all the curvature of some directions, and a sample that misses them
// sends Newton's steps astray. So rows are drawn by leverage, n p (1 - p) var(logit). The variance
// comes from nudging the weights along three draws from their posterior, under `rough` curvature.
Subsample subsample_by_leverage(nn::Network network, const Labelled& data, const Array& rough,
                                Values precisions, const Context& context) {
  const Index size = rough.rows();
  const Index wanted = 30 * size + 2000;
  Vector scores(data.inputs.rows(), 1);
  if (data.inputs.rows() <= wanted) return subsample(data, scores, wanted);

  constexpr int draws = 3;
  constexpr double nudge = 0.01;
  nn::Runner runner(context);
  const Tensor<float> logits = runner.evaluate(network, data.inputs);
  const Array root = covariance_root(rough, precisions);
  const std::span<float> weights = network.weights().last(size);
  const Vector mode(weights.begin(), weights.end());
  Stream random{Key()};
  Vector normals(size);
  Vector variances(scores.size());
  for (int draw = 0; draw < draws; ++draw) {
    random.fill_normal(normals);
    const Vector step = linalg::product(normals, root);
    for (Index w = 0; w < size; ++w) weights[w] = static_cast<float>(mode[w] + nudge * step[w]);
    const Tensor<float> moved = runner.evaluate(network, data.inputs);
    for (Index i = 0; i < moved.rows(); ++i) {
      for (Index k = 0; k < moved.cols(); ++k) {
        const double change = (moved(i, k) - logits(i, k)) / nudge;
        variances[i] += change * change / draws;
      }
    }
  }
  context.for_chunks(logits.rows(), 4096, [&](Index first, Index count, int /*worker*/) {
    std::array<double, most_models> p{};
    for (Index i = first; i < first + count; ++i) {
      data.probabilities(&logits(i, 0), p);
      const double doubt = 1 + 1e-9 - *std::max_element(p.begin(), p.begin() + data.models());
      // The fit may move the logit by two standard deviations.
      const double reachable = std::min(0.5, doubt * std::exp(2 * std::sqrt(variances[i])));
      scores[i] = 1e-12 + std::min(0.01, data.count(i) * reachable * variances[i]);
    }
  });
  return subsample(data, scores, wanted);
}

// Turns one example's Jacobian J, [K - 1, weights], into A with A'A = weight J'(diag p - p p')J.
// The multinomial's Cholesky factor is closed: with q_k = sum_{j > k} p_j,
//   A_k = sqrt(p_k q_k / (p_k + q_k)) (J_k - sum_{j > k} p_j J_j / q_k).
void weigh_jacobian(View<float> jacobian, Values p, double weight) {
  for (Index k = 0; k < jacobian.rows(); ++k) {
    const double rest = std::accumulate(p.begin() + k + 1, p.end(), 1e-300);
    const std::span<float> row = jacobian.row(k);
    for (Index j = k + 1; j < jacobian.rows(); ++j) {
      const auto share = static_cast<float>(p[j] / rest);
      for (Index w = 0; w < jacobian.cols(); ++w) row[w] -= share * jacobian(j, w);
    }
    const double variance = weight * p[k] * rest / (p[k] + rest);
    const auto factor = static_cast<float>(variance > 1e-9 ? std::sqrt(variance) : 0);
    // Products of tiny entries would be denormal, and slow.
    for (float& entry : row) entry = std::abs(entry * factor) > 1e-12F ? entry * factor : 0;
  }
}

// The lower triangle of sum_i n_i J_i'(diag p_i - p_i p_i')J_i, in the last weights.
Array gauss_newton_matrix(const nn::Network& network, const Labelled& data, const Subsample& sample,
                          const Context& context) {
  const Index outputs = network.output_size();
  const Index weights = network.weight_count();
  const Index size = std::min(weights, most_newton_weights);
  const Index chunk = std::clamp<Index>((1 << 17) / (outputs * weights), 1, 256);
  constexpr Index tasks = 4;
  std::vector<Tensor<float>> sums(tasks);
  context.for_each(tasks, [&](Index task, int /*worker*/) {
    Workspace workspace;
    std::array<double, most_models> p{};
    auto logits = Tensor<float>::unfilled({chunk, outputs});
    auto jacobian = Tensor<float>::unfilled({chunk, outputs, weights});
    sums[task] = Tensor<float>({size, size});
    for (Index first = task * chunk; first < sample.inputs.rows(); first += tasks * chunk) {
      const Index count = std::min(chunk, sample.inputs.rows() - first);
      network.jacobian(sample.inputs.slice(first, count), logits.slice(0, count),
                       jacobian.slice(0, count), workspace);
      for (Index i = 0; i < count; ++i) {
        data.probabilities(&logits(i, 0), p);
        weigh_jacobian({&jacobian(i, 0), {outputs, weights}}, std::span(p).first(outputs + 1),
                       sample.weights[first + i]);
      }
      const linalg::Block<const float> rows(jacobian.data() + weights - size, count * outputs, size,
                                            weights);
      linalg::add_gram(rows, sums[task]);
    }
  });
  Array matrix({size, size});
  for (const Tensor<float>& sum : sums) {
    for (Index i = 0; i < matrix.size(); ++i) matrix[i] += sum[i];
  }
  return matrix;
}

}  // namespace

Checkpoints::Checkpoints(std::function<void(const Record&)> on_checkpoint, Record resumed)
    : on_checkpoint_(std::move(on_checkpoint)), state_(std::move(resumed)) {}

Record Checkpoints::remember(const std::string& name, const std::function<Record()>& work) {
  std::unique_lock lock(mutex_);
  if (!state_.has(name)) {
    lock.unlock();
    Record result = work();
    lock.lock();
    state_.set(name, std::move(result));
    save(name, Record());
  }
  return state_.record(name);
}

void Checkpoints::attach(const std::string& name, nn::TrainingOptions& options) {
  const std::lock_guard lock(mutex_);
  if (state_.has("adam") && state_.record("adam").has(name)) {
    options.resume = state_.record("adam").record(name);
  }
  if (!on_checkpoint_) return;
  options.on_checkpoint = [this, name](const Record& adam) {
    const std::lock_guard saving(mutex_);
    save(name, adam);
  };
}

// "adam" holds the state of each run that is under way.
void Checkpoints::save(const std::string& name, Record adam) {
  if (!on_checkpoint_) return;
  Record running = state_.has("adam") ? state_.record("adam") : Record();
  if (running.has(name) || !state_.has(name)) running.set(name, std::move(adam));
  on_checkpoint_(state_.set("adam", std::move(running)));
}

nn::TrainingOptions adam_options(Index examples, double rate) {
  const Index steps = std::max<Index>(examples / batch_size, 20);
  return {
      .steps = steps, .rate = rate, .clip = 5, .validate_every = (steps + 19) / 20, .patience = 8};
}

nn::Network fit_adam(nn::Network network, const Labelled& training, const Labelled& validation,
                     const nn::TrainingOptions& options, const Key& key, const Context& context) {
  const auto loss = [&](std::span<const Index> rows, View<const float> outputs,
                        View<float> cotangent) {
    double sum = 0;
    for (Index i = 0; i < outputs.rows(); ++i) {
      sum += training.loss(rows[i], &outputs(i, 0), &cotangent(i, 0));
    }
    return sum;
  };
  const Index batch = std::min(batch_size, training.inputs.rows());
  return nn::train(std::move(network), nn::shuffled(training.inputs, loss, batch, key),
                   validation.examples(), options, context)
      .network;
}

NewtonFit fit_newton(nn::Network network, const Labelled& training, const Array& rough,
                     Values precisions, Index evaluations, double damping, const Context& context) {
  const Index size = network.weight_count();
  const Subsample sample = subsample_by_leverage(network, training, rough, precisions, context);
  const nn::Examples examples = training.examples();
  nn::Runner runner(context);
  std::vector<float> slope(size);
  const auto load = [&](Values x) { std::copy(x.begin(), x.end(), network.weights().begin()); };
  const auto penalty = [&](Values x) {
    double sum = 0;
    for (Index w = 0; w < size; ++w) sum += precisions[w] * x[w] * x[w] / 2;
    return sum;
  };

  const auto objective = [&](Values x, std::span<double> gradient) {
    context.progress("training", 0);
    load(x);
    const double loss = runner.gradient(network, examples.inputs, examples.loss, slope);
    for (Index w = 0; w < size; ++w) gradient[w] = slope[w] + precisions[w] * x[w];
    return loss + penalty(x);
  };
  const auto curvature = [&](Values x) {
    load(x);
    Array matrix = gauss_newton_matrix(network, training, sample, context);
    for (Index w = 0; w < size; ++w) matrix(w, w) += precisions[w];
    return matrix;
  };
  // The sampling error of the weights costs half a nat each, so the last nat is not worth finding.
  const auto minimum = optimize::levenberg_marquardt(
      objective, curvature, Vector(network.weights().begin(), network.weights().end()),
      {.max_evaluations = evaluations, .tolerance = 1, .damping = damping});
  load(minimum.x);
  Array matrix = gauss_newton_matrix(network, training, sample, context);
  return {std::move(network), std::move(matrix), minimum.value - penalty(minimum.x),
          minimum.damping};
}

Array rough_curvature(const nn::Network& network, const Labelled& training,
                      const Context& context) {
  const Index wanted = 10 * std::min(network.weight_count(), most_newton_weights) + 2000;
  const Subsample sample = subsample(training, Vector(training.inputs.rows(), 1), wanted);
  return gauss_newton_matrix(network, training, sample, context);
}

Array curvature_of(const nn::Network& network, const Labelled& training, Values precisions,
                   const Context& context) {
  const Array rough = rough_curvature(network, training, context);
  const Subsample sample = subsample_by_leverage(network, training, rough, precisions, context);
  return gauss_newton_matrix(network, training, sample, context);
}

}  // namespace suffice::deepbf
