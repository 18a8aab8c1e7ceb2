module;
#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>
module suffice.deepbf;

import suffice.core;
import suffice.random;
import :parts;
import :reader;

namespace suffice::deepbf {
namespace {

constexpr std::array<std::string_view, 6> variant_names{"standard",  "partial",   "arithmetic",
                                                        "geometric", "posterior", "fractional"};
constexpr std::array<std::string_view, 4> bound_names{"none", "lower", "upper", "unknown"};
constexpr Index most_subsets = 5000;

// Every subset of m out of n, or random ones if there are too many.
std::vector<std::vector<Index>> subsets(Index n, Index m, const Key& key) {
  double count = 1;
  for (Index i = 0; i < m; ++i) count = count * (n - i) / (i + 1);
  std::vector<std::vector<Index>> all;
  std::vector<Index> subset(m);
  if (count > most_subsets) {
    Stream random(key);
    std::vector<Index> order = random.permutation(n);
    while (std::ssize(all) < most_subsets) {
      for (Index i = 0; i < m; ++i) std::swap(order[i], order[i + random.below(n - i)]);
      all.emplace_back(order.begin(), order.begin() + m);
    }
    return all;
  }
  std::iota(subset.begin(), subset.end(), 0);
  while (true) {
    all.push_back(subset);
    Index place = m - 1;
    while (place >= 0 && subset[place] == n - m + place) --place;
    if (place < 0) return all;
    std::iota(subset.begin() + place, subset.end(), subset[place] + 1);
  }
}

// a - b. A bound less a number is a bound; nothing is known of anything else less a bound.
Estimate difference(const Estimate& a, const Estimate& b) {
  const double value = a.ln_b - b.ln_b;
  if (b.bound != Bound::none || a.bound == Bound::unknown) {
    return {value, not_a_number, Bound::unknown};
  }
  if (a.bound == Bound::none) return {value, std::hypot(a.error, b.error)};
  return {value + (a.bound == Bound::lower ? -2 : 2) * b.error, not_a_number, a.bound};
}

// The factors of one observation, given that the simulations succeed.
class Comparison {
 public:
  Comparison(const Parts& parts, Values observed, const FactorOptions& options)
      : parts_(parts),
        observed_(observed),
        options_(options),
        items_(std::ssize(observed) / parts.channels()) {}

  Estimate of_variant(const Key& key) {
    if (options_.variant == Variant::standard) return of_set(observed_);
    require(parts_.exchangeable,
            "bayes-factor: the {} factor splits or repeats the data, which simulations can stand "
            "for only if the items are exchangeable. In these their order matters.",
            name());
    if (options_.variant == Variant::posterior) return posterior();
    if (options_.variant == Variant::fractional) return fractional();
    const Index size = options_.training_size;
    require(size >= 1 && size < items_,
            "bayes-factor: the training size is {}, and must be from 1 to {}", size, items_ - 1);
    if (options_.variant != Variant::partial) return intrinsic(key);
    return difference(of_set(observed_), of_set(observed_.first(size * parts_.channels())));
  }

 private:
  std::string_view name() const { return variant_names[static_cast<int>(options_.variant)]; }

  const Expert& expert(double items) const {
    const Expert* found = parts_.expert_for(items);
    require(found != nullptr,
            "bayes-factor: the {} factor needs a classifier of sets of {} items, but this one was "
            "trained without smaller sets",
            name(), items);
    return *found;
  }

  Estimate of_set(Values set, double counted_as = 0) {
    const Index items = std::ssize(set) / parts_.channels();
    expert(counted_as > 0 ? counted_as : items);  // or refuse
    return parts_.estimate(set, counted_as, options_.first, options_.second, workspace_);
  }

  Estimate posterior() {
    require(2 * items_ <= parts_.items(),
            "bayes-factor: the posterior factor of {} items is a factor of the data taken twice, "
            "which sets of {} items do not determine. Train on sets of {} items.",
            items_, parts_.items(), 2 * items_);
    Vector twice = to_vector(observed_);
    twice.insert(twice.end(), observed_.begin(), observed_.end());
    return difference(of_set(twice), of_set(observed_));
  }

  Estimate fractional() {
    const double counted = options_.fraction != 0 ? options_.fraction * items_
                                                  : static_cast<double>(options_.training_size);
    require(
        counted > 2 - 1e-9 && counted < items_,
        "bayes-factor: the fraction stands for {:.3g} of the {} items. It must be less than all "
        "of them, and at least 2, since single items say nothing of what a set's items share.",
        counted, items_);
    require(expert(counted).reader.summarizes(),
            "bayes-factor: the fractional factor needs a classifier on summaries, such as "
            "histogram, but this one uses the network {}",
            expert(counted).reader.name());
    return difference(of_set(observed_), of_set(observed_, counted));
  }

  // The errors of the subsets' factors come from one classifier, so they add and do not average
  // out.
  Estimate intrinsic(const Key& key) {
    const Expert& small = expert(options_.training_size);
    const ArrayView rows(observed_.data(), {items_, parts_.channels()});
    std::vector<Estimate> factors;
    Vector negated;
    for (const std::vector<Index>& subset : subsets(items_, options_.training_size, key)) {
      const Array set = take_rows(rows, subset);
      factors.push_back(small.estimate(set.flat(), 0, options_.first, options_.second, workspace_));
      negated.push_back(-factors.back().ln_b);
    }
    const auto count = static_cast<double>(factors.size());
    const bool arithmetic = options_.variant == Variant::arithmetic;
    const double log_sum = log_sum_exp(negated);
    const double mean = -std::reduce(negated.begin(), negated.end()) / count;
    Estimate average{arithmetic ? std::log(count) - log_sum : mean};
    double unresolved = 0;
    double sampling = 0;
    for (const Estimate& factor : factors) {
      const double weight = arithmetic ? std::exp(-factor.ln_b - log_sum) : 1 / count;
      average.error += weight * factor.error;
      unresolved += small.resolves(factor, options_.first, options_.second) ? 0 : weight;
      sampling += std::pow(arithmetic ? weight - 1 / count : (factor.ln_b - mean) / count, 2);
    }
    if (count == most_subsets) average.error = std::sqrt(average.error * average.error + sampling);
    if (unresolved > 0.1) average.bound = Bound::unknown;
    return difference(of_set(observed_), average);
  }

  const Parts& parts_;
  Values observed_;
  const FactorOptions& options_;
  Index items_;
  Workspace workspace_;
};

void require_models(const Classifier& classifier, std::initializer_list<Index> models) {
  for (const Index model : models) {
    require(model >= 0 && model < classifier.output_size(),
            "bayes-factor: there is no model number {} among {}", model + 1,
            classifier.output_size());
  }
}

// A model whose factor is only bounded gets the most probability that the bound allows.
Vector posterior_probabilities(const Parts& parts, Values observed, Vector log_evidences,
                               const Vector& prior_odds) {
  Workspace workspace;
  const Index best =
      std::max_element(log_evidences.begin(), log_evidences.end()) - log_evidences.begin();
  for (Index k = 0; k < std::ssize(log_evidences); ++k) {
    if (k == best) continue;
    const Estimate lead = parts.estimate(observed, 0, best, k, workspace);
    if (lead.bound != Bound::lower) continue;
    log_evidences[k] =
        log_evidences[best] - parts.log_success[best] - lead.ln_b + parts.log_success[k];
  }
  require(prior_odds.empty() || prior_odds.size() == log_evidences.size(),
          "bayes-factor: {} prior odds for {} models", prior_odds.size(), log_evidences.size());
  for (Index k = 0; k < std::ssize(prior_odds); ++k) {
    require(prior_odds[k] > 0 && std::isfinite(prior_odds[k]),
            "bayes-factor: the prior odds {} must be positive", prior_odds);
    log_evidences[k] += std::log(prior_odds[k]);
  }
  const double normaliser = log_sum_exp(log_evidences);
  for (double& term : log_evidences) term = std::exp(term - normaliser);
  return log_evidences;
}

// Ties, as between equal sets of counts, are in the tail.
double upper_tail(const Vector& draws, double observed) {
  const auto beyond = [&](double draw) { return draw >= observed - 1e-4; };
  return (std::count_if(draws.begin(), draws.end(), beyond) + 1.0) / (std::ssize(draws) + 1);
}

// Places the data among each model's simulations. The best model is not thereby a good one.
void place_data(const Expert& expert, Values observed, const Vector& log_evidences,
                Factor& factor) {
  Workspace workspace;
  Vector& tails = factor.data_tails;
  tails.resize(log_evidences.size());
  for (Index k = 0; k < std::ssize(tails); ++k) {
    tails[k] = expert.envelope.tail(observed, k, workspace);
  }
  const auto best = std::max_element(log_evidences.begin(), log_evidences.end());
  const bool foreign = tails[best - log_evidences.begin()] == 0;
  if (!foreign && std::ranges::max(tails) >= rare_tail) return;
  if (factor.bound == Bound::none) factor.bound = Bound::unknown;
  factor.error = not_a_number;
  factor.report.fail_check(
      foreign ? "The data are unlike every simulation of the model that they favour, so the "
                "classifier is extrapolating and every model may be wrong. Check the data's units "
                "and order, and the priors."
              : "The data are rare under every model, so few simulations resemble them and this "
                "factor cannot be trusted. Every model may be wrong: check the priors, or add a "
                "model that makes such data.");
}

void describe(const Names& names, const FactorOptions& options, Factor& factor) {
  Report& report = factor.report;
  report.set("first", names[options.first]).set("second", names[options.second]);
  report.set("variant", variant_names[static_cast<int>(options.variant)]);
  report.set("ln_b", factor.ln_b).set("error", factor.error);
  report.set("is_bound", factor.bound == Bound::lower || factor.bound == Bound::upper);
  report.set("bound", bound_names[static_cast<int>(factor.bound)]);
  report.set("first_tail", factor.first_tail).set("second_tail", factor.second_tail);
  if (factor.bound == Bound::unknown && report.passed()) {
    report.fail_check("The simulations do not determine this factor. Train on more of them.");
  } else if (factor.bound == Bound::lower || factor.bound == Bound::upper) {
    report.warn(
        text("ln B is {} {:.2f}. That is only a bound: the simulations cannot resolve more.",
             factor.bound == Bound::lower ? "above" : "below", factor.ln_b));
  }
}

}  // namespace

Variant variant_named(std::string_view name) {
  if (name == "intrinsic" || name == "arithmetic-intrinsic") return Variant::arithmetic;
  if (name == "geometric-intrinsic") return Variant::geometric;
  const auto found = std::find(variant_names.begin(), variant_names.end(), name);
  require(found != variant_names.end(),
          "bayes-factor: the variant '{}' is not one of standard, partial, arithmetic, geometric, "
          "posterior and fractional",
          name);
  return static_cast<Variant>(found - variant_names.begin());
}

Factor bayes_factor(const Classifier& classifier, Values observed, const FactorOptions& options,
                    const Key& key) {
  const Parts& parts = classifier.parts();
  const Index first = options.first;
  const Index second = options.second;
  require_models(classifier, {first, second});
  require(first != second, "bayes-factor: model {} is compared with itself", first + 1);
  require(classifier.accepts(std::ssize(observed)),
          "bayes-factor: observed has {} numbers, but the simulations have shape {}",
          observed.size(), parts.shape);
  require_finite(observed, "bayes-factor: observed");
  const Index items = std::ssize(observed) / parts.channels();
  const Expert& expert = *parts.expert_for(items);

  Factor factor;
  static_cast<Estimate&>(factor) = Comparison(parts, observed, options).of_variant(key);
  const double success = parts.log_success[first] - parts.log_success[second];
  if (options.variant == Variant::standard) {  // the term cancels in every difference
    factor.ln_b += success;
    factor.error = std::sqrt(factor.error * factor.error + parts.log_success_variance[first] +
                             parts.log_success_variance[second]);
  }
  const Vector log_evidences = classifier(observed);
  Workspace workspace;
  const double found = expert.estimate(observed, 0, first, second, workspace).ln_b;
  factor.probabilities =
      posterior_probabilities(parts, observed, log_evidences, options.prior_odds);
  factor.first_tail = upper_tail(expert.distribution(first, items, second, first), -found);
  factor.second_tail = upper_tail(expert.distribution(second, items, first, second), found);

  place_data(expert, observed, log_evidences, factor);
  describe(parts.names, options, factor);
  factor.report.set("items", items).set("models", parts.names);
  factor.report.set("probabilities", factor.probabilities).set("data_tails", factor.data_tails);
  if (items < parts.items() && options.variant != Variant::posterior) {
    factor.report.warn(text("The data are taken as a set of {} items; the simulations had {}.",
                            items, parts.items()));
  }
  if (!classifier.report.passed()) {
    factor.report.fail_check("Training failed a check: " + classifier.report.failures().front());
  }
  return factor;
}

Vector factor_distribution(const Classifier& classifier, Index model, Index first, Index second) {
  require_models(classifier, {model, first, second});
  const Parts& parts = classifier.parts();
  Vector factors = parts.experts.front().distribution(model, parts.items(), first, second);
  for (double& factor : factors) factor += parts.log_success[first] - parts.log_success[second];
  return factors;
}

}  // namespace suffice::deepbf
