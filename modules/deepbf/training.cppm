// Training a classifier, from simulators or from stored tables.
module;
#include <functional>
#include <optional>
#include <span>
#include <string>
export module suffice.deepbf:training;

import suffice.core;
import suffice.random;
import suffice.model;
import :classifier;

export namespace suffice::deepbf {

// One of the models compared.
struct Hypothesis {
  std::string name;
  Prior prior;
  Simulator simulator;
  double share = 1;  // of the budget, relative to the others': a cheap model may take more
};

struct Options {
  Index budget = 200'000;  // simulations of all models together; tables are used whole
  // A summary (histogram, moments, quantiles, shape, log-shape, lags, filter, linear, or several
  // joined by '+') that feeds a small dense network, or a network on the data (set, conv, dense,
  // batchnorm,
  // ...). If empty, it is chosen on validation.
  std::string network;
  // Simulate anew for each step of Adam and keep nothing, as published. It saves memory and
  // wastes simulations.
  bool fresh = false;
  // A failed simulation is an outcome unlike the data, so model k's evidence gains ln(1 - f_k) for
  // its failure rate f_k. This leaves that term out.
  bool condition_on_success = false;
  // For exchangeable items, also learn the factors of smaller sets, which the variants need.
  bool smaller_sets = true;
  Names names;  // of tables and of unnamed models; "M1", "M2", ... if empty

  // Called as the work goes on with all that `resume` needs to end as an unbroken run would.
  // Any worker may make the call, but only one at a time.
  std::function<void(const Record&)> on_checkpoint;
  std::optional<Record> resume;
};

Classifier train(std::span<const Hypothesis> models, const Options& options = {},
                 const Key& key = Key(), const Context& context = {});
// One table [n_k, ...] of prior-predictive simulations for each model. A row with a NaN is a
// failure.
Classifier train(std::span<const ArrayView> sims, const Options& options = {},
                 const Key& key = Key(), const Context& context = {});

}  // namespace suffice::deepbf
