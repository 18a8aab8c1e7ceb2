module;
#include <algorithm>
#include <cmath>
#include <functional>
#include <span>
#include <utility>
#include <vector>
module suffice.abc;

import :modes;

namespace suffice::abc {
namespace {

constexpr double least_valley = 8;  // in ln density: two equal normals lie 8 sd apart

// The highest ln density that two components both reach at some point.
struct Pass {
  double height;
  Index one;
  Index other;
};

// `terms` is each component's ln density at each point. The highest come first.
std::vector<Pass> passes(const Array& terms) {
  std::vector<Pass> list;
  for (Index k = 0; k < terms.rows(); ++k) {
    for (Index l = 0; l < k; ++l) {
      Pass pass{-infinity, k, l};
      for (Index i = 0; i < terms.cols(); ++i) {
        pass.height = std::max(pass.height, std::min(terms(k, i), terms(l, i)));
      }
      list.push_back(pass);
    }
  }
  std::ranges::stable_sort(list, std::greater(), &Pass::height);
  return list;
}

// Joins groups across their passes, unless both rise well above the pass and hold points enough to
// be fitted. A halo thus joins one of the peaks that it surrounds, and does not link them.
std::vector<Index> group(const Mixture& mixture, ArrayView points) {
  Vector log_densities(points.rows());
  Array terms = mixture.log_density(transpose(points), log_densities);
  Vector counts;
  Vector peaks;
  for (Index k = 0; k < terms.rows(); ++k) {
    counts.push_back(total(terms.row(k)));
    for (Index i = 0; i < terms.cols(); ++i) terms(k, i) = std::log(terms(k, i)) + log_densities[i];
    peaks.push_back(std::ranges::max(terms.row(k)));
  }
  std::vector<Index> groups = first_indices(mixture.size());
  for (const Pass& pass : passes(terms)) {
    const Index a = groups[pass.one];
    const Index b = groups[pass.other];
    const bool apart = std::min(peaks[a], peaks[b]) > pass.height + least_valley &&
                       std::min(counts[a], counts[b]) > 8.0 + 2 * points.cols();
    if (a == b || apart) continue;
    std::ranges::replace(groups, b, a);
    peaks[a] = std::max(peaks[a], peaks[b]);
    counts[a] += counts[b];
  }
  return groups;
}

}  // namespace

Index Modes::size() const { return of_component.empty() ? 1 : std::ranges::max(of_component) + 1; }

Vector Modes::shares() const {
  Vector sums(size());
  for (Index k = 0; k < mixture.size(); ++k) sums[of_component[k]] += mixture.components[k].share;
  return sums;
}

std::vector<Index> Modes::of(ArrayView points) const {
  std::vector<Index> labels(points.rows());
  if (size() == 1) return labels;
  Context(1).for_chunks(points.rows(), 512, [&](Index first, Index count, int /*worker*/) {
    Vector log_densities(count);
    const Array responsibilities =
        transpose(mixture.log_density(transpose(points.slice(first, count)), log_densities));
    for (Index i = 0; i < count; ++i) {
      const Values row = responsibilities.row(i);
      labels[first + i] = of_component[std::ranges::max_element(row) - row.begin()];
    }
  });
  return labels;
}

Modes find_modes(const Cloud& cloud, Index max_components) {
  Modes rough{fit_mixture(cloud, max_components)};
  rough.of_component = group(rough.mixture, cloud.points);
  const std::vector<Index> labels = rough.of(cloud.points);
  if (std::ranges::min(labels) < std::ranges::max(labels)) {
    return find_modes(cloud, labels, max_components);
  }
  std::ranges::fill(rough.of_component, 0);
  return rough;
}

Modes find_modes(const Cloud& cloud, const std::vector<Index>& labels, Index max_components) {
  std::vector<Cloud> parts;
  for (Index mode = 0, last = std::ranges::max(labels); mode <= last; ++mode) {
    const std::vector<Index> rows = rows_in(labels, mode);
    if (std::ssize(rows) > cloud.points.cols() + 1) parts.push_back(part_of(cloud, rows));
  }
  if (parts.empty()) {  // too few points for any covariance
    return {fit_mixture(cloud, 1), {0}};
  }
  Modes modes;
  Index found = 0;
  for (const Cloud& part : parts) {
    Modes inner = find_modes(part, std::max<Index>(max_components / std::ssize(parts), 4));
    for (Index k = 0; k < inner.mixture.size(); ++k) {
      inner.mixture.components[k].share *= total(part.weights) / total(cloud.weights);
      modes.mixture.components.push_back(std::move(inner.mixture.components[k]));
      modes.of_component.push_back(found + inner.of_component[k]);
    }
    found += inner.size();
  }
  return modes;
}

std::vector<Index> rows_in(const std::vector<Index>& labels, Index mode) {
  std::vector<Index> rows = first_indices(std::ssize(labels));
  std::erase_if(rows, [&](Index i) { return labels[i] != mode; });
  return rows;
}

Cloud part_of(const Cloud& cloud, const std::vector<Index>& rows) {
  Cloud part{take_rows(cloud.points, rows)};
  for (const Index i : rows) part.weights.push_back(cloud.weights[i]);
  return part;
}

}  // namespace suffice::abc
