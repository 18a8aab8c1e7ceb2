// Priors, covariances, shell commands and posteriors.
#include "python/call.h"

namespace suffice::python {
namespace {

using namespace nb::literals;

void bind_prior(nb::module_& module) {
  using files::PriorFile;
  using Self = const PriorFile&;
  const auto parse = [](PriorFile* self, std::string_view lines) {
    new (self) PriorFile(files::parse_prior(lines));
  };
  nb::class_<PriorFile>(module, "Prior", "A prior, from the lines of a prior file.")
      .def("__init__", parse, "text"_a)
      .def_static(
          "read", [](nb::handle path) { return files::read_prior(to_path(path)); }, "path"_a)
      .def_prop_ro("names", [](Self self) { return self.prior.names(); })
      .def_prop_ro("lower", [](Self self) { return self.prior.lower(); })
      .def_prop_ro("upper", [](Self self) { return self.prior.upper(); })
      .def("__len__", [](Self self) { return self.prior.size(); })
      .def(
          "log_density",
          [](Self self, const Numbers& theta) { return self.prior.log_density(theta.flat()); },
          "theta"_a)
      .def(
          "draw",
          [](Self self, Index count, std::uint64_t seed) {
            return to_numpy(self.prior.draw(count, Key(seed)));
          },
          "count"_a, "seed"_a = 0, "Independent draws, [count, parameters].")
      .def(
          "design",
          [](Self self, Index points, std::uint64_t seed) {
            return to_numpy(design(self.prior, points, Key(seed)));
          },
          "points"_a, "seed"_a = 0, "A maximin Latin hypercube, [points, parameters].")
      .def("__getstate__", [](Self self) { return nb::make_tuple(self.text); })
      .def("__setstate__",
           [parse](PriorFile* self, const nb::tuple& state) {
             parse(self, nb::cast<std::string>(state[0]));
           })
      .def("__repr__", [](Self self) { return nb::str("suffice.Prior({!r})").format(self.text); });
}

void bind_covariance(nb::module_& module) {
  using moped::Covariance;
  nb::class_<Covariance>(module, "Covariance",
                         "A noise covariance: a matrix, or a list of variances.")
      .def(
          "__init__",
          [](Covariance* self, const Numbers& values, std::optional<int> threads) {
            const nb::gil_scoped_release release;
            const bool list = values.view().shape().rank() < 2;
            new (self)
                Covariance(list ? Covariance::diagonal(values.flat())
                                : Covariance::dense(values.view(),
                                                    Context(threads.value_or(available_cores()))));
          },
          "values"_a, "threads"_a = nb::none())
      .def_static(
          "from_mocks", [](const Numbers& mocks) { return Covariance::from_mocks(mocks.view()); },
          "mocks"_a, "From mock data vectors, [n, N].")
      .def_static("blocks", &Covariance::blocks, "parts"_a, "Independent blocks, in order.")
      .def(
          "plus_low_rank",
          [](const Covariance& self, const Numbers& u) { return self.plus_low_rank(u.view()); },
          "u"_a, "C + U U', for U of [N, k].")
      .def("__repr__", [](const Covariance& self) {
        return text("<suffice.Covariance of {} numbers>", self.size());
      });
}

void bind_command(nb::module_& module) {
  using external::Command;
  const external::Options defaults;
  nb::class_<Command>(module, "Command", "A shell command as a simulator, and how to run it.")
      .def(
          "__init__",
          [](Command* self, const std::string& command, int workers, double timeout,
             Index give_up_after, nb::handle log) {
            new (self) Command(command, {.workers = workers,
                                         .timeout = timeout,
                                         .give_up_after = give_up_after,
                                         .log = log.is_none() ? "" : to_path(log)});
          },
          "command"_a, nb::kw_only(), "workers"_a = defaults.workers,
          "timeout"_a = defaults.timeout, "give_up_after"_a = defaults.give_up_after,
          "log"_a = nb::none())
      .def_prop_ro(
          "report", [](const Command& self) { return to_dict(self.report()); },
          "What ran, failed, crashed and timed out.");
}

}  // namespace

void bind_values(nb::module_& module) {
  bind_prior(module);
  bind_covariance(module);
  bind_command(module);
  module.def("save_posterior", [](nb::handle root, nb::handle posterior) {
    files::save_posterior(to_path(root), to_posterior(posterior));
  });
  module.def("load_posterior",
             [](nb::handle root) { return to_dict(files::load_posterior(to_path(root))); });
  module.def("summarise", [](nb::handle posterior) {
    return to_dict(Record().set("parameters", to_posterior(posterior).samples.summary()));
  });
}

}  // namespace suffice::python
