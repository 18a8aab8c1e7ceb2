module;
#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>
module suffice.nn;

import suffice.core;

namespace suffice::nn {

Index Candidate::channels() const { return shape[shape.rank() - 1]; }

Shape Candidate::input_shape(const Scaling& scaling) const {
  std::vector<Index> extents(shape.extents().begin(), shape.extents().end());
  extents.back() *= scaling.expansion();
  return Shape(extents);
}

namespace {

constexpr Index most_channels = 16;

std::vector<Index> long_axes(const Shape& data_shape) {
  std::vector<Index> axes;
  for (const Index extent : data_shape.extents()) {
    if (extent != 1) axes.push_back(extent);
  }
  return axes;
}

// A last axis counts channels if it is short, and shorter than the axis before it.
Index implied_channels(const std::vector<Index>& axes) {
  if (axes.size() < 2) return 1;
  const bool short_last = axes.back() <= most_channels / 2 && axes.back() < axes[axes.size() - 2];
  return short_last || axes.size() > 3 ? axes.back() : 1;
}

// [positions..., channels], keeping the data's own axes where the channels leave them whole.
Shape grid_shape(std::vector<Index> axes, Index size, Index channels) {
  if (channels > 1 && axes.size() > 1 && axes.back() == channels) axes.pop_back();
  if (axes.empty() || Shape(axes).size() * channels != size) axes = {size / channels};
  axes.push_back(channels);
  return Shape(axes);
}

// The pooled items beside their pooled features. Wide initial biases put the units' bends all over
// the range of a scaled input.
Layer pooled_items(Index units, Activation activation, const Layer& pool) {
  return branches(
      {pool, sequence({dense(units, activation, {.gain = 1.5, .bias_sd = 1.5}), pool})});
}

// At each scale, the means of local features: squares of filters, which measure the power spectrum,
// and smooth units, for all that is not Gaussian. Then the same on a grid half as fine.
Layer pyramid(Index extent, int axes, Edges edges, const CandidateOptions& options, bool finest) {
  const Index units = std::max<Index>(options.item_units / 2, 1);
  const Stencil stencil{.size = axes == 1 ? 5 : 3, .edges = edges};
  const auto pooled = [](Layer layer) { return sequence({std::move(layer), mean_pool()}); };
  std::vector<Layer> parts{
      pooled(convolution(finest ? units : (units + 1) / 2, Activation::square, stencil))};
  const Index smooth = axes == 1 && finest ? 2 * units : (units + 1) / 2;
  parts.push_back(pooled(convolution(smooth, Activation::silu, stencil, {.bias_sd = 1})));
  if (finest) parts.push_back(pooled_items((units + 1) / 2, Activation::silu, mean_pool()));
  if (extent >= 8) {
    parts.push_back(sequence({average_pool(2), pyramid(extent / 2, axes, edges, options, false)}));
  }
  return branches(std::move(parts));
}

// Whether some features of item i and its neighbour, averaged over rows, depend on i by more than
// chance allows. Each row is compared with its own mean, since a row's items share its parameters.
bool items_look_alike(View<const float> z, Index channels) {
  const Index items = z.cols() / channels, rows = z.rows();
  constexpr int features = 3;
  for (Index channel = 0; channel < channels; ++channel) {
    Array sums({items, features}), squares(sums.shape()), values(sums.shape());
    for (Index row = 0; row < rows; ++row) {
      std::array<double, features> mean{};
      for (Index i = 0; i < items; ++i) {
        const Index j = i * channels + channel, pair = j + 1 < z.cols() ? j : j - channels;
        const float gap = std::abs(z(row, pair) - z(row, pair + 1));
        const std::array feature{z(row, j), std::abs(z(row, j)), std::sqrt(gap)};
        for (int f = 0; f < features; ++f) {
          values(i, f) = feature[f];
          mean[f] += values(i, f) / items;
        }
      }
      for (Index k = 0; k < values.size(); ++k) {
        const double deviation = values[k] - mean[k % features];
        sums[k] += deviation;
        squares[k] += deviation * deviation;
      }
    }
    for (Index k = 0; k < sums.size(); ++k) {
      if (sums[k] * sums[k] > 25 * squares[k] + 1e-6) return false;  // five sigma
    }
  }
  return true;
}

// The fewest channels for which the items look alike, or 0.
Index alike_channels(ArrayView data) {
  std::vector<Index> rows;
  const Index wanted = std::clamp<Index>((1 << 19) / data.cols(), 64, 2000);
  for (Index row = 0; row < data.rows(); row += 1 + data.rows() / wanted) {
    if (all_finite(data.row(row))) rows.push_back(row);
  }
  const Array sample = take_rows(data, rows);
  for (Index channels = 1; channels <= std::min(most_channels, data.cols() / 2); ++channels) {
    if (data.cols() % channels != 0) continue;
    const Scaling scaling(sample, channels, Scaling::Tails::compress);
    if (items_look_alike(scaling(sample, Context(1)), channels)) return channels;
  }
  return 0;
}

}  // namespace

Candidate candidate(std::string_view name, const Shape& data_shape,
                    const CandidateOptions& options) {
  const std::string_view kind = name.substr(0, name.find(':'));
  const std::vector<Index> axes = long_axes(data_shape);
  const Index size = data_shape.size();
  if (name == "dense" || name == "batchnorm") {
    const Layer hidden = dense(options.dense_units, Activation::silu, {.bias_sd = 0.5});
    const Layer layer = name == "dense" ? hidden : sequence({hidden, batch_norm()});
    return {std::string(name), {size}, sequence({layer, layer})};
  }
  require(kind == "set" || kind == "position" || kind == "conv" || kind == "periodic-conv",
          "there is no network '{}'; choose dense, batchnorm, set, position, conv or periodic-conv",
          name);
  Index channels = implied_channels(axes);
  if (kind != name) {
    const char* const end = name.data() + name.size();
    const auto parsed = std::from_chars(name.data() + kind.size() + 1, end, channels);
    require(parsed.ec == std::errc() && parsed.ptr == end && channels >= 1 && size % channels == 0,
            "network '{}': after the colon comes the size of an item, which must divide {}", name,
            size);
  }
  Candidate result{std::string(name), {size / channels, channels}};
  if (kind == "set") {
    result.body = pooled_items(options.item_units, Activation::silu, mean_pool());
  } else if (kind == "position") {
    const Index units = std::max<Index>(options.item_units / 2, 1);
    const Index degree = std::min<Index>(3, size / channels - 1);
    result.body = pooled_items(units, Activation::silu, position_pool(degree));
  } else {
    result.shape = grid_shape(axes, size, channels);
    const std::span grid = result.shape.extents().first(result.shape.rank() - 1);
    require(grid.size() <= 3,
            "network '{}': data of shape {} have more than three axes of positions", name,
            data_shape);
    result.body =
        pyramid(*std::min_element(grid.begin(), grid.end()), static_cast<int>(grid.size()),
                kind == "conv" ? Edges::zero : Edges::periodic, options, true);
  }
  return result;
}

Names candidate_names(ArrayView data) {
  const std::vector<Index> axes = long_axes(data.shape().item());
  if (data.cols() < 2 || axes.size() > 4) return {"dense"};
  const Index implied = implied_channels(axes);
  if (axes.size() > (implied > 1 ? 2U : 1U)) {
    Names names{"periodic-conv", "conv", "set"};
    if (axes.size() == 2 && axes.back() <= most_channels)
      names.push_back(text("set:{}", axes.back()));
    names.emplace_back("dense");
    return names;
  }
  const Index channels = implied > 1 ? implied : alike_channels(data);
  const auto named = [&](std::string_view kind) {
    return channels > implied ? text("{}:{}", kind, channels) : std::string(kind);
  };
  Names names;
  if (channels > 0) names.push_back(named("set"));
  // Pairs such as (x, y) can look like single items until the parameters link them.
  if (channels == 1 && data.cols() % 2 == 0 && data.cols() >= 4) names.emplace_back("set:2");
  if (data.cols() >= 8 * std::max<Index>(channels, 1)) {
    names.push_back(named("position"));
    names.push_back(named("conv"));
  }
  names.emplace_back("dense");
  return names;
}

}  // namespace suffice::nn
