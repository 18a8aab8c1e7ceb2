// The Gaussian process and the samplers, for use on their own.
#include <algorithm>

#include "python/call.h"

namespace suffice::python {
namespace {

using namespace nb::literals;

gp::Fit fit_process(const Numbers& inputs, const Numbers& outputs, const nb::kwargs& keywords) {
  gp::Options options;
  gp::Training training{Array(inputs.view()), Array(outputs.view())};
  Call call("gp", keywords);
  call.read("kernel", options.form.kernel)
      .read("trend", options.form.trend)
      .read("warp", options.warp);
  call.read("variances", training.noise_shape).read("restarts", options.restarts);
  options.form.known_noise = !training.noise_shape.empty();
  return call.run([&](const Key& key, const Context& context) {
    return gp::fit(std::move(training), options, key, context);
  });
}

nb::object predict(const gp::Fit& fit, const Numbers& x, bool with_variance) {
  const gp::Process& process = fit.process;
  const Index size = process.input_size();
  const bool is_one = x.view().shape().rank() < 2 && x.view().size() == size;
  const ArrayView points = is_one ? as_row(x.flat()) : x.view();
  require(points.cols() == size, "gp: each point has {} numbers, but x is {}", size,
          x.view().shape());
  Array means({points.rows(), process.output_size()});
  Array variances(means.shape().with_rows(with_variance ? points.rows() : 0));
  {
    const nb::gil_scoped_release release;
    const Context context = points.rows() > 1 ? Context() : Context(1);
    context.for_chunks(points.rows(), 256, [&](Index first, Index count, int /*worker*/) {
      Workspace workspace;
      process.predict_rows(points.slice(first, count), means.slice(first, count), workspace);
    });
    const Vector relative = process.relative_variances(points.slice(0, variances.rows()), context);
    for (Index i = 0; i < variances.rows(); ++i)
      linalg::add_scaled(relative[i], process.signal_variances(), variances.row(i));
  }
  const auto result = [&](Array& values) {
    return is_one ? to_numpy(values.flat()) : to_numpy(std::move(values));
  };
  if (!with_variance) return result(means);
  return nb::make_tuple(result(means), result(variances));
}

void bind_process(nb::module_& module) {
  nb::enum_<gp::Kernel>(module, "Kernel")
      .value("squared_exponential", gp::Kernel::squared_exponential)
      .value("matern52", gp::Kernel::matern52)
      .value("matern32", gp::Kernel::matern32);
  nb::enum_<gp::Trend>(module, "Trend")
      .value("zero", gp::Trend::zero)
      .value("constant", gp::Trend::constant)
      .value("linear", gp::Trend::linear);
  using Self = const gp::Fit&;
  nb::class_<gp::Fit>(module, "GaussianProcess", "A fitted Gaussian process, from suffice.gp().")
      .def("predict", predict, "x"_a, "variance"_a = true,
           "The mean and the variance of each output, noise apart; or the mean alone.")
      .def(
          "leave_one_out", [](Self self) { return to_numpy(self.process.leave_one_out().means); },
          "Each training row as all the others predict it.")
      .def_prop_ro("report", [](Self self) { return to_dict(self.report); })
      .def("__getstate__",
           [](Self self) {
             return to_bytes(
                 Record().set("process", self.process.to_record()).set("report", self.report));
           })
      .def("__setstate__",
           [](gp::Fit* self, const nb::bytes& state) {
             const Record record = from_bytes(state);
             new (self)
                 gp::Fit{gp::Process(record.record("process")), Report(record.record("report"))};
           })
      .def("__repr__", [](Self self) {
        return text("<suffice.GaussianProcess: {} -> {}>", self.process.training().inputs.shape(),
                    self.process.training().outputs.shape());
      });
  module.def("gp", fit_process);
}

// function(theta) gives the value or, if `with_gradient`, the pair (value, gradient).
mcmc::LogDensity to_log_density(nb::handle function, bool with_gradient) {
  return [with_gradient, held = share(function)](Values theta, std::span<double> gradient,
                                                 Workspace& /*workspace*/) {
    const nb::gil_scoped_acquire gil;
    const nb::object result = (*held)(to_numpy(theta));
    if (!with_gradient) return static_cast<double>(nb::float_(result));
    const Numbers slopes(result[1]);
    require(slopes.flat().size() == theta.size(), "nuts: the gradient is {}, for {} parameters",
            slopes.view().shape(), theta.size());
    if (!gradient.empty()) std::ranges::copy(slopes.flat(), gradient.begin());
    return static_cast<double>(nb::float_(result[0]));
  };
}

nb::dict sample(const files::PriorFile& prior, nb::handle function, bool nuts,
                const nb::kwargs& keywords) {
  mcmc::Options options;
  Call call(nuts ? "nuts" : "ensemble", keywords);
  read_sampler(call, options);
  call.read("starts", options.starts);
  const mcmc::LogDensity log_likelihood = to_log_density(function, nuts);
  return to_dict(call.run([&](const Key& key, const Context& context) {
    // Threads would only queue for the GIL.
    return (nuts ? mcmc::nuts : mcmc::ensemble)(prior.prior, log_likelihood, options, key,
                                                context.serial());
  }));
}

}  // namespace

void read_sampler(Call& call, mcmc::Options& options) {
  call.read("chains", options.chains).read("warmup", options.warmup);
  call.read("effective_size", options.effective_size).read("max_draws", options.max_draws);
  call.read("max_r_hat", options.max_r_hat).read("min_draws", options.min_draws);
  call.read("target_acceptance", options.target_acceptance).read("max_depth", options.max_depth);
}

void bind_building_blocks(nb::module_& module) {
  bind_process(module);
  module.def("sample", sample);
  module.def(
      "diagnose",
      [](const Numbers& draws) {
        const mcmc::Diagnostics found = mcmc::diagnose(draws.view());
        return to_dict(Record()
                           .set("r_hat", found.r_hat)
                           .set("bulk_ess", found.bulk_ess)
                           .set("tail_ess", found.tail_ess));
      },
      "draws"_a, "Rank-normalised R-hat, and bulk and tail ESS, of draws [chains, length].");
}

}  // namespace suffice::python
