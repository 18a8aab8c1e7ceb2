// Model criticism: can a classifier tell the observed data from the model's replicates of them?
// A Bayes factor only ranks models. This is what shows that all of them are wrong.
export module suffice.criticism;

import suffice.core;

export namespace suffice::criticism {

struct Options {
  double level = 0.01;  // a tail probability no larger fails the check
};

struct Verdict {
  // The share of the replicates that stand out from the rest at least as much as the data do. Under
  // a true model it is below any level no more often than that level.
  double tail_probability = 1;
  Report report;
};

// `replicates` [n, ...] are simulations at draws from the posterior, as calibration::replicate()
// makes them. Failed ones are left out.
Verdict criticize(Values observed, ArrayView replicates, const Options& options = {},
                  const Context& context = {});

}  // namespace suffice::criticism
