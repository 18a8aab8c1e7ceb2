// Mixture density networks (Bishop 1994), and the choice among all the regressions.
module;
#include <algorithm>
#include <cmath>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>
module suffice.abc;

import :mixture;
import :regression;

namespace suffice::abc {
namespace {

constexpr Index batch_size = 128;

// Turns a network's outputs into a forecast. The couplings are many, so each is scaled down.
class Head {
 public:
  explicit Head(Layout layout) : layout_(layout), gains_(layout.size(), 1.0) {
    const Index p = layout.parameters;
    for (Index i = 0; i < layout.size(); ++i) {
      if (i % layout.stride() > 2 * p) gains_[i] = std::min(1.0, 2.0 / p);
    }
  }

  void to_forecast(std::span<const float> outputs, std::span<double> forecast) const {
    for (Index i = 0; i < std::ssize(gains_); ++i) {
      forecast[i] = gains_[i] * std::clamp(outputs[i], -50.0F, 50.0F);
    }
  }

  // -sum weight ln density(point | outputs), and its derivative by the outputs.
  double loss(const Array& points, std::span<const Index> rows, Values weights,
              View<const float> outputs, View<float> cotangent) const {
    Vector forecast(layout_.size());
    Vector slopes(layout_.size());
    Vector shares(layout_.components);
    Vector responsibilities(layout_.components);
    Array residuals({layout_.components, layout_.parameters});
    double sum = 0;
    for (Index i = 0; i < outputs.rows(); ++i) {
      const Values point = points.row(rows[i]);
      const double weight = weights.empty() ? 1 : weights[rows[i]];
      to_forecast(outputs.row(i), forecast);
      sum -= weight * layout_.log_density(forecast, point, responsibilities, residuals);
      layout_.shares(forecast, shares);
      std::ranges::fill(slopes, 0.0);
      for (Index k = 0; k < layout_.components; ++k) {
        double* const slope = slopes.data() + k * layout_.stride();
        slope[0] = shares[k] - responsibilities[k];
        if (responsibilities[k] < 1e-4) continue;
        differentiate(layout_.component(forecast, k), point, residuals.row(k), responsibilities[k],
                      slope);
      }
      const auto out = cotangent.row(i);
      for (Index j = 0; j < std::ssize(slopes); ++j) out[j] = weight * gains_[j] * slopes[j];
    }
    return sum;
  }

 private:
  // Of responsibility x (|e|^2 / 2 - sum ln s), by the mean, the log precisions and the couplings.
  void differentiate(Values component, Values point, Values e, double responsibility,
                     double* slope) const {
    const Index p = layout_.parameters;
    const Values mean = layout_.mean(component);
    for (Index i = 0, coupling = 1 + 2 * p; i < p; ++i) {
      const double pull = responsibility * e[i] * std::exp(layout_.log_precisions(component)[i]);
      slope[1 + i] -= pull;
      slope[1 + p + i] = responsibility * (e[i] * e[i] - 1);
      for (Index j = 0; j < i; ++j, ++coupling) {
        slope[1 + j] -= pull * component[coupling];
        slope[coupling] = pull * (point[j] - mean[j]);
      }
    }
  }

  Layout layout_;
  Vector gains_;
};

Tensor<float> network_inputs(const Architecture& architecture, const Tensor<float>& scaled) {
  return architecture.projected ? architecture.trend.project(scaled) : scaled;
}

nn::Network new_network(const Architecture& architecture, Index outputs, const Key& key) {
  const nn::Candidate& candidate = architecture.candidate;
  std::vector<nn::Layer> layers{candidate.body};
  if (candidate.name != "dense") layers.push_back(nn::candidate("dense", {1}).body);
  // The biases set the components apart.
  layers.push_back(nn::dense(outputs, nn::Activation::identity, {.gain = 0.05, .bias_sd = 0.3}));
  return {candidate.input_shape(architecture.trend.scaling()), nn::sequence(std::move(layers)),
          key};
}

// The ways to read the data: through the trend's predictions, as a set or a series, or densely.
std::vector<Architecture> architectures(const Window& window, const std::vector<Trend>& trends,
                                        const std::string& wanted) {
  const Array& data = window.training.data;
  const Index p = window.training.parameters.points.cols();
  const nn::CandidateOptions options{.item_units = 32};
  std::vector<Architecture> list;
  if (data.cols() > 2 * p && data.cols() <= widest_linear) {
    list.push_back({"projected", trends.front(), nn::candidate("dense", {p}), true});
  }
  list.push_back({"dense", trends.front(), nn::candidate("dense", {trends.front().features()})});
  if (trends.size() > 1) {
    list.push_back({"screened", trends.back(), nn::candidate("dense", {trends.back().features()})});
  }
  if (!wanted.empty() && std::ranges::count(list, wanted, &Architecture::name) > 0) {
    std::erase_if(list, [&](const Architecture& one) { return one.name != wanted; });
    return list;
  }
  const bool structured = !wanted.empty() && wanted != "screened" && wanted != "projected";
  if (structured) list.clear();
  if (data.cols() <= p) return list;
  for (const std::string& name :
       structured ? Names{wanted} : nn::candidate_names(typical_data(window.training, 2000))) {
    if (name == "dense") continue;
    nn::Candidate candidate = nn::candidate(name, data.shape().item(), options);
    Trend trend(window, first_indices(data.cols()), candidate.channels(), false);
    list.push_back({name, std::move(trend), std::move(candidate)});
  }
  return list;
}

struct Contest {
  const Window& window;
  std::optional<Regression> best;
  Vector best_scores;

  // Whether it takes the lead. Simpler regressions enter first, and keep it on a near tie.
  bool enter(Regression regression) {
    Vector scores = regression.score(window.held_out);
    if (best && !beats(scores, best_scores, window.held_out.parameters.weights, 0.5)) return false;
    best = std::move(regression);
    best_scores = std::move(scores);
    return true;
  }
};

}  // namespace

Regression fit_network(const Architecture& architecture, const Window& window, double effort,
                       const Key& key, const Context& context) {
  const Trend& trend = architecture.trend;
  const Index p = window.training.parameters.points.cols();
  const Layout layout{p, p <= 2 ? 4 : p <= 6 ? 8 : p <= 12 ? 2 : 1};
  const Head head(layout);
  const Tensor<float> inputs = network_inputs(architecture, trend.scale(window.training.data));
  const Tensor<float> test_inputs = network_inputs(architecture, trend.scale(window.held_out.data));
  const Array points = trend.residuals(window.training);
  const Array test_points = trend.residuals(window.held_out);

  // Minibatches are drawn by weight, so their examples all count alike.
  Stream random(key.child(0));
  const Vector& weights = window.training.parameters.weights;
  const Index batches = 1 + 4 * inputs.rows() / batch_size;
  std::vector<Index> order = resample(weights, batches * batch_size, random);
  const auto minibatch = [&](Index step) {
    if (step % batches == 0) random.shuffle(std::span(order));
    const auto rows =
        std::span<const Index>(order).subspan(step % batches * batch_size, batch_size);
    const auto gather = [&, rows](Index first, View<float> out) {
      for (Index i = 0; i < out.rows(); ++i) {
        std::ranges::copy(inputs.row(rows[first + i]), out.row(i).begin());
      }
    };
    return nn::Examples{nn::Inputs(batch_size, inputs.cols(), gather),
                        [&, rows](Index first, View<const float> outputs, View<float> cotangent) {
                          return head.loss(points, rows.subspan(first), {}, outputs, cotangent);
                        }};
  };
  const std::vector<Index> test_rows = first_indices(test_inputs.rows());
  const nn::Examples validation{
      test_inputs, [&](Index first, View<const float> outputs, View<float> cotangent) {
        return head.loss(test_points, std::span(test_rows).subspan(first),
                         window.held_out.parameters.weights, outputs, cotangent);
      }};

  const auto steps =
      static_cast<Index>(effort * std::clamp(effective_size(weights), 400.0, 8000.0));
  const nn::TrainingOptions options{.steps = steps,
                                    .rate = 7e-3,
                                    .weight_decay = 0.2,
                                    .clip = 5,
                                    .validate_every = std::max<Index>(steps / 25, 10),
                                    .patience = 12};
  const nn::Network network = nn::train(new_network(architecture, layout.size(), key.child(1)),
                                        minibatch, validation, options, context)
                                  .network;
  return trend.with(architecture.name + " network", layout, [=](const Tensor<float>& scaled) {
    auto outputs = Tensor<float>::unfilled({scaled.rows(), layout.size()});
    Workspace workspace;
    network.evaluate(network_inputs(architecture, scaled), outputs, workspace);
    Array forecasts = Array::unfilled(outputs.shape());
    for (Index i = 0; i < outputs.rows(); ++i) head.to_forecast(outputs.row(i), forecasts.row(i));
    return forecasts;
  });
}

Regression best_joint_regression(const Window& window, Search& search, const Key& key,
                                 const Context& context) {
  const Index width = window.training.data.cols();
  const Index p = window.training.parameters.points.cols();
  std::vector<Trend> trends{Trend(window, first_indices(width), width, true)};
  const auto informative = width > p + 2 ? informative_columns(window.training) : first_indices(0);
  const Index kept = std::ssize(informative);
  if (kept > 0 && kept < 0.8 * width) {
    trends.emplace_back(window, informative, kept, true);
  }

  const Index components = search.thorough ? 16 : 8;
  std::vector<std::function<Regression()>> fits;
  fits.reserve(trends.size() + 2);
  if (!search.must_adjust) {
    fits.emplace_back([&] { return fit_shifted("none", Trend(window, {0}, 1, false), window, 4); });
  }
  for (const Trend& trend : trends) {
    fits.emplace_back([&] { return fit_shifted("linear", trend, window, p <= 6 ? 4 : 1); });
  }
  if (p <= 6 && width <= widest_linear) {
    fits.emplace_back([&] { return fit_piecewise(trends.back(), window, components); });
  }
  std::vector<Regression> fitted(fits.size());
  context.for_each(std::ssize(fits), [&](Index k, int /*worker*/) {
    const Index last_first = std::ssize(fits) - 1 - k;  // the costliest is the last
    fitted[last_first] = fits[last_first]();
  });
  Contest contest{window};
  for (Regression& regression : fitted) contest.enter(std::move(regression));
  if (!search.networks) return *contest.best;

  const std::vector<Architecture> list = architectures(window, trends, search.network);
  const Architecture* winner = &list.front();
  if (list.size() > 1) {
    std::vector<Regression> trials(list.size());
    context.for_each(std::ssize(list), [&](Index k, int /*worker*/) {
      trials[k] = fit_network(list[k], window, 0.15, key.child(k + 1), context.serial());
    });
    Contest race{window};
    for (Index k = 0; k < std::ssize(list); ++k) {
      if (race.enter(std::move(trials[k]))) winner = &list[k];
    }
    contest.enter(*race.best);
  }
  search.network = winner->name;
  contest.enter(fit_network(*winner, window, search.thorough ? 1 : 0.3, key.child(0), context));
  return *contest.best;
}

}  // namespace suffice::abc
