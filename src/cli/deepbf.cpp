module;
#include <string>
#include <vector>
module suffice.cli;

import suffice.deepbf;

namespace suffice::cli {
namespace {

struct Arguments {
  Names tables;
  Names simulators;
  Names priors;
  std::string shares;
  bool no_smaller_sets = false;
  deepbf::Options options;
};

deepbf::Classifier from_tables(Arguments& arguments, Session& session) {
  std::vector<io::Table> tables;
  tables.reserve(arguments.tables.size());
  for (const std::string& spec : arguments.tables) tables.push_back(session.array(spec));
  session.keep_checkpoints(arguments.options);
  return deepbf::train(std::vector<ArrayView>(tables.begin(), tables.end()), arguments.options,
                       session.key(), session.context());
}

deepbf::Classifier from_simulators(Arguments& arguments, Session& session) {
  const Vector shares = session.vector(arguments.shares);
  std::vector<deepbf::Hypothesis> models(arguments.simulators.size());
  require(arguments.priors.size() == models.size(),
          "give --simulator and --prior once for each model, not {} and {} times", models.size(),
          arguments.priors.size());
  require(shares.empty() || shares.size() == models.size(), "--shares has {} numbers for {} models",
          shares.size(), models.size());
  for (Index k = 0; k < std::ssize(models); ++k) {
    models[k].prior = session.prior(arguments.priors[k]).prior;
    if (!shares.empty()) models[k].share = shares[k];
  }
  for (Index k = 0; k < std::ssize(models); ++k) {
    models[k].simulator = session.simulator(arguments.simulators[k]);
  }
  session.keep_checkpoints(arguments.options);
  return deepbf::train(models, arguments.options, session.key(), session.context());
}

}  // namespace

void deepbf_command(Command& command) {
  auto& arguments = command.make<Arguments>();
  deepbf::Options& options = arguments.options;
  command.summary = "Train a classifier whose odds are Bayes factors";
  command.example =
      "suffice deepbf --sims geometric.npy poisson.npy -o counts.npz\n"
      "suffice deepbf --simulator 'python a.py' --prior a.txt --simulator 'python b.py' "
      "--prior b.txt --budget 200000 -o counts.npz";
  command.option("--sims", "X", arguments.tables,
                 "One table of prior-predictive simulations for each model, [n, ...]");
  command.option("--simulator", "CMD", arguments.simulators, "A simulator, once for each model");
  command.option("--prior", "P", arguments.priors, "Its prior file, once for each model");
  command.option("--budget", "N", options.budget, "Simulations of all the models together");
  command.option("--shares", "S", arguments.shares, "Each model's share of the budget, as 1,4");
  command.option("--names", "NAME", options.names, "The models' names; M1, M2, ... if not given");
  command.option(
      "--network", "NAME", options.network,
      "histogram, moments, quantiles, shape, log-shape, lags, filter, linear, set, conv, dense, "
      "batchnorm, ...; chosen on validation if not given");
  command.flag("--fresh", options.fresh, "Simulate anew for each step of training");
  command.flag("--condition-on-success", options.condition_on_success,
               "Do not count failed simulations against a model");
  command.flag("--no-smaller-sets", arguments.no_smaller_sets,
               "Skip the smaller sets that the variants need, which is faster");
  command.simulator_options();
  command.output("MODEL", "The classifier");

  command.run = [&arguments](Session& session) {
    session.require_one_of({"--sims", "--simulator"});
    for (const char* option : {"--prior", "--budget", "--shares", "--fresh"}) {
      session.require_with(option, {"--simulator"});
    }
    if (arguments.no_smaller_sets) arguments.options.smaller_sets = false;
    deepbf::Classifier classifier = session.given("--sims") ? from_tables(arguments, session)
                                                            : from_simulators(arguments, session);
    return session.save(classifier);
  };
}

}  // namespace suffice::cli
