// Calibration of posteriors and of classifiers.
#include "python/call.h"

namespace suffice::python {
namespace {

using files::PriorFile;

nb::dict check_posterior(nb::handle draws, const PriorFile& prior, nb::handle source,
                         const Numbers& observed, const nb::kwargs& keywords) {
  calibration::Options options;
  Call call("check", keywords);
  call.read("budget", options.budget).read("compressor", options.compressor);
  const Posterior posterior = to_posterior(draws);
  const Simulator simulator = to_simulator(source);
  return to_dict(call.run([&](const Key& key, const Context& context) {
    return calibration::check(posterior, prior.prior, simulator, observed.flat(), options, key,
                              context);
  }));
}

nb::dict check_classifier(const AnyModel& model, const std::vector<Numbers>& sims,
                          const nb::kwargs& keywords) {
  std::vector<ArrayView> tables;
  tables.reserve(sims.size());
  for (const Numbers& table : sims) tables.push_back(table.view());
  return to_dict(Call("check", keywords).run([&](const Key& /*key*/, const Context& context) {
    return deepbf::check(model.as<deepbf::Classifier>("deepbf"), tables, context);
  }));
}

nb::dict ranks(const PriorFile& prior, nb::handle source, nb::handle infer, Index trials,
               const nb::kwargs& keywords) {
  const Simulator simulator = to_simulator(source);
  const auto inference = [held = share(infer)](Values observed, const Key& /*key*/,
                                               const Context& /*context*/) {
    const nb::gil_scoped_acquire gil;
    return to_posterior((*held)(to_numpy(observed)));
  };
  calibration::Ranks result =
      Call("ranks", keywords).run([&](const Key& key, const Context& context) {
        return calibration::ranks(prior.prior, simulator, inference, trials, key, context.serial());
      });
  return to_dict(result.report.set("ranks", result.ranks));
}

}  // namespace

void bind_checks(nb::module_& module) {
  module.def("check_posterior", check_posterior);
  module.def("check_classifier", check_classifier);
  module.def("ranks", ranks);
  module.def("replicate", [](nb::handle draws, nb::handle source, Index count,
                             const nb::kwargs& keywords) {
    const Posterior posterior = to_posterior(draws);
    const Simulator simulator = to_simulator(source);
    return to_numpy(Call("replicate", keywords).run([&](const Key& key, const Context& context) {
      return calibration::replicate(posterior.samples, simulator, count, key, context);
    }));
  });
  module.def("criticize", [](const Numbers& observed, const Numbers& replicates,
                             const nb::kwargs& keywords) {
    criticism::Options options;
    Call call("criticize", keywords);
    call.read("level", options.level);
    return to_dict(call.run([&](const Key& /*key*/, const Context& context) {
      return criticism::criticize(observed.flat(), replicates.view(), options, context).report;
    }));
  });
}

}  // namespace suffice::python
