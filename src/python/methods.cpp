// The three methods. Each function maps keywords onto the library's Options.
#include "python/call.h"

namespace suffice::python {
namespace {

using files::PriorFile;
using Table = std::optional<Numbers>;

AnyModel run_moped(const Numbers& mean, const Numbers& jacobian,
                   const moped::Covariance& covariance, const nb::kwargs& keywords) {
  moped::Options options;
  Call call("moped", keywords);
  call.read("theta", options.theta)
      .read("names", options.names)
      .read("nuisances", options.nuisances);
  call.read("covariance_derivatives", options.covariance_derivatives);
  return call.run([&](const Key& /*key*/, const Context& /*context*/) {
    return moped::compress(mean.flat(), jacobian.view(), covariance, options);
  });
}

imnn::Options imnn_options(Call& call) {
  imnn::Options options;
  call.read("network", options.network).read("shape", options.shape).read("names", options.names);
  call.read("fixed_summaries", options.fixed_summaries).read("max_steps", options.max_steps);
  std::optional<std::string> loss;
  call.read("loss", loss);
  if (loss) options.loss = imnn::loss_named(*loss);
  return options;
}

// From one array of [pairs, p, ...], or from one for each parameter.
std::vector<imnn::Runs> per_parameter(const std::vector<Numbers>& tables, Index parameters) {
  std::vector<imnn::Runs> runs;
  for (const Numbers& table : tables) {
    const Index shares = tables.size() == 1 ? parameters : 1;
    for (Index a = 0; a < shares; ++a) runs.push_back(imnn::runs_of(table.view(), a, shares));
  }
  return runs;
}

AnyModel imnn_from_tables(const Numbers& theta, const Numbers& fiducial,
                          const nb::kwargs& keywords) {
  Call call("imnn", keywords);
  const imnn::Options options = imnn_options(call);
  std::vector<Numbers> plus, minus, exact;
  std::vector<std::tuple<Index, double, Numbers>> more_runs;
  imnn::Differences stored;
  call.read("plus", plus).read("minus", minus).read("step", stored.step);
  call.read("theta_plus", stored.theta_plus).read("theta_minus", stored.theta_minus);
  call.read("more_runs", more_runs).read("derivatives", exact);
  return call.run([&](const Key& key, const Context& context) {
    const Index p = theta.view().size();
    std::vector<imnn::Derivative> derivatives;
    for (const imnn::Runs& runs : per_parameter(exact, p)) {
      derivatives.push_back(imnn::Derivative::exact(runs));
    }
    if (exact.empty()) {
      stored.plus = per_parameter(plus, p);
      stored.minus = per_parameter(minus, p);
      for (const auto& [parameter, value, runs] : more_runs) {
        stored.more_runs.push_back({parameter, {value, runs.view()}});
      }
      derivatives = stored.derivatives(theta.flat());
    }
    return imnn::train({to_vector(theta.flat()), fiducial.view(), derivatives}, options, key,
                       context);
  });
}

AnyModel imnn_from_simulator(const Numbers& theta, const Numbers& step, nb::handle source,
                             const nb::kwargs& keywords) {
  Call call("imnn", keywords);
  const imnn::Options options = imnn_options(call);
  imnn::Plan plan{.theta = to_vector(theta.flat()), .step = to_vector(step.flat())};
  call.read("budget", plan.budget).read("observed", plan.observed);
  call.read("lower", plan.lower).read("upper", plan.upper);
  const Simulator simulator = to_simulator(source);
  return call.run([&](const Key& key, const Context& context) {
    return imnn::train(simulator, plan, options, key, context);
  });
}

AnyModel run_emulate(const Numbers& theta, const Numbers& values, const nb::kwargs& keywords) {
  emulation::EmulatorOptions options;
  Call call("emulate", keywords);
  call.read("observed", options.observed)
      .read("max_rows", options.max_rows)
      .read("max_error", options.max_error)
      .read("kernel", options.kernel);
  return call.run([&](const Key& key, const Context& context) {
    return emulation::emulate(theta.view(), values.view(), options, key, context);
  });
}

nb::dict run_mcmc(const PriorFile& prior, const Numbers& observed,
                  const moped::Covariance& covariance, nb::handle source, const Table& theta,
                  const Table& values, const nb::kwargs& keywords) {
  emulation::Problem problem{prior.prior, to_vector(observed.flat()), covariance};
  emulation::Options options;
  Call call("mcmc", keywords);
  call.read("linear", problem.linear).read("derived", problem.derived);
  call.read("budget", options.budget)
      .read("start", options.start)
      .read("tolerance", options.tolerance);
  call.read("max_error", options.max_error).read("carry_variance", options.carry_variance);
  call.read("exact_calls", options.exact_calls);
  read_sampler(call, options.sampler);
  const Simulator theory = source.is_none() ? Simulator() : to_simulator(source);
  const emulation::Inference inference = call.run([&](const Key& key, const Context& context) {
    if (theory) return emulation::infer(problem, theory, options, key, context);
    return emulation::infer(problem, theta.value().view(), values.value().view(), options, key,
                            context);
  });
  nb::dict fields = to_dict(inference);
  fields["compressor"] = AnyModel(inference.compressor);
  fields["emulator"] = AnyModel(inference.emulator);
  return fields;
}

nb::dict run_abc(const PriorFile& prior, const Numbers& observed, nb::handle source,
                 const Table& theta, const Table& values, const nb::kwargs& keywords) {
  Call call("abc", keywords);
  abc::Options options;
  bool rejection = false;
  call.read("budget", options.budget).read("seconds", options.seconds).read("draws", options.draws);
  call.read("compressor", options.compressor).read("learn_summaries", options.learn_summaries);
  call.read("adjust", options.adjust).read("rejection", rejection);
  call.read("distance", options.distance).read("guess", options.guess);
  const Simulator simulator = source.is_none() ? Simulator() : to_simulator(source);
  const Values data = observed.flat();
  return to_dict(call.run([&](const Key& key, const Context& context) {
    if (!simulator) {
      return abc::rejection(prior.prior, theta.value().view(), values.value().view(), data, options,
                            key, context);
    }
    return rejection ? abc::rejection(prior.prior, simulator, data, options, key, context)
                     : abc::smc(prior.prior, simulator, data, options, key, context);
  }));
}

// Each model is a table, or a pair of a prior and a simulator.
AnyModel run_deepbf(const nb::list& models, const nb::kwargs& keywords) {
  deepbf::Options options;
  Vector shares;
  Call call("deepbf", keywords);
  call.read("budget", options.budget).read("network", options.network).read("names", options.names);
  call.read("fresh", options.fresh).read("condition_on_success", options.condition_on_success);
  call.read("smaller_sets", options.smaller_sets).read("shares", shares);
  require(shares.empty() || shares.size() == models.size(), "deepbf: {} shares for {} models",
          shares.size(), models.size());
  std::vector<deepbf::Hypothesis> hypotheses;
  std::vector<Numbers> arrays;
  std::vector<ArrayView> tables;
  for (std::size_t k = 0; k < models.size(); ++k) {
    if (nb::isinstance<nb::tuple>(models[k])) {
      const nb::tuple pair = models[k];
      hypotheses.push_back({k < options.names.size() ? options.names[k] : "",
                            nb::cast<const PriorFile&>(pair[0]).prior, to_simulator(pair[1])});
      if (!shares.empty()) hypotheses.back().share = shares[k];
    } else {
      tables.push_back(arrays.emplace_back(models[k]).view());
    }
  }
  require(hypotheses.empty() || tables.empty(), "deepbf: give every model as a table, or none");
  return call.run([&](const Key& key, const Context& context) {
    return tables.empty() ? deepbf::train(hypotheses, options, key, context)
                          : deepbf::train(tables, options, key, context);
  });
}

nb::dict run_bayes_factor(const AnyModel& model, const Numbers& observed,
                          const nb::kwargs& keywords) {
  deepbf::FactorOptions options;
  std::optional<std::string> variant;
  Call call("bayes_factor", keywords);
  call.read("variant", variant).read("first", options.first).read("second", options.second);
  call.read("training_size", options.training_size).read("fraction", options.fraction);
  call.read("prior_odds", options.prior_odds);
  if (variant) options.variant = deepbf::variant_named(*variant);
  return to_dict(call.run([&](const Key& key, const Context& /*context*/) {
    return deepbf::bayes_factor(model.as<deepbf::Classifier>("deepbf"), observed.flat(), options,
                                key)
        .report;
  }));
}

}  // namespace

void bind_methods(nb::module_& module) {
  using namespace nb::literals;
  module.def("moped", run_moped);
  module.def("imnn_from_tables", imnn_from_tables);
  module.def("imnn_from_simulator", imnn_from_simulator);
  module.def("emulate", run_emulate);
  module.def("mcmc", run_mcmc, "prior"_a, "observed"_a, "covariance"_a, "theory"_a.none(),
             "theta"_a.none(), "values"_a.none(), "options"_a);
  module.def("abc", run_abc, "prior"_a, "observed"_a, "simulator"_a.none(), "theta"_a.none(),
             "values"_a.none(), "options"_a);
  module.def("deepbf", run_deepbf);
  module.def("bayes_factor", run_bayes_factor);
  module.def("factor_distribution",
             [](const AnyModel& model, Index truth, Index first, Index second) {
               const Vector draws = deepbf::factor_distribution(
                   model.as<deepbf::Classifier>("deepbf"), truth, first, second);
               return to_numpy(Values(draws));
             });
  module.def("simulate", [](nb::handle source, const Numbers& theta, const nb::kwargs& keywords) {
    const Simulator simulator = to_simulator(source);
    Call call("simulate", keywords);
    Index first_index = 0;
    call.read("first_index", first_index);
    return to_numpy(call.run([&](const Key& key, const Context& context) {
      return simulate(simulator, theta.view(), key, first_index, context);
    }));
  });
}

}  // namespace suffice::python
