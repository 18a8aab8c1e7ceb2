module;
#include <algorithm>
#include <cmath>
#include <string>
#include <vector>
module suffice.catalog;

import suffice.linalg;
import suffice.random;

namespace suffice {
namespace {

// An IMNN saw only runs at its fiducial point. Its outputs elsewhere are still sound summaries, as
// ABC needs them over a whole prior, so this fails no check.
void note_distance(const Fiducial& fiducial, ArrayView estimates, Report& report) {
  const std::vector<Index> rows = finite_rows(estimates);
  Index far = 0;
  double largest = 0;
  for (const Index i : rows) {
    Vector offset = to_vector(estimates.row(i));
    linalg::add_scaled(-1, fiducial.theta, offset);
    const double square = linalg::dot(offset, linalg::product(fiducial.fisher, offset));
    far += chi_square_survival(square, estimates.cols()) * std::ssize(rows) < 1e-4 ? 1 : 0;
    largest = std::max(largest, std::sqrt(std::max(square, 0.0)));
  }
  report.set("fiducial_distance", largest).set("far_from_fiducial", far);
  if (far == 0) return;
  report.warn(
      text("{} of {} rows lie far from the fiducial point, by up to {:.3g} sigma. Their outputs "
           "serve as summaries, but not as estimates: train nearer to them, or check their units",
           far, estimates.rows(), largest));
}

}  // namespace

io::Table as_inputs(const Model& model, io::Table table) {
  if (model.report.has("input_columns"))
    io::order_columns(table, model.report.names("input_columns"));
  const Shape one = model.input_shape();
  // A model of sets takes a row of any length, so a column could be many sets of one item.
  const bool one_set = table.rows() > 1 && table.cols() < one.size() && table.shape().rank() <= 2 &&
                       table.cols() == one.cols() && model.accepts(table.size());
  if (table.shape().rank() > 0 && model.accepts(table.cols()) && !one_set) return table;
  const bool list = table.rows() == 1 || table.cols() == 1;
  if (list && one.size() == 1) {
    table.reshape({table.size(), 1});
    return table;
  }
  require(
      one_set || (table.size() == one.size() && (list || one.rank() < 2 || table.shape() == one)),
      "{}: it is {}, but each input of this {} model is {}", table.source, table.shape(),
      model.kind(), one);
  table.reshape({1, table.size()});
  return table;
}

Application apply_model(const Model& model, ArrayView inputs, const Context& context) {
  Application result{model(inputs, context)};
  enum class Row : char { sound, failed, beyond };
  std::vector<Row> rows(inputs.rows());
  std::vector<Workspace> workspaces(context.workers());
  context.for_chunks(inputs.rows(), 256, [&](Index first, Index count, int worker) {
    for (Index i = first; i < first + count; ++i) {
      const Workspace::Scope scope(workspaces[worker]);
      const Values output = result.outputs.row(i);
      if (!all_finite(inputs.row(i))) {
        rows[i] = Row::failed;
      } else if (!all_finite(output) ||
                 !model.within_reach(inputs.row(i), output, workspaces[worker])) {
        rows[i] = Row::beyond;
      }
    }
    context.progress("applying", first + count, inputs.rows());
  });

  Vector listed;  // counted from 1, as columns are
  for (Index i = 0; i < inputs.rows(); ++i) {
    if (rows[i] != Row::beyond) continue;
    result.beyond_reach.push_back(i);
    listed.push_back(static_cast<double>(i + 1));
  }
  const Index failed = std::ranges::count(rows, Row::failed);
  Report& report = result.report;
  report.set("kind", model.kind())
      .set("rows", inputs.rows())
      .set("output_size", model.output_size());
  if (model.kind() == "imnn") note_distance(*model.fiducial(), result.outputs, report);
  if (failed > 0) report.warn(text("{} rows hold a NaN or an infinity, and give NaN", failed));
  for (const std::string& failure : model.report.failures()) {
    report.warn("when the model was made, it failed a check: " + failure);
  }
  if (listed.empty()) return result;
  report.set("beyond_reach", listed);
  report.fail_check(text(
      "{} of {} rows are beyond the model's reach, so their outputs are extrapolations: rows "
      "{:.0f}{}, counted from 1. Train on simulations that cover them",
      listed.size(), inputs.rows(), Values(listed).first(std::min<std::size_t>(listed.size(), 20)),
      listed.size() > 20 ? " and more" : ""));
  return result;
}

}  // namespace suffice
