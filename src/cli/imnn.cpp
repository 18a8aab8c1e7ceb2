module;
#include <algorithm>
#include <cmath>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>
module suffice.cli;

import suffice.imnn;

namespace suffice::cli {
namespace {

struct Arguments {
  std::string fiducial, theta, step, theta_plus, theta_minus;
  Names plus, minus, derivatives, more_runs;
  std::string simulator, observed, prior, shape, loss = "closed-form";
  imnn::Plan plan;
  imnn::Options options;
};

// The tables that the simulations borrow, left as they were read or mapped.
class Tables {
 public:
  Tables(Session& session, const std::string& fiducial, Index parameters)
      : session_(session), tables_{session.array(fiducial)}, parameters_(parameters) {}

  ArrayView fiducial() const { return tables_[0]; }
  imnn::Runs read(const std::string& spec) {
    return tables_.emplace_back(session_.array(spec, {.cols = fiducial().cols()}));
  }
  // From one array of [pairs, p, ...], or from one for each parameter.
  std::vector<imnn::Runs> per_parameter(const Names& specs) {
    std::vector<imnn::Runs> runs;
    if (std::ssize(specs) == parameters_) {
      for (const std::string& spec : specs) runs.push_back(read(spec));
      return runs;
    }
    const io::Table& table = tables_.emplace_back(session_.per_parameter(specs, parameters_));
    require(table.cols() == parameters_ * fiducial().cols(),
            "{}: it is {}, but the fiducial runs are {} and there are {} parameters", table.source,
            table.shape(), fiducial().shape(), parameters_);
    for (Index a = 0; a < parameters_; ++a) runs.push_back(imnn::runs_of(table, a, parameters_));
    return runs;
  }

 private:
  Session& session_;
  std::vector<io::Table> tables_;
  Index parameters_;
};

Vector read_point(Session& session, const std::string& spec, const Arguments& arguments) {
  const Names& names = arguments.options.names;
  return names.empty() || spec.empty() ? session.vector(spec) : session.point(spec, names);
}

std::vector<imnn::Derivative> differences(Session& session, const Arguments& arguments,
                                          Tables& tables) {
  session.require_with("--plus", {"--minus"});
  session.require_one_of({"--step", "--theta-plus"});
  session.require_with("--theta-plus", {"--theta-minus"});
  session.require_with("--theta-minus", {"--theta-plus"});
  const Vector& theta = arguments.plan.theta;
  imnn::Differences stored{.plus = tables.per_parameter(arguments.plus),
                           .minus = tables.per_parameter(arguments.minus),
                           .step = arguments.plan.step,
                           .theta_plus = read_point(session, arguments.theta_plus, arguments),
                           .theta_minus = read_point(session, arguments.theta_minus, arguments)};
  const Names& more = arguments.more_runs;
  require(more.size() % 3 == 0,
          "--more-runs takes three words: a parameter's number, its value and an array");
  for (std::size_t k = 0; k < more.size(); k += 3) {
    double number = 0, value = 0;
    require(io::parse_number(more[k], number) && io::parse_number(more[k + 1], value) &&
                number == std::floor(number) && number >= 1 && number <= std::ssize(theta),
            "--more-runs: '{} {}' is not a parameter's number, from 1 to {}, and its value",
            more[k], more[k + 1], theta.size());
    stored.more_runs.push_back({static_cast<Index>(number) - 1, {value, tables.read(more[k + 2])}});
  }
  return stored.derivatives(theta);
}

imnn::Estimator from_files(Session& session, Arguments& arguments) {
  session.require_one_of({"--plus", "--derivatives"});
  Tables tables(session, arguments.fiducial, std::ssize(arguments.plan.theta));
  std::vector<imnn::Derivative> derivatives;
  if (session.given("--plus")) {
    derivatives = differences(session, arguments, tables);
  } else {
    for (const imnn::Runs& runs : tables.per_parameter(arguments.derivatives)) {
      derivatives.push_back(imnn::Derivative::exact(runs));
    }
  }
  session.keep_checkpoints(arguments.options);
  return imnn::train({arguments.plan.theta, tables.fiducial(), derivatives}, arguments.options,
                     session.key(), session.context());
}

imnn::Estimator from_simulator(Session& session, Arguments& arguments) {
  session.require_with("--simulator", {"--budget", "--step"});
  arguments.plan.observed = session.vector(arguments.observed);
  const Simulator simulator = session.simulator(arguments.simulator);
  session.keep_checkpoints(arguments.options);
  return imnn::train(simulator, arguments.plan, arguments.options, session.key(),
                     session.context());
}

void read_settings(Session& session, Arguments& arguments) {
  if (!arguments.prior.empty()) {
    const Prior prior = session.prior(arguments.prior).prior;
    arguments.options.names = prior.names();
    arguments.plan.lower = prior.lower();
    arguments.plan.upper = prior.upper();
  }
  arguments.plan.theta = read_point(session, arguments.theta, arguments);
  arguments.plan.step = read_point(session, arguments.step, arguments);
  arguments.options.loss = imnn::loss_named(arguments.loss);
  if (arguments.shape.empty()) return;
  std::vector<Index> extents;
  for (const double extent : session.vector(arguments.shape)) {
    require(extent >= 1 && extent < 1e9 && extent == std::floor(extent),
            "--shape: {} is not a length", extent);
    extents.push_back(static_cast<Index>(extent));
  }
  arguments.options.shape = Shape(extents);
}

}  // namespace

void imnn_command(Command& command) {
  auto& arguments = command.make<Arguments>();
  command.summary = "Learn one summary per parameter that keeps the Fisher information";
  command.example =
      "suffice imnn --fiducial x.npy --plus xp.npy --minus xm.npy --theta 0,1 --step 0.05,0.05 -o "
      "imnn.npz\n"
      "suffice imnn --simulator 'python sim.py' --budget 10000 --theta 0,1 --step 0.05,0.05 "
      "--observed d.txt -o imnn.npz";
  command.option("--theta", "T0", arguments.theta, "The fiducial point").required();
  command.option("--step", "H", arguments.step, "Pairs are run at T0 +- H, a parameter at a time");
  command.option("--fiducial", "X", arguments.fiducial, "Runs at T0, [n, ...]; row i has seed i");
  command.option("--plus", "XP", arguments.plus, "[pairs, p, ...], or an array for each parameter");
  command.option("--minus", "XM", arguments.minus, "The same, at T0 - H");
  command.option("--theta-plus", "T", arguments.theta_plus,
                 "In place of H: each parameter's value in XP");
  command.option("--theta-minus", "T", arguments.theta_minus,
                 "And in XM; T0's own for a one-sided step");
  command.option("--more-runs", "A V X", arguments.more_runs,
                 "Further runs X with parameter number A at V");
  command.option("--derivatives", "DX", arguments.derivatives,
                 "In place of pairs: exact derivatives of X");
  command.option("--simulator", "CMD", arguments.simulator, "In place of files: a shell command");
  command.option("--budget", "N", arguments.plan.budget, "Simulator calls in all");
  command.option("--observed", "D", arguments.observed,
                 "Move the fiducial point to this data's estimate");
  command.option("--prior", "P", arguments.prior, "Parameter names, and bounds for the simulator");
  command.option(
      "--network", "NAME", arguments.options.network,
      "linear, dense, set, position, conv or periodic-conv; set:3 for items of 3 numbers");
  command.option("--shape", "S", arguments.shape, "Of one simulation, if rows are flat: 64,64");
  command.option("--fixed-summaries", "K", arguments.options.fixed_summaries,
                 "The last K numbers of a row are your own summaries; learn what they miss");
  command.option("--loss", "L", arguments.loss, "closed-form, or the paper's: published");
  command.option("--max-steps", "N", arguments.options.max_steps, "Of training, for each network");
  command.output("MODEL", "The compressor, whose summaries are parameter estimates");
  command.simulator_options();

  command.run = [&arguments](Session& session) {
    session.require_one_of({"--fiducial", "--simulator"});
    for (const char* option : {"--budget", "--observed"})
      session.require_with(option, {"--simulator"});
    for (const char* option : {"--plus", "--derivatives"})
      session.require_with(option, {"--fiducial"});
    for (const char* option : {"--minus", "--theta-plus", "--more-runs"})
      session.require_with(option, {"--plus"});
    read_settings(session, arguments);
    imnn::Estimator estimator = session.given("--fiducial") ? from_files(session, arguments)
                                                            : from_simulator(session, arguments);
    return session.save(estimator);
  };
}

}  // namespace suffice::cli
