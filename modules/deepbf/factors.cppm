// The Bayes factor of an observation, and its variants. With F_m the log factor for sets of m
// items, y the n observed items and y_l a training subset of them:
//
//   partial      F_n(y) - F_m(y_l), y_l being the first m items
//   arithmetic   ln of the mean over subsets of the partial factor (intrinsic)
//   geometric    the mean over subsets of the partial log factor (intrinsic)
//   posterior    F_2n(y, y) - F_n(y)
//   fractional   F_n(y) - F_fn(y), the latter pooling all n items but counting them as f n
module;
#include <string_view>
export module suffice.deepbf:factors;

import suffice.core;
import suffice.random;
import :classifier;

export namespace suffice::deepbf {

enum class Variant { standard, partial, arithmetic, geometric, posterior, fractional };
Variant variant_named(std::string_view name);  // "intrinsic" is the arithmetic one

struct FactorOptions {
  Variant variant = Variant::standard;
  Index first = 0;  // the factor is of this model over the second
  Index second = 1;
  Index training_size = 2;  // m
  double fraction = 0;      // f; if zero, m / n
  Vector prior_odds;        // of the models, at any scale; equal if empty
};

enum class Bound {
  none,
  lower,  // the simulations show only that ln B is above `ln_b`
  upper,
  unknown,  // they do not determine it, and the report has a failed check
};

struct Estimate {
  double ln_b = 0;
  double error = 0;  // one standard error; NaN for a bound
  Bound bound = Bound::none;
};

struct Factor : Estimate {
  Vector probabilities;  // of all the models, from the standard factors and the prior odds
  // Of a standard factor as low as the observed one under the first model, and as high under the
  // second. A small value speaks against that model.
  double first_tail = 1;
  double second_tail = 1;
  // For each model, the share of its simulations that lie farther out than the data.
  Vector data_tails;
  Report report;
};

// Throws, saying why, if the classifier's simulations cannot determine the variant. The key picks
// the subsets of an intrinsic factor when there are too many to take them all.
Factor bayes_factor(const Classifier& classifier, Values observed,
                    const FactorOptions& options = {}, const Key& key = Key());

// Draws of ln B, `first` over `second`, when `model` is true: from simulations held out of
// training.
Vector factor_distribution(const Classifier& classifier, Index model, Index first = 0,
                           Index second = 1);

}  // namespace suffice::deepbf
