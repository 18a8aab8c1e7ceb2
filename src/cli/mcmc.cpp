module;
#include <string>
#include <vector>
module suffice.cli;

import suffice.emulation;
import :covariance;

namespace suffice::cli {
namespace {

struct McmcArguments {
  std::string prior;
  std::string observed;
  CovarianceArguments covariance;
  std::string theory;
  std::string start;
  std::string theta;
  std::string values;
  std::string linear;
  Names derived;
  emulation::Options options;
};

Report run_mcmc(McmcArguments& arguments, Session& session) {
  session.require_one_of({"--theory", "--theta"});
  session.require_with("--theta", {"--values"});
  session.require_with("--values", {"--theta"});
  for (const char* option : {"--budget", "--start", "--exact-calls"}) {
    session.require_with(option, {"--theory"});
  }
  const files::PriorFile prior = session.prior(arguments.prior);
  emulation::Problem problem{.prior = prior.prior,
                             .observed = session.vector(arguments.observed),
                             .derived = arguments.derived};
  const Index size = std::ssize(problem.observed);
  problem.covariance = arguments.covariance.read(session, size);
  Names inputs = problem.prior.names();
  if (!arguments.linear.empty()) {
    problem.linear = Array(session.array(arguments.linear, {.rows = size}).view());
    require(problem.linear.cols() < std::ssize(inputs),
            "{}: {} linear terms, but the prior has only {} parameters", arguments.linear,
            problem.linear.cols(), inputs.size());
    inputs.resize(inputs.size() - problem.linear.cols());
  }

  const auto infer = [&] {
    if (session.given("--theory")) {
      if (!arguments.start.empty())
        arguments.options.start = session.point(arguments.start, inputs);
      return emulation::infer(problem, session.simulator(arguments.theory), arguments.options,
                              session.key(), session.context());
    }
    const io::Table theta = session.parameters(arguments.theta, inputs);
    const io::Table values = session.array(
        arguments.values, {.rows = theta.rows(), .cols = size + std::ssize(problem.derived)});
    return emulation::infer(problem, theta.view(), values.view(), arguments.options, session.key(),
                            session.context());
  };
  emulation::Inference result = infer();
  Record run;
  run.set("prior", prior.text).set("observed", problem.observed);
  run.set("compressor", files::model_record(result.compressor));
  run.set("emulator", files::model_record(result.emulator));
  return session.save(result, run);
}

}  // namespace

void mcmc_command(Command& command) {
  auto& arguments = command.make<McmcArguments>();
  emulation::Options& options = arguments.options;
  command.summary = "The posterior of a slow theory with Gaussian noise, by MOPED, GP and NUTS";
  command.example =
      "suffice mcmc --prior prior.txt --observed data.txt --covariance cov.txt \\\n"
      "    --theory 'python theory.py' --budget 200 -o run";
  command.option("--prior", "P", arguments.prior, "The prior file").required();
  command.option("--observed", "D", arguments.observed, "The data, [N]").required();
  arguments.covariance.declare(command);
  command.option("--theory", "CMD", arguments.theory, "A command that gives the mean of the data");
  command.option("--budget", "N", options.budget,
                 "Theory calls in all (default: 100 for each of its parameters, and 100)");
  command.option("--start", "T0", arguments.start, "A guess at the best fit");
  command.option("--theta", "T", arguments.theta,
                 "In place of the theory: its past inputs, [n, p]");
  command.option("--values", "Y", arguments.values, "And its outputs, [n, N]");
  command.option("--linear", "L", arguments.linear,
                 "[N, k]: the prior's last k parameters a add L a to the mean, and the theory does "
                 "not take them");
  command.option("--derived", "NAME", arguments.derived,
                 "Quantities that the theory gives after its N numbers, to add to the chains");
  command.option("--tolerance", "E", options.tolerance, "Calls stop at this error, in sigma");
  command.option("--max-error", "E", options.max_error, "A larger error fails a check");
  command.option("--chains", "N", options.sampler.chains, "Chains to run");
  command.option("--warmup", "N", options.sampler.warmup, "Draws of each chain that tune it");
  command.option("--effective-size", "N", options.sampler.effective_size,
                 "Effective samples to draw");
  command.option("--max-draws", "N", options.sampler.max_draws, "Sampling gives up after these");
  command.option("--target-acceptance", "A", options.sampler.target_acceptance,
                 "Of NUTS; nearer 1 takes smaller steps");
  command.flag("--carry-variance", options.carry_variance,
               "Add the emulator's variance to that of the data");
  command.option(
      "--exact-calls", "N", options.exact_calls,
      "Spend N of the budget on draws, and write those, weighted by the exact likelihood");
  command.simulator_options();
  command.output("ROOT", "The root of the chains' files");
  command.run = [&arguments](Session& session) { return run_mcmc(arguments, session); };
}

}  // namespace suffice::cli
