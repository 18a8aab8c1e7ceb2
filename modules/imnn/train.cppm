// Training an IMNN, from stored simulations or from a simulator.
module;
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>
export module suffice.imnn:train;

import suffice.core;
import suffice.random;
import suffice.model;
import suffice.nn;
import :simulations;
import :estimator;

export namespace suffice::imnn {

enum class Loss {
  closed_form,  // the last layer is solved for, and L-BFGS trains the layers under it
  published,    // published_loss() and full-batch Adam, as in the paper
};
Loss loss_named(std::string_view name);  // "closed-form" or "published"

struct Options {
  // "linear" or a name of nn::candidate(). By default all that suit the data race on validation.
  std::string network;
  // The user's own, in place of those. Each ends in features: the last layer is added.
  std::vector<nn::Candidate> architectures;
  // The last so many numbers of each simulation are the user's own summaries. They enter the last
  // layer beside the network's features, so the network learns only what they miss.
  Index fixed_summaries = 0;
  // Of the rest of a simulation, if its rows are flat: {64, 64} for a field.
  std::optional<Shape> shape;
  Names names;  // of the parameters, for the report

  Loss loss = Loss::closed_form;
  Index max_steps = 250;  // of L-BFGS for each network; Adam takes 40 for each of these

  // Called after each stretch of training with all that `resume` needs to end as an unbroken run.
  // Any worker may make the call, but only one at a time.
  std::function<void(const Record&)> on_checkpoint;
  std::optional<Record> resume;
};

// Three seeds in five train, one selects, and one is kept for the report alone. Runs that hold a
// NaN are left out and counted.
Estimator train(const Simulations& simulations, const Options& options = {}, const Key& key = Key(),
                const Context& context = {});

struct Plan {
  Vector theta;           // the fiducial point, or where its search starts
  Vector step;            // runs are made at theta +- step
  Index budget = 10'000;  // simulator calls in all
  // If given, small pilot fits move the fiducial point to its estimate.
  Vector observed;
  // If given, no run leaves these bounds.
  Vector lower;
  Vector upper;
};
Estimator train(const Simulator& simulator, const Plan& plan, const Options& options = {},
                const Key& key = Key(), const Context& context = {});

}  // namespace suffice::imnn
