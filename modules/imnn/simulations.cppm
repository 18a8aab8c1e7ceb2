// The simulations that an IMNN learns from. Row i of every table was run on seed i.
module;
#include <vector>
export module suffice.imnn:simulations;

import suffice.core;
import suffice.random;
import suffice.linalg;
import suffice.model;

export namespace suffice::imnn {

// One run a row: a whole table, or one parameter's share of one.
using Runs = linalg::Block<const double>;
Runs runs_of(ArrayView table, Index parameter, Index parameters);  // of [pairs, p, ...]

// Runs with one parameter at `value`, and the others at the fiducial point.
struct Offset {
  double value;
  Runs runs;
};

// For each seed, the derivative by one parameter: sum_k weights[k] f(runs[k]).
struct Derivative {
  std::vector<Runs> runs;
  Vector weights;
  bool is_exact = false;  // the one table holds the derivative of the data itself

  // The slope at `fiducial` of the polynomial through two or more offsets. Steps may be uneven or
  // all on one side, and a baseline of their own is one more offset, at the fiducial value.
  static Derivative from_offsets(double fiducial, const std::vector<Offset>& offsets);
  static Derivative exact(Runs derivatives);
  Index seeds() const;
};

// Runs on both sides of the fiducial point, or on one, as a suite of simulations stores them.
struct Differences {
  struct More {
    Index parameter;
    Offset offset;
  };
  std::vector<Runs> plus;  // one a parameter
  std::vector<Runs> minus;
  Vector step;        // they were run at theta +- step,
  Vector theta_plus;  // or else with each parameter at these values
  Vector theta_minus;
  std::vector<More> more_runs;

  std::vector<Derivative> derivatives(Values theta) const;
};

// Throws unless there is a finite value and a positive step for each parameter.
void require_point(Values theta, Values step);

struct Triplets {
  Vector theta;
  Vector step;
  Array fiducial;  // [seeds, ...]
  Array plus;      // [pairs, p, ...], at theta + step
  Array minus;
};

struct TripletOptions {
  Index seeds = 2000;
  Index pairs = 0;  // how many of the seeds also get pairs; 0 for all
};
Triplets simulate_triplets(const Simulator& simulator, Values theta, Values step,
                           const TripletOptions& options = {}, const Key& key = Key(),
                           const Context& context = {});

// It borrows the tables, which may be mapped files. They are read a chunk at a time.
struct Simulations {
  Simulations(Vector at, ArrayView runs, std::vector<Derivative> slopes);
  Simulations(Values at, Values step, ArrayView runs, ArrayView plus, ArrayView minus);
  Simulations(const Triplets& triplets);

  Vector theta;
  ArrayView fiducial;                   // [seeds, ...]
  std::vector<Derivative> derivatives;  // one a parameter
};

}  // namespace suffice::imnn
