// A prior over named parameters.
module;
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>
export module suffice.model:prior;

import suffice.core;
import suffice.random;

export namespace suffice {

// A distribution of one parameter or, jointly, of several. Users may fill one in themselves.
struct Distribution {
  Vector lower;  // the support, one entry per parameter
  Vector upper;
  // Called only within the support. It writes d/dtheta when `gradient` is not empty.
  std::function<double(Values theta, std::span<double> gradient)> log_density;
  // Maps the unit cube to the distribution, which gives both draws and designs.
  std::function<void(Values unit, std::span<double> theta)> from_unit;
  // Optional: a faster way to draw than from_unit.
  std::function<void(Stream& random, std::span<double> theta)> draw;
  bool discrete = false;
};

// The families of the prior file. Each throws on numbers that make no distribution.
Distribution uniform(double low, double high);
Distribution loguniform(double low, double high);
Distribution normal(double mean, double sd);
Distribution truncnormal(double mean, double sd, double low, double high);
Distribution lognormal(double mu, double sigma);
Distribution gamma(double shape, double rate);
Distribution invgamma(double shape, double scale);
Distribution beta(double a, double b);
Distribution integer(double low, double high);  // both ends included
Distribution mvnormal(Values mean, ArrayView covariance);

// coefficients . theta < bound
struct Constraint {
  Vector coefficients;
  double bound = 0;
};

// Independent blocks of parameters, cut by linear constraints:
//   Prior().add("omega_m", uniform(0.1, 0.9), "\\Omega_m").add("tau", normal(0.054, 0.007))
class Prior {
 public:
  Prior& add(const std::string& name, Distribution distribution, const std::string& label = "");
  Prior& add_joint(const Names& names, Distribution distribution, const Names& labels = {});
  // Coefficients left out are zero, as are those of parameters added later.
  Prior& constrain(Constraint constraint);

  Index size() const;
  const Names& names() const;
  const Names& labels() const;  // LaTeX; empty where none was given
  const Vector& lower() const;  // infinite where there is no bound
  const Vector& upper() const;
  bool is_discrete(Index parameter) const;
  const std::vector<Constraint>& constraints() const;

  bool contains(Values theta) const;
  // -infinity outside the support. Constraints cut the density and do not renormalise it.
  double log_density(Values theta, std::span<double> gradient = {}) const;
  // From a point of the open unit cube. It ignores constraints: check contains().
  void from_unit(Values unit, std::span<double> theta) const;
  void draw(Stream& random, std::span<double> theta) const;
  // [count, p]. Row i depends only on the key and on i.
  Array draw(Index count, const Key& key, const Context& context = {}) const;

 private:
  struct Block {
    Index first;
    Distribution distribution;
  };
  bool meets_constraints(Values theta) const;

  std::vector<Block> blocks_;
  std::vector<Constraint> constraints_;
  Names names_;
  Names labels_;
  Vector lower_;
  Vector upper_;
  std::vector<bool> discrete_;
};

// [points, p]: one point in each of `points` equal slices of every axis of the unit cube, arranged
// to keep the closest pairs far apart (maximin).
Array latin_hypercube(Index points, Index dimensions, const Key& key);
// The same through the prior. Under constraints it is the allowed part of a larger hypercube.
Array design(const Prior& prior, Index points, const Key& key);

}  // namespace suffice
