module;
#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <string>
#include <utility>
#include <vector>
module suffice.deepbf;

import suffice.core;
import suffice.random;
import :parts;

namespace suffice::deepbf {
namespace {

// Of the stated log odds of one model against all the others.
constexpr std::array bin_edges{-5.0, -3.0, -2.0, -1.0, 0.0, 1.0, 2.0, 3.0, 5.0};

struct Bin {
  Index rows = 0;
  double weight = 0;
  double stated = 0;    // the weighted sum of the stated probabilities
  double found = 0;     // the weight of the rows that are the model's
  double variance = 0;  // of found - stated, if the stated probabilities are right

  double log_odds_gap(double least) const {
    const auto log_odds = [&](double part) {
      return std::log((part + least) / (weight - part + least));
    };
    return log_odds(found) - log_odds(stated);
  }
};
using Curve = std::array<Bin, bin_edges.size() + 1>;

void add_row(Values log_evidences, Index truth, Values weights, std::span<Curve> curves) {
  const double normaliser = log_sum_exp(log_evidences);
  const auto probability = [&](Index k) { return std::exp(log_evidences[k] - normaliser); };
  double mean_weight = 0;
  for (Index k = 0; k < std::ssize(curves); ++k) mean_weight += probability(k) * weights[k];
  for (Index k = 0; k < std::ssize(curves); ++k) {
    const double p = probability(k);
    const double log_odds = std::log(p / std::max(1 - p, 1e-300));
    Bin& bin = curves[k][std::upper_bound(bin_edges.begin(), bin_edges.end(), log_odds) -
                         bin_edges.begin()];
    ++bin.rows;
    bin.weight += weights[truth];
    bin.stated += weights[truth] * p;
    bin.found += k == truth ? weights[truth] : 0;
    bin.variance += weights[truth] * (p * weights[k] * (1 - 2 * p) + p * p * mean_weight);
  }
}

}  // namespace

Report assess(std::span<const Array> log_evidences, Values weights, const Names& names) {
  const Index models = std::ssize(names);
  std::vector<Curve> curves(models);
  std::vector<Record> confusion(models);
  double accuracy = 0;
  for (Index truth = 0; truth < models; ++truth) {
    const Array& table = log_evidences[truth];
    Vector chosen(models);
    for (Index i = 0; i < table.rows(); ++i) {
      const Values row = table.row(i);
      chosen[std::max_element(row.begin(), row.end()) - row.begin()] += 1.0 / table.rows();
      add_row(row, truth, weights, curves);
    }
    accuracy += chosen[truth] / models;
    confusion[truth].set("true_model", names[truth]).set("chosen", chosen);
  }

  Report report;
  std::vector<Record> calibration;
  const double heaviest = *std::max_element(weights.begin(), weights.end());
  for (Index k = 0; k < (models == 2 ? 1 : models); ++k) {  // two models' curves mirror each other
    for (const Bin& bin : curves[k]) {
      if (bin.rows == 0) continue;
      const double sd = std::sqrt(bin.variance + heaviest * heaviest);
      Record& point = calibration.emplace_back();
      point.set("model", names[k]).set("simulations", bin.rows);
      point.set("stated", bin.stated / bin.weight).set("found", bin.found / bin.weight);
      point.set("error", sd / bin.weight);
      const double allowed =
          std::min(bin.stated, bin.weight - bin.stated) < 0.02 * bin.weight ? 1 : 0.3;
      if (report.passed() && std::abs(bin.found - bin.stated) > 5 * sd &&
          std::abs(bin.log_odds_gap(heaviest / 2)) > allowed) {
        report.fail_check(text(
            "The classifier is miscalibrated: where it gives {} a probability of {:.3g}, that "
            "model "
            "made {:.3g} of the simulations. Check that the tables are the models' own, in the "
            "order of training, or train on more simulations.",
            names[k], bin.stated / bin.weight, bin.found / bin.weight));
      }
    }
  }
  report.set("accuracy", accuracy).set("confusion", std::move(confusion));
  report.set("calibration", std::move(calibration));
  return report;
}

Report check(const Classifier& classifier, std::span<const ArrayView> sims,
             const Context& context) {
  const Names& names = classifier.names();
  require(sims.size() == names.size(),
          "check: the classifier has {} models, but there are {} tables", names.size(),
          sims.size());
  std::vector<Array> log_evidences;
  Vector weights;
  for (Index k = 0; k < std::ssize(sims); ++k) {
    require(sims[k].cols() == sims[0].cols(), "check: table {} is {}, but table 1 is {}", k + 1,
            sims[k].shape(), sims[0].shape());
    const Array outputs = classifier(sims[k], context);
    log_evidences.push_back(take_rows(outputs, finite_rows(outputs)));
    require(!log_evidences[k].empty(), "check: table {} has no simulation that succeeded", k + 1);
    weights.push_back(std::exp(classifier.parts().log_success[k]) / log_evidences[k].rows());
  }
  Report report = assess(log_evidences, weights, names);
  report.set("models", names);
  return report;
}

}  // namespace suffice::deepbf
