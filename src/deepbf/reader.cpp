module;
#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <optional>
#include <span>
#include <string>
#include <vector>
module suffice.deepbf;

import suffice.core;
import suffice.linalg;
import suffice.nn;
import suffice.summaries;
import :reader;

namespace suffice::deepbf {

using summaries::Summaries;
using summaries::Whitening;

bool Sizes::varies() const { return fewest < most; }

Index Sizes::of_row(Index row) const {
  if (!varies()) return most;
  const double unit = std::fmod(row * std::numbers::phi, 1.0);
  return std::min<Index>(most, fewest * std::pow((most + 1.0) / fewest, unit));
}

namespace {

Array leading_items(ArrayView rows, const Sizes& sizes) {
  Array cut = Array::unfilled({rows.rows(), sizes.most * sizes.channels});
  for (Index i = 0; i < cut.rows(); ++i) std::copy_n(&rows(i, 0), cut.cols(), &cut(i, 0));
  return cut;
}

Values set_of_row(ArrayView rows, Index row, Index number, const Sizes& sizes) {
  return rows.row(row).first(sizes.of_row(number) * sizes.channels);
}

// Models often differ along a few axes, and the rest of the contrast between their covariances is
// sampling noise. Each table's halves show its size. It returns the variance that remains in the
// log ratio of the two Gaussians: half the sum of the squared errors of the contrasts.
double drop_noise(Whitening& gaussian, ArrayView rows, const Whitening& base, ArrayView base_rows) {
  double edge = 0, noise = 0;
  for (const ArrayView& table : {rows, base_rows}) {
    const Index half = table.rows() / 2;
    const Whitening::Options options{.floor = 1e-8};
    const Vector gaps = Whitening(table.slice(0, half), options)
                            .contrasts(Whitening(table.slice(half, half), options));
    edge = std::hypot(edge, std::max(-gaps.front(), gaps.back()) / 2);
    noise += linalg::dot(gaps, gaps) / 4;
  }
  edge *= 1.25;
  double kept = 0, dropped = 0;
  for (const double contrast : gaussian.contrasts(base)) {
    std::abs(contrast) > edge ? kept += 1 : dropped += contrast * contrast;
  }
  gaussian.merge_with(base, edge);
  const double share = std::pow(1 - kept / rows.cols(), 2);  // of the noise, in what was dropped
  return ((1 - share) * noise + std::max(dropped - share * noise, 0.0)) / 2;
}

bool is_whole(double value) { return value == std::floor(value); }

}  // namespace

Reader::Reader(const std::string& name, std::span<const Array> tables, ArrayView sample,
               std::span<const Index> focus, const Sizes& sizes)
    : name_(name),
      summarizes_(Summaries::is_name(name)),
      sizes_(sizes),
      shape_(sample.shape().item()) {
  if (sizes.varies()) shape_ = {sizes.most, sizes.channels};
  if (!summarizes()) {
    scaling_ = nn::Scaling(sample, nn::candidate(name, shape_).channels());
    return;
  }
  summaries_ = Summaries(name, leading_items(take_rows(sample, focus), sizes), sizes.channels);
  Workspace workspace;
  Array rows({std::ssize(focus), summary_count()});
  for (Index i = 0; i < rows.rows(); ++i) {
    summarize(set_of_row(sample, focus[i], focus[i], sizes), 0, rows.row(i), workspace);
  }
  // Wiggles of the item basis have little variance. A floor keeps them small, so that the prior on
  // the weights favours smooth functions. In the data themselves a small direction may be all.
  const bool linear = name.find("linear") != std::string::npos;
  const double floor = name == "histogram" ? 5e-3 : linear ? 1e-8 : 1e-3;
  whitening_ = Whitening(rows, {.floor = floor, .drop_flat = true});
  Vector radii = whitening_.radii(rows);
  linalg::sort(radii);
  edge_ = std::max(1.0, summaries::quantile(radii, 0.98));
  if (adds_radius()) fit_gaussians(tables);
}

// A covariance of d columns fits its own N rows better than others by d^2 / N in squared distance,
// and those rows are also trained on, so the network takes that noise for signal. So d is kept to
// where it is 0.1, and cut to one column unless the models differ by far more.
void Reader::fit_gaussians(std::span<const Array> tables) {
  Workspace workspace;
  std::vector<Array> whites;
  double rows = infinity;
  for (const Array& table : tables) {
    whites.push_back(Array::unfilled({table.rows(), whitening_.output_size()}));
    whitening_.apply(summaries_(table, Context(1)), whites.back(), workspace);
    rows = std::min<double>(rows, table.rows());
  }
  const auto keep_and_fit = [&](Index columns) {
    std::vector<Index> leading(columns);
    std::iota(leading.begin(), leading.end(), 0);
    gaussians_.clear();
    for (Array& white : whites) {
      white = take_columns(white, leading);
      gaussians_.emplace_back(white, Whitening::Options{.floor = 1e-8});
    }
  };
  const auto mean_square = [&](Index gaussian, Index model) {
    const Vector radii = gaussians_[gaussian].radii(whites[model]);
    return linalg::dot(radii, radii) / std::ssize(radii);
  };
  const Index columns = std::min<Index>(whitening_.output_size(), std::sqrt(rows / 10));
  keep_and_fit(columns);
  double divergence = 0;  // symmetric Kullback-Leibler, from the first model
  for (Index k = 1; k < std::ssize(tables); ++k) {
    const double gap =
        mean_square(k, 0) - mean_square(0, 0) + mean_square(0, k) - mean_square(k, k);
    divergence = std::max(divergence, gap / 2);
  }
  if (divergence < 50 * columns * columns / rows) return keep_and_fit(1);
  for (Index k = 1; k < std::ssize(tables); ++k) {
    variance_ = std::max(variance_, drop_noise(gaussians_[k], whites[k], gaussians_[0], whites[0]));
  }
}

// Between Gaussian models, ln B is the difference of the squared distances; between mixtures of
// them over a scale, it is the difference of their logarithms.
void Reader::add_distances(ArrayView white, View<float> inputs, Workspace& workspace) const {
  const Index rows = white.rows();
  const Index size = gaussians_.front().input_size();
  const Index models = std::ssize(gaussians_);
  const View<double> leading = workspace.take_view<double>({rows, size});
  const View<double> own = workspace.take_view<double>({rows, size});
  const View<double> squares = workspace.take_view<double>({models, rows});
  for (Index i = 0; i < rows; ++i) std::copy_n(&white(i, 0), size, &leading(i, 0));
  for (Index k = 0; k < models; ++k) {
    gaussians_[k].apply(leading, own, workspace);
    for (Index i = 0; i < rows; ++i) squares(k, i) = 1 + linalg::dot(own.row(i), own.row(i));
  }
  for (Index i = 0; i < rows; ++i) {
    float* next = &inputs(i, inputs.cols() - 2 * (models - 1));
    for (Index k = 1; k < models; ++k) {
      *next++ = static_cast<float>(10 * std::asinh((squares(k, i) - squares(0, i)) / 50));
      *next++ =
          static_cast<float>(10 * std::asinh(size * std::log(squares(k, i) / squares(0, i)) / 50));
    }
  }
}

Reader::Reader(const Record& record)
    : name_(record.string("name")),
      summarizes_(Summaries::is_name(name_)),
      sizes_{record.integer("channels"), record.integer("fewest"), record.integer("most")},
      shape_(record.shape("shape")) {
  require(sizes_.channels > 0 && sizes_.fewest > 0 && sizes_.fewest <= sizes_.most &&
              sizes_.most <= (Index{1} << 31) / sizes_.channels,
          "deepbf: sets of {} to {} items of {} numbers", sizes_.fewest, sizes_.most,
          sizes_.channels);
  if (!summarizes()) {
    scaling_ = nn::Scaling(record.record("scaling"));
    require(scaling_.expansion() == 1 && sizes_.most * sizes_.channels % scaling_.channels() == 0,
            "deepbf: the scaling does not fit the data");
    return;
  }
  summaries_ = Summaries(record.record("summaries"));
  whitening_ = Whitening(record.record("whitening"));
  edge_ = record.number("edge");
  for (const Record& gaussian : record.records("gaussians")) {
    const Index size = gaussians_.emplace_back(gaussian).output_size();
    require(size == gaussians_.back().input_size() && size == gaussians_.front().input_size() &&
                size <= whitening_.output_size(),
            "deepbf: a model's covariance does not fit the summaries");
  }
  require(adds_radius() != gaussians_.empty(), "deepbf: {} covariances for the network {}",
          gaussians_.size(), name_);
  require(whitening_.input_size() == summary_count() && summaries_.channels() == sizes_.channels,
          "deepbf: {} summaries, but a whitening of {}", summary_count(), whitening_.input_size());
}

Record Reader::to_record() const {
  Record record;
  record.set("name", name_).set("channels", sizes_.channels);
  record.set("fewest", sizes_.fewest).set("most", sizes_.most).set("shape", shape_);
  if (!summarizes()) return record.set("scaling", scaling_.to_record());
  record.set("summaries", summaries_.to_record()).set("whitening", whitening_.to_record());
  std::vector<Record> gaussians(gaussians_.size());
  for (Index k = 0; k < std::ssize(gaussians); ++k) gaussians[k] = gaussians_[k].to_record();
  return record.set("edge", edge_).set("gaussians", std::move(gaussians));
}

const std::string& Reader::name() const { return name_; }
const Sizes& Reader::sizes() const { return sizes_; }
const Shape& Reader::shape() const { return shape_; }
double Reader::variance() const { return variance_; }
bool Reader::summarizes() const { return summarizes_; }
Index Reader::summary_count() const { return summaries_.size() + (sizes_.varies() ? 2 : 0); }

// The squared length of whitened data is the noise level, once the signal's few directions are
// taken off: a sum of many squares that a small network could not form.
bool Reader::adds_radius() const { return name_ == "linear"; }

Index Reader::width() const {
  if (!summarizes()) return sizes_.most * sizes_.channels;
  return whitening_.output_size() + 2 * std::ssize(gaussians_);
}

// ln B grows as n times a function of the means, so sets of varying size give sums, not means.
void Reader::summarize(Values set, double counted_as, std::span<double> out,
                       Workspace& workspace) const {
  const Index size = summaries_.size();
  summaries_(set, out.first(size), workspace);
  if (!sizes_.varies()) return;
  const Index present = std::ssize(set) / sizes_.channels;
  const double items = counted_as > 0 ? counted_as : present;
  for (double& summary : out.first(size)) summary *= items;
  out[size] = items;
  out[size + 1] = std::log(items);
}

// Outliers are drawn in along their own direction, which leaves the bulk exactly linear.
void Reader::finish(Values white, std::span<float> inputs) const {
  const Index size = std::ssize(white);
  double square = 0;
  for (const double value : white) square += value * value;
  const double beyond = std::sqrt(square) / edge_;
  const double gain = beyond > 1 ? (1 + std::log(beyond)) / beyond : 1;
  for (Index j = 0; j < size; ++j) inputs[j] = static_cast<float>(gain * white[j]);
  if (!adds_radius()) return;
  inputs[size] = static_cast<float>(gain * gain * square / size - 1);
  inputs[size + 1] = static_cast<float>(std::log(square / size + 0.01));
}

void Reader::read(ArrayView rows, std::optional<Index> first_row, double counted_as,
                  View<float> inputs, Workspace& workspace) const {
  const Index count = rows.rows();
  const auto set = [&](Index i) {
    return first_row ? set_of_row(rows, i, *first_row + i, sizes_) : rows.row(i);
  };
  if (!summarizes()) {
    std::fill(inputs.begin(), inputs.end(), static_cast<float>(not_a_number));  // absent items
    for (Index i = 0; i < count; ++i) {
      const ArrayView data = as_row(set(i));
      scaling_.apply(data, {&inputs(i, 0), data.shape()});
    }
    return;
  }
  const Workspace::Scope scope(workspace);
  const View<double> raw = workspace.take_view<double>({count, summary_count()});
  const View<double> white = workspace.take_view<double>({count, whitening_.output_size()});
  for (Index i = 0; i < count; ++i) summarize(set(i), counted_as, raw.row(i), workspace);
  whitening_.apply(raw, white, workspace);
  for (Index i = 0; i < count; ++i) finish(white.row(i), inputs.row(i));
  if (adds_radius()) add_distances(white, inputs, workspace);
}

void Reader::read(ArrayView sets, double counted_as, View<float> inputs,
                  Workspace& workspace) const {
  read(sets, std::nullopt, counted_as, inputs, workspace);
}

Tensor<float> Reader::read_simulations(ArrayView rows, Index first_row,
                                       const Context& context) const {
  auto inputs = Tensor<float>::unfilled({rows.rows(), width()});
  std::vector<Workspace> workspaces(context.workers());
  context.for_chunks(rows.rows(), 256, [&](Index first, Index count, int worker) {
    read(rows.slice(first, count), first_row + first, 0, inputs.slice(first, count),
         workspaces[worker]);
  });
  return inputs;
}

Envelope::Envelope(std::span<const Array> tables, ArrayView sample, const Sizes& sizes,
                   bool exchangeable, const Context& context)
    : summaries_(exchangeable ? "quantiles+shape" : "quantiles+lags+linear",
                 leading_items(sample, sizes), sizes.channels),
      whitenings_(tables.size()),
      radii_(tables.size()),
      whole_numbers_(std::all_of(sample.begin(), sample.end(), is_whole)) {
  context.for_each(std::ssize(tables), [&](Index k, int /*worker*/) {
    Workspace workspace;
    Array rows({std::min<Index>(tables[k].rows(), 6000), summaries_.size()});
    for (Index i = 0; i < rows.rows(); ++i) {
      describe(set_of_row(tables[k], i, i, sizes), rows.row(i), workspace);
    }
    // Rows lie closer to a whitening that was fitted to them, so the radii come from the others.
    const Index fitted = rows.rows() / 3;
    whitenings_[k] = Whitening(rows.slice(0, fitted), {.floor = 1e-4});
    radii_[k] = whitenings_[k].radii(rows.slice(fitted, rows.rows() - fitted));
    linalg::sort(radii_[k]);
  });
}

Envelope::Envelope(const Record& record, const Sizes& sizes, Index models)
    : summaries_(record.record("summaries")), whole_numbers_(record.flag("whole_numbers")) {
  for (const Record& model : record.records("models")) {
    whitenings_.emplace_back(model.record("whitening"));
    radii_.push_back(to_vector(model.array("radii").flat()));
    require(whitenings_.back().input_size() == summaries_.size() && !radii_.back().empty(),
            "deepbf: the envelope does not fit its summaries");
  }
  require(std::ssize(radii_) == models && summaries_.channels() == sizes.channels,
          "deepbf: the envelope does not fit the {} models", models);
}

Record Envelope::to_record() const {
  std::vector<Record> models(radii_.size());
  for (Index k = 0; k < std::ssize(models); ++k) {
    models[k].set("whitening", whitenings_[k].to_record()).set("radii", Array(as_row(radii_[k])));
  }
  Record record;
  record.set("summaries", summaries_.to_record()).set("whole_numbers", whole_numbers_);
  return record.set("models", std::move(models));
}

void Envelope::describe(Values data, std::span<double> out, Workspace& workspace) const {
  summaries_(data, out, workspace);
  for (double& summary : out) summary = std::asinh(summary);
}

double Envelope::tail(Values data, Index model, Workspace& workspace) const {
  if (whole_numbers_ && !std::all_of(data.begin(), data.end(), is_whole)) return 0;
  const Workspace::Scope scope(workspace);
  const View<double> row = workspace.take_view<double>({1, summaries_.size()});
  const View<double> white = workspace.take_view<double>({1, whitenings_[model].output_size()});
  describe(data, row.flat(), workspace);
  whitenings_[model].apply(row, white, workspace);
  const double radius = linalg::norm(white.flat());
  const Vector& radii = radii_[model];
  if (!(radius <= 1.5 * radii.back() + 1e-6)) return 0;
  const Index farther = radii.end() - std::lower_bound(radii.begin(), radii.end(), radius - 1e-6);
  return (farther + 1.0) / (std::ssize(radii) + 1);
}

}  // namespace suffice::deepbf
