module;
#include <algorithm>
#include <cmath>
#include <functional>
#include <span>
#include <string>
#include <utility>
#include <vector>
module suffice.model;

namespace suffice {

Prior& Prior::add(const std::string& name, Distribution distribution, const std::string& label) {
  return add_joint({name}, std::move(distribution), {label});
}

Prior& Prior::add_joint(const Names& names, Distribution distribution, const Names& labels) {
  require(!names.empty(), "prior: a distribution needs the name of at least one parameter");
  require(names.size() == distribution.lower.size() && names.size() == distribution.upper.size(),
          "prior: {} names, from '{}', for a distribution of {} parameters", names.size(), names[0],
          distribution.lower.size());
  require(labels.empty() || labels.size() == names.size(), "prior: {} names but {} labels",
          names.size(), labels.size());
  require(distribution.log_density && distribution.from_unit,
          "prior: the distribution of '{}' needs both log_density and from_unit", names[0]);
  for (const std::string& name : names) {
    require(!name.empty() && name.find_first_of(" \t\r\n") == std::string::npos,
            "prior: '{}' cannot be a name, which is one word", name);
    require(std::ranges::count(names_, name) + std::ranges::count(names, name) == 1,
            "prior: two parameters are named '{}'", name);
  }
  const Index first = size();
  for (Index i = 0; i < std::ssize(names); ++i) {
    names_.push_back(names[i]);
    labels_.push_back(labels.empty() ? "" : labels[i]);
    lower_.push_back(distribution.lower[i]);
    upper_.push_back(distribution.upper[i]);
    discrete_.push_back(distribution.discrete);
  }
  for (Constraint& constraint : constraints_) constraint.coefficients.resize(size());
  blocks_.push_back({first, std::move(distribution)});
  return *this;
}

Prior& Prior::constrain(Constraint constraint) {
  require(std::ssize(constraint.coefficients) <= size(),
          "prior: a constraint has {} coefficients for {} parameters",
          constraint.coefficients.size(), size());
  require_finite(constraint.coefficients, "prior: a constraint's coefficients");
  require(!std::isnan(constraint.bound), "prior: a constraint's bound is NaN");
  constraint.coefficients.resize(size());
  constraints_.push_back(std::move(constraint));
  return *this;
}

Index Prior::size() const { return std::ssize(names_); }
const Names& Prior::names() const { return names_; }
const Names& Prior::labels() const { return labels_; }
const Vector& Prior::lower() const { return lower_; }
const Vector& Prior::upper() const { return upper_; }
bool Prior::is_discrete(Index parameter) const { return discrete_[parameter]; }
const std::vector<Constraint>& Prior::constraints() const { return constraints_; }

bool Prior::meets_constraints(Values theta) const {
  return std::ranges::all_of(constraints_, [&](const Constraint& constraint) {
    double sum = 0;
    for (Index i = 0; i < size(); ++i) sum += constraint.coefficients[i] * theta[i];
    return sum < constraint.bound;
  });
}

bool Prior::contains(Values theta) const { return log_density(theta) > -infinity; }

double Prior::log_density(Values theta, std::span<double> gradient) const {
  require(std::ssize(theta) == size() && (gradient.empty() || gradient.size() == theta.size()),
          "prior: it has {} parameters, but was given {}", size(), theta.size());
  for (Index i = 0; i < size(); ++i) {
    if (!(theta[i] >= lower_[i] && theta[i] <= upper_[i])) return -infinity;
  }
  if (!meets_constraints(theta)) return -infinity;
  double sum = 0;
  for (const auto& [first, distribution] : blocks_) {
    const auto count = distribution.lower.size();
    sum += distribution.log_density(theta.subspan(first, count),
                                    gradient.empty() ? gradient : gradient.subspan(first, count));
  }
  return sum;
}

void Prior::from_unit(Values unit, std::span<double> theta) const {
  require(std::ssize(unit) == size() && std::ssize(theta) == size(),
          "prior: it has {} parameters, but was given {}", size(), unit.size());
  for (const auto& [first, distribution] : blocks_) {
    const auto count = distribution.lower.size();
    distribution.from_unit(unit.subspan(first, count), theta.subspan(first, count));
  }
}

void Prior::draw(Stream& random, std::span<double> theta) const {
  require(std::ssize(theta) == size(), "prior: it has {} parameters, but was given room for {}",
          size(), theta.size());
  constexpr Index max_tries = 10'000'000;
  for (Index tries = 0; tries < max_tries; ++tries) {
    for (const auto& [first, distribution] : blocks_) {
      const std::span<double> part = theta.subspan(first, distribution.lower.size());
      if (distribution.draw) {
        distribution.draw(random, part);
      } else if (part.size() == 1) {
        const double unit = random.uniform();
        distribution.from_unit({&unit, 1}, part);
      } else {
        Vector unit(part.size());
        for (double& u : unit) u = random.uniform();
        distribution.from_unit(unit, part);
      }
    }
    if (meets_constraints(theta)) return;
  }
  fail("prior: none of {} draws met its constraints", max_tries);
}

Array Prior::draw(Index count, const Key& key, const Context& context) const {
  Array theta = Array::unfilled({count, size()});
  context.for_chunks(count, 1024, [&](Index first, Index rows, int /*worker*/) {
    Stream random(key.child(first));
    for (Index i = first; i < first + rows; ++i) draw(random, theta.row(i));
  });
  return theta;
}

}  // namespace suffice
