module;
#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <numeric>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>
module suffice.summaries;

import suffice.core;
import suffice.linalg;
import suffice.nn;

namespace suffice::summaries {
namespace {

constexpr Index most_slices = 16;
constexpr Index most_lags = 16;
constexpr Index most_size_lags = 2;  // of the items' distances from their mean
constexpr Index filter_order = 12;
constexpr Index responses = 4;
constexpr std::array poles{-0.98, -0.9, -0.7, 0.7, 0.9, 0.98};
constexpr Index most_blocks = 128;

// Leaves the items about their mean, and writes that mean, the variance and its logarithm.
double centre_items(std::span<double> items, double least_variance, std::span<double> out) {
  const double mean = std::reduce(items.begin(), items.end()) / std::ssize(items);
  for (double& item : items) item -= mean;
  out[0] = mean;
  out[1] = std::transform_reduce(items.begin(), items.end(), items.begin(), 0.0) / items.size();
  out[2] = std::log(out[1] + least_variance);
  return out[1] + least_variance;
}

void describe_moments(std::span<double> items, double least_variance, std::span<double> out) {
  const double variance = centre_items(items, least_variance, out);
  double cubes = 0;
  double fourths = 0;
  for (const double item : items) {
    cubes += item * item * item / std::ssize(items);
    fourths += item * item * item * item / std::ssize(items);
  }
  out[3] = cubes / (variance * std::sqrt(variance));
  out[4] = std::log1p(fourths / (variance * variance));
}

// Sorts the items. Writes the mean of their quantile function between each two edges, and the two
// extremes if `out` has room.
void slice_means(std::span<double> items, Values edges, std::span<double> out) {
  linalg::sort(items);
  const Index n = std::ssize(items);
  const Index slices = std::ssize(edges) - 1;
  for (Index s = 0; s < slices; ++s) {
    const double from = edges[s] * n;
    const double to = edges[s + 1] * n;
    double sum = 0;
    for (auto i = static_cast<Index>(from); i < n && i < to; ++i) {
      sum += items[i] * (std::min(to, i + 1.0) - std::max(from, i + 0.0));
    }
    out[s] = sum / (to - from);
  }
  if (std::ssize(out) == slices) return;
  out[slices] = items.front();
  out[slices + 1] = items.back();
}

void describe_shape(std::span<double> items, Values edges, double least_variance,
                    std::span<double> out) {
  const std::span<double> slices = out.subspan(4);
  slice_means(items, edges, slices);
  const Index n = std::ssize(items);
  const double median = (items[(n - 1) / 2] + items[n / 2]) / 2;
  double spread = std::sqrt(least_variance);
  for (const double item : items) spread += std::abs(item - median) / n;
  for (double& slice : slices) slice = (slice - median) / spread;
  const double variance = centre_items(items, least_variance, out);
  out[0] = median;
  out[1] = std::log(spread);
  out[2] -= 2 * out[1];
  out[3] = std::asinh(median / std::sqrt(variance));
}

void autocorrelate(Values centred, double variance, std::span<double> out) {
  const Index n = std::ssize(centred);
  for (Index lag = 1; lag <= std::ssize(out); ++lag) {
    out[lag - 1] =
        std::transform_reduce(centred.begin() + lag, centred.end(), centred.begin(), 0.0) /
        (n * variance);
  }
}

void describe_lags(std::span<double> items, double least_variance, std::span<double> out) {
  const Index lags = std::min(most_lags, std::ssize(items) - 1);
  autocorrelate(items, centre_items(items, least_variance, out), out.subspan(3, lags));
  for (double& item : items) item = std::abs(item);
  std::array<double, 3> unused{};
  autocorrelate(items, centre_items(items, least_variance, unused), out.subspan(3 + lags));
}

// The Levinson-Durbin recursion on the autocorrelations. These are about the centre of all the data
// and not the series' own mean, which keeps the power at the lowest frequency.
void describe_filter(Values items, double least_variance, std::span<double> out) {
  const Index order = std::min(filter_order, std::ssize(items) - 1);
  const double power =
      least_variance +
      std::transform_reduce(items.begin(), items.end(), items.begin(), 0.0) / std::ssize(items);
  std::array<double, filter_order> correlations{};
  autocorrelate(items, power, std::span(correlations).first(order));

  std::array<double, filter_order> filter{};
  double unexplained = 1;
  for (Index k = 0; k < order; ++k) {
    double partial = correlations[k];
    for (Index j = 0; j < k; ++j) partial -= filter[j] * correlations[k - 1 - j];
    partial = std::clamp(partial / unexplained, -1 + 1e-9, 1 - 1e-9);
    const auto shorter = filter;
    for (Index j = 0; j < k; ++j) filter[j] -= partial * shorter[k - 1 - j];
    out[3 + 2 * responses + k] = filter[k] = partial;
    unexplained *= 1 - partial * partial;
  }
  // The power near frequencies 0 and pi, where unit roots show and a short filter cannot resolve.
  // Each one-pole filter starts from the state that leaves it least.
  std::array<double, poles.size()> state{}, decay{}, squares{}, cross{}, norm{};
  decay.fill(1);
  for (const double item : items) {
    for (Index p = 0; p < std::ssize(poles); ++p) {
      state[p] = item + poles[p] * state[p];
      decay[p] = std::abs(decay[p]) > 1e-9 ? poles[p] * decay[p] : 0;
      squares[p] += state[p] * state[p];
      cross[p] += state[p] * decay[p];
      norm[p] += decay[p] * decay[p];
    }
  }
  for (Index p = 0; p < std::ssize(poles); ++p) {
    const double least = std::max(0.0, squares[p] - cross[p] * cross[p] / norm[p]);
    out.last(poles.size())[p] = std::log(least / std::ssize(items) + least_variance);
  }
  out[0] = power;
  out[1] = std::log(power);
  out[2] = std::log(power * unexplained);
  const std::span<double> response = out.subspan(3, responses);
  for (Index k = 0; k < responses; ++k) {
    response[k] = filter[k];
    for (Index j = 0; j < k; ++j) response[k] += filter[j] * response[k - 1 - j];
    out[3 + responses + k] = power * correlations[k];
  }
}

}  // namespace

double quantile(Values sorted, double probability) {
  return sorted[std::min<Index>(probability * std::ssize(sorted), std::ssize(sorted) - 1)];
}

// Empty if any part is not a family.
std::vector<Summaries::Family> Summaries::parse(std::string_view name) {
  constexpr std::array<std::string_view, 9> names{"histogram", "moments", "regression",
                                                  "quantiles", "shape",   "log-shape",
                                                  "lags",      "filter",  "linear"};
  std::vector<Family> families;
  for (std::size_t first = 0; first <= name.size();) {
    const std::size_t last = std::min(name.find('+', first), name.size());
    const auto found = std::find(names.begin(), names.end(), name.substr(first, last - first));
    if (found == names.end()) return {};
    families.push_back(static_cast<Family>(found - names.begin()));
    first = last + 1;
  }
  return families;
}

bool Summaries::is_name(std::string_view name) { return !parse(name).empty(); }

bool Summaries::ignores_order(std::string_view name) {
  const std::vector<Family> families = parse(name);
  return !families.empty() && *std::max_element(families.begin(), families.end()) < Family::lags;
}

Summaries::Channel Summaries::measure(ArrayView data, Index channel, Index channels) {
  const Index items = data.cols() / channels;
  const Index rows = std::min(data.rows(), std::max<Index>(200, 50'000 / items));
  Vector sample;
  Vector variances;
  Vector set(items);
  for (Index r = 0; r < rows; ++r) {
    const Values row = data.row(r * data.rows() / rows);
    for (Index i = 0; i < items; ++i) set[i] = row[i * channels + channel];
    sample.insert(sample.end(), set.begin(), set.begin() + std::min<Index>(items, 250));
    std::array<double, 3> moments{};
    if (centre_items(set, 0, moments) > 1e-24 * moments[0] * moments[0]) {
      variances.push_back(moments[1]);
    }
  }
  linalg::sort(sample);
  linalg::sort(variances);

  Channel result;
  result.centre = quantile(sample, 0.5);
  for (const double tail : {0.0, 0.01, 0.16}) {  // the narrowest range that ties leave open
    const double range = quantile(sample, 1 - tail) - quantile(sample, tail);
    if (range > 0) result.spread = range / 2;
  }
  const double small = variances.empty() ? 1 : quantile(variances, 0.01) / result.spread;
  result.least_variance = variances.empty() ? 1 : std::max(1e-30, 0.01 * small / result.spread);
  result.least_value = std::max(0.0, sample.front() * 1e-6);
  for (double& value : sample) value = (value - result.centre) / result.spread;
  result.knots = ItemBasis::choose_knots(sample);
  return result;
}

Summaries::Summaries(std::string_view name, ArrayView data, Index channels) : name_(name) {
  require(channels > 0 && !data.empty() && data.cols() % channels == 0,
          "summaries: data of shape {} are not rows of items of {} numbers", data.shape(),
          channels);
  items_ = data.cols() / channels;
  for (Index c = 0; c < channels; ++c) channels_.push_back(measure(data, c, channels));
  if (name.find("linear") != std::string_view::npos) columns_ = nn::Scaling(data, data.cols());
  prepare();
}

Summaries::Summaries(const Record& record)
    : name_(record.string("name")), items_(record.integer("items")) {
  for (const Record& channel : record.records("channels")) {
    channels_.push_back({channel.number("centre"), channel.number("spread"),
                         channel.number("least_variance"), channel.number("least_value"),
                         channel.numbers("knots")});
  }
  require(!channels_.empty() && items_ > 0 && items_ < Index{1} << 31,
          "summaries: {} items of {} channels", items_, channels());
  if (name_.find("linear") != std::string::npos) {
    columns_ = nn::Scaling(record.record("columns"));
    require(columns_.channels() == items_ * channels() && columns_.expansion() == 1,
            "summaries: a scaling of {} columns for {} items", columns_.channels(), items_);
  }
  prepare();
}

Record Summaries::to_record() const {
  std::vector<Record> channels;
  for (const Channel& channel : channels_) {
    Record& entry = channels.emplace_back();
    entry.set("centre", channel.centre).set("spread", channel.spread).set("knots", channel.knots);
    entry.set("least_variance", channel.least_variance).set("least_value", channel.least_value);
  }
  Record record;
  record.set("name", name_).set("items", items_).set("channels", std::move(channels));
  if (name_.find("linear") != std::string::npos) record.set("columns", columns_.to_record());
  return record;
}

void Summaries::prepare() {
  families_ = parse(name_);
  require(!families_.empty(), "summaries: '{}' is not a list of families", name_);
  // One slice for each item of a small set; otherwise slices that narrow towards the tails.
  const Index slices = std::min(items_, most_slices);
  for (Index s = 0; s <= slices; ++s) {
    const double even = static_cast<double>(s) / slices;
    slice_edges_.push_back(slices == items_ ? even : (1 - std::cos(std::numbers::pi * even)) / 2);
  }
  size_ = channels() * (channels() - 1);
  for (const Family family : families_) {
    if (family == Family::linear) size_ += std::min(items_ * channels(), most_blocks);
    for (const Channel& channel : channels_) {
      if (family == Family::histogram) bases_.emplace_back(channel.knots);
      require(family != Family::log_shape || channel.least_value > 0,
              "summaries: log-shape needs positive data");
      require(family != Family::regression || channels() > 1,
              "summaries: regression needs items of several numbers");
      size_ += size(family, channel);
    }
  }
}

Index Summaries::size() const { return size_; }
Index Summaries::channels() const { return std::ssize(channels_); }

Index Summaries::size(Family family, const Channel& channel) const {
  const Index slices = items_ > most_slices ? most_slices + 2 : items_;
  switch (family) {
    case Family::histogram:
      return ItemBasis::size;
    case Family::moments:
      return channel.least_value > 0 ? 11 : 5;
    case Family::regression:
      return regression_size * (channels() - 1);
    case Family::quantiles:
      return 3 + slices;
    case Family::shape:
    case Family::log_shape:
      return 4 + slices;
    case Family::lags:
      return 3 + std::min(most_lags, items_ - 1) + std::min(most_size_lags, items_ - 1);
    case Family::filter:
      return 3 + 2 * responses + std::ssize(poles) + std::min(filter_order, items_ - 1);
    default:
      return 0;
  }
}

void Summaries::summarize(Family family, Index index, std::span<double> items,
                          std::span<double> out, Workspace& workspace) const {
  const Channel& channel = channels_[index];
  std::span<double> logs;
  if (channel.least_value > 0 && (family == Family::moments || family == Family::log_shape)) {
    logs = workspace.take<double>(std::ssize(items));
    for (Index i = 0; i < std::ssize(items); ++i) {
      logs[i] = std::log(std::max(items[i], channel.least_value) / channel.centre);
    }
  }
  const double gain = 1 / channel.spread;
  for (double& item : items) item = std::clamp((item - channel.centre) * gain, -1e15, 1e15);

  if (family == Family::histogram) {
    bases_[index].average(items, out);
  } else if (family == Family::moments) {
    describe_moments(items, channel.least_variance, out);
    if (logs.empty()) return;
    describe_moments(logs, 1e-12, out.subspan(5));
    const double mean = channel.centre + channel.spread * out[0];
    out[10] = std::log(std::max(mean, channel.least_value) / channel.centre) -
              out[5];  // over the geometric mean
  } else if (family == Family::quantiles) {
    centre_items(items, channel.least_variance, out);
    slice_means(items, slice_edges_, out.subspan(3));
  } else if (family == Family::shape) {
    describe_shape(items, slice_edges_, channel.least_variance, out);
  } else if (family == Family::log_shape) {
    describe_shape(logs, slice_edges_, 1e-12, out);
  } else if (family == Family::filter) {
    describe_filter(items, channel.least_variance, out);
  } else {
    describe_lags(items, channel.least_variance, out);
  }
}

double Summaries::scaled(Values data, Index item, Index channel) const {
  const Channel& scale = channels_[channel];
  return std::clamp((data[item * channels() + channel] - scale.centre) / scale.spread, -1e15, 1e15);
}

void Summaries::regress(Values data, Index channel, std::span<double> out,
                        Workspace& workspace) const {
  const Index n = std::ssize(data) / channels();
  const std::span<double> x = workspace.take<double>(n);
  const std::span<double> y = workspace.take<double>(n);
  for (Index other = 0; other < channels(); ++other) {
    if (other == channel) continue;
    for (Index i = 0; i < n; ++i) {
      x[i] = scaled(data, i, other);
      y[i] = scaled(data, i, channel);
    }
    describe_regression(x, y, 1e-3 * channels_[channel].least_variance, out, workspace);
    out = out.subspan(regression_size);
  }
}

// For each pair of channels, the mean product and the correlation.
void Summaries::correlate(Values data, std::span<double> out) const {
  const Index n = std::ssize(data) / channels();
  const auto mean_of = [&](auto term) {
    double sum = 0;
    for (Index i = 0; i < n; ++i) sum += term(i);
    return sum / n;
  };
  const auto z = [&](Index item, Index c) { return scaled(data, item, c); };
  const auto covariance = [&](Index a, Index b) {
    const double mean = mean_of([&](Index i) { return z(i, a); });
    return mean_of([&](Index i) { return (z(i, a) - mean) * z(i, b); });
  };
  const auto variance = [&](Index c) {
    return std::abs(covariance(c, c)) + channels_[c].least_variance;
  };
  auto next = out.begin();
  for (Index a = 1; a < channels(); ++a) {
    for (Index b = 0; b < a; ++b) {
      *next++ = mean_of([&](Index i) { return z(i, a) * z(i, b); });
      *next++ = covariance(a, b) / std::sqrt(variance(a) * variance(b));
    }
  }
}

void Summaries::average_blocks(Values data, std::span<double> out, Workspace& workspace) const {
  const Index n = std::ssize(data);
  const View<float> scaled = workspace.take_view<float>({1, n});
  columns_.apply(as_row(data), scaled);
  const Index blocks = std::ssize(out);
  if (blocks == n) {
    std::copy(scaled.begin(), scaled.end(), out.begin());
    return;
  }
  for (Index b = 0; b < blocks; ++b) {
    const float* first = scaled.data() + b * n / blocks;
    const float* last = scaled.data() + (b + 1) * n / blocks;
    out[b] = std::accumulate(first, last, 0.0) / (last - first);
  }
}

void Summaries::operator()(Values data, std::span<double> out, Workspace& workspace) const {
  const Index count = channels();
  const Index n = std::ssize(data) / count;
  const auto next = [&out](Index size) {
    return std::exchange(out, out.subspan(size)).first(size);
  };
  correlate(data, next(count * (count - 1)));
  for (const Family family : families_) {
    require(n > 0 && (n == items_ || family < Family::lags), "summaries: {} items in place of {}",
            n, items_);
    const Workspace::Scope scope(workspace);
    if (family == Family::linear) {
      average_blocks(data, next(std::min(n * count, most_blocks)), workspace);
      continue;
    }
    const std::span<double> items = workspace.take<double>(n);
    for (Index c = 0; c < count; ++c) {
      const std::span<double> part = next(size(family, channels_[c]));
      if (family == Family::regression) {
        regress(data, c, part, workspace);
        continue;
      }
      for (Index i = 0; i < n; ++i) items[i] = data[i * count + c];
      summarize(family, c, items, part, workspace);
    }
  }
}

Array Summaries::operator()(ArrayView data, const Context& context) const {
  Array result = Array::unfilled({data.rows(), size_});
  std::vector<Workspace> workspaces(context.workers());
  context.for_chunks(data.rows(), 256, [&](Index first, Index count, int worker) {
    for (Index i = first; i < first + count; ++i) {
      (*this)(data.row(i), result.row(i), workspaces[worker]);
    }
  });
  return result;
}

}  // namespace suffice::summaries
