// One regression for each separate mode. A joint one would have to place every mode to a small
// fraction of its width, in units of the gap between them, and it serves the heaviest first.
module;
#include <algorithm>
#include <cmath>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>
module suffice.abc;

import :modes;
import :regression;

namespace suffice::abc {
namespace {

// Each mode's probability, [n, modes].
using Gate = std::function<Array(ArrayView data)>;

Gate constant_gate(Vector shares) {
  return [shares = std::move(shares)](ArrayView data) {
    Array rows = Array::unfilled({data.rows(), std::ssize(shares)});
    for (Index i = 0; i < rows.rows(); ++i) std::ranges::copy(shares, rows.row(i).begin());
    return rows;
  };
}

// Each component of the joint forecast gives its share to the mode in which its mean lies.
Gate joint_gate(const Regression& joint, const Modes& modes) {
  return [=](ArrayView data) {
    const Layout& layout = joint.layout;
    const Array forecasts = joint.forecast(data);
    Array means = Array::unfilled({data.rows() * layout.components, layout.parameters});
    for (Index n = 0; n < means.rows(); ++n) {
      const Values one =
          layout.component(forecasts.row(n / layout.components), n % layout.components);
      std::ranges::copy(layout.mean(one), means.row(n).begin());
      joint.from_frame(means.row(n));
    }
    const std::vector<Index> labels = modes.of(means);
    Array rows({data.rows(), modes.size()}, 1e-6);
    Vector shares(layout.components);
    for (Index i = 0, n = 0; i < data.rows(); ++i) {
      layout.shares(forecasts.row(i), shares);
      for (const double share : shares) rows(i, labels[n++]) += share;
    }
    return rows;
  };
}

// A mode's regression, read in the frame of the joint one: r = offset + T r_mode.
class Reframed {
 public:
  Reframed(Regression own, const Regression& joint) : own_(std::move(own)), offset_(own_.origin) {
    linalg::add_scaled(-1, joint.origin, offset_);
    joint.frame.whiten(offset_);
    const auto ratio = [](const linalg::Cholesky& above, const linalg::Cholesky& below) {
      Array columns = transpose(above.lower());
      below.whiten_rows(columns);
      return transpose(columns);
    };
    stretch_ = ratio(own_.frame, joint.frame);
    inverse_ = ratio(joint.frame, own_.frame);
  }

  Index components() const { return own_.layout.components; }

  // Writes its components from column `first` on, with shares that sum to `probabilities`.
  void forecast(ArrayView data, Values probabilities, Index first, Array& out) const {
    const Layout& layout = own_.layout;
    const Array forecasts = own_.forecast(data);
    Vector shares(layout.components);
    for (Index i = 0; i < data.rows(); ++i) {
      layout.shares(forecasts.row(i), shares);
      for (Index k = 0; k < layout.components; ++k) {
        double* const component = &out(i, first + k * layout.stride());
        component[0] = std::log(probabilities[i] * shares[k] + 1e-300);
        convert(layout.component(forecasts.row(i), k), component);
      }
    }
  }

 private:
  // diag(s') (I + A') = diag(s) (I + A) T^-1, in which all are lower triangles.
  void convert(Values from, double* to) const {
    const Index p = own_.layout.parameters;
    for (Index i = 0, row = 1 + 2 * p; i < p; row += i++) {
      to[1 + i] = offset_[i];
      for (Index j = 0; j <= i; ++j) to[1 + i] += stretch_(i, j) * from[1 + j];
      to[1 + p + i] = from[1 + p + i] + std::log(inverse_(i, i));
      for (Index j = 0; j < i; ++j) {
        double sum = inverse_(i, j);
        for (Index l = j; l < i; ++l) sum += from[row + l] * inverse_(l, j);
        to[row + j] = sum / inverse_(i, i);
      }
    }
  }

  Regression own_;
  Vector offset_;
  Array stretch_;  // T
  Array inverse_;
};

Regression combine(std::string name, const std::vector<Reframed>& parts, const Gate& gate,
                   const Regression& joint) {
  Layout layout{joint.layout.parameters, 0};
  for (const Reframed& part : parts) layout.components += part.components();
  auto forecast = [=](ArrayView data) {
    const Array probabilities = transpose(gate(data));
    Array forecasts = Array::unfilled({data.rows(), layout.size()});
    for (Index mode = 0, first = 0; mode < std::ssize(parts); ++mode) {
      parts[mode].forecast(data, probabilities.row(mode), first, forecasts);
      first += parts[mode].components() * layout.stride();
    }
    return forecasts;
  };
  return {std::move(name), layout, joint.origin, joint.frame, std::move(forecast)};
}

Examples examples_in(const Examples& all, const Modes& modes, Index mode) {
  const std::vector<Index> rows = rows_in(modes.of(all.parameters.points), mode);
  return {take_rows(all.data, rows), part_of(all.parameters, rows)};
}

// Nothing if a mode has too few examples, or if the data move no mode.
std::optional<Regression> fit_by_mode(const Window& window, const Modes& modes,
                                      const Regression& joint, Search& search, const Key& key,
                                      const Context& context) {
  std::vector<Reframed> parts;
  Vector shares;
  std::string name = "none";
  for (Index mode = 0; mode < modes.size(); ++mode) {
    const Window own{examples_in(window.training, modes, mode),
                     examples_in(window.held_out, modes, mode)};
    if (own.training.data.rows() < 5 || own.held_out.data.rows() == 0) return std::nullopt;
    Regression regression = best_joint_regression(own, search, key.child(100 + mode), context);
    shares.push_back(total(own.training.parameters.weights) /
                     total(window.training.parameters.weights));
    if (name == "none") name = regression.name;
    parts.emplace_back(std::move(regression), joint);
  }
  if (name == "none") return std::nullopt;
  name += " by mode";
  Regression plain = combine(name, parts, constant_gate(std::move(shares)), joint);
  Regression gated = combine(name, parts, joint_gate(joint, modes), joint);
  return beats(gated, plain, window.held_out, 1) ? gated : plain;
}

Regression best_among_modes(const Window& window, const Modes& modes, Search& search,
                            const Key& key, const Context& context) {
  // Once it has lost, the joint regression need only tell the modes apart.
  Search together = search;
  together.thorough = search.thorough && !search.apart;
  Regression joint = best_joint_regression(window, together, key, context);
  search.network = together.network;
  const auto attempt = [&](bool networks) {
    Search each = search;
    each.networks = networks;
    std::optional<Regression> fitted = fit_by_mode(window, modes, joint, each, key, context);
    if (fitted && !beats(*fitted, joint, window.held_out, 0.5)) fitted.reset();
    return fitted;
  };
  // Networks for each mode are tried if the cheap regressions win, and kept on if they do better.
  std::optional<Regression> apart = attempt(false);
  search.apart = apart.has_value();
  if (!apart) return joint;
  if (!search.networks || !search.networks_apart) return *apart;
  const std::optional<Regression> refined = attempt(true);
  const bool better = refined && beats(*refined, *apart, window.held_out, 1);
  search.networks_apart = better;
  return better ? *refined : *apart;
}

}  // namespace

Regression best_regression(const Window& window, Search& search, const Key& key,
                           const Context& context) {
  if (!search.networks) return best_joint_regression(window, search, key, context);
  // Unweighted, so that a mode counts by the examples that it has.
  const Array& points = window.training.parameters.points;
  Modes modes = find_modes({points, Vector(points.rows(), 1.0)}, 8);
  Regression best = modes.size() == 1 ? best_joint_regression(window, search, key, context)
                                      : best_among_modes(window, modes, search, key, context);
  best.modes = std::move(modes);
  return best;
}

}  // namespace suffice::abc
