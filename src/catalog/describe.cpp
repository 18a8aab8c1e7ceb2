module;
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>
module suffice.catalog;

import suffice.files;

namespace suffice {
namespace {

void add_history(Report& report, const Report& made) {
  for (const Record::Entry& entry : made.entries()) {
    if (entry.name == "failures" || report.has(entry.name)) continue;
    std::visit([&](const auto& value) { report.set(entry.name, value); }, entry.value);
  }
  report.set("passed_its_checks", made.passed());
  for (const std::string& failure : made.failures()) report.warn("it failed a check: " + failure);
}

Report describe_model(const std::string& path) {
  const auto model = load_model(path);
  Report report;
  report.set("kind", model->kind()).set("format_version", io::format_version);
  report.set("made_by", "Suffice " + io::read_record(path).string("version"));
  report.set("input_shape", model->input_shape()).set("output_size", model->output_size());
  add_history(report, model->report);
  return report;
}

Report describe_posterior(const std::string& root) {
  const Posterior posterior = files::load_posterior(root);
  Report report;
  report.set("kind", "posterior").set("chains", posterior.samples.chains);
  report.set("rows", posterior.samples.theta.rows()).set("parameters", posterior.samples.summary());
  add_history(report, posterior.report);
  return report;
}

Report describe_array(const io::Preview& array) {
  Report report;
  report.set("kind", "array").set("shape", array.shape);
  if (!array.columns.empty()) report.set("columns", array.columns);
  report.set("begins", array.corner);
  for (const std::string& note : array.notes) report.warn(note);
  return report;
}

}  // namespace

Report describe_file(const std::string& spec, const Context& context) {
  if (files::is_posterior(spec)) return describe_posterior(spec);
  if (io::is_record(spec)) return describe_model(spec);
  return describe_array(io::preview(spec, context));
}

}  // namespace suffice
