module;
#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <string>
#include <utility>
#include <vector>
module suffice.deepbf;

import suffice.core;
import suffice.random;
import suffice.nn;
import :fitting;
import :member;
import :parts;
import :reader;
import :search;

namespace suffice::deepbf {
namespace {

constexpr Index growth = 5;  // of the simulations, from one stage to the next

// A network's excess loss is proportional to its mean squared error in ln B, and is at least the
// best network's noise. Each is weighted by the inverse square of that.
Vector ensemble_weights(const std::vector<Member>& members) {
  Vector weights;
  double sum = 0;
  for (const Member& member : members) {
    const double excess = members.front().noise + 2 + member.loss - members.front().loss;
    sum += weights.emplace_back(1 / (excess * excess));
  }
  for (double& weight : weights) weight /= sum;
  return weights;
}

void sort_by_loss(std::vector<Member>& members) {
  std::stable_sort(members.begin(), members.end(),
                   [](const Member& a, const Member& b) { return a.loss < b.loss; });
}

// Drops those that count for little. Two always stay, to disagree. With more simulations to come,
// so does any that is larger than the best, since it will gain on it.
void prune(std::vector<Member>& members, bool more_to_come) {
  sort_by_loss(members);
  const Vector weights = ensemble_weights(members);
  for (Index m = std::ssize(members) - 1; m >= 2; --m) {
    const bool spared = more_to_come && members[m].head > members[0].head;
    if (weights[m] < 0.1 && !spared) members.erase(members.begin() + m);
  }
}

double mean_disagreement(const Ensemble& ensemble, const Labelled& validation,
                         const Context& context) {
  const View<const float> inputs =
      validation.inputs.slice(0, std::min<Index>(validation.inputs.rows(), 5000));
  nn::Runner runner(context);
  const Tensor<float> best = runner.evaluate(ensemble.networks[0], inputs);
  const Tensor<float> next = runner.evaluate(ensemble.networks[1], inputs);
  std::array<double, most_models> p{};
  double sum = 0;
  double total = 1e-300;
  for (Index i = 0; i < best.rows(); ++i) {
    validation.probabilities(&best(i, 0), p);
    for (Index k = 0; k < best.cols(); ++k) {
      const double weight =
          p[k] * p[best.cols()] * (validation.counts(i, k) + validation.counts(i, best.cols()));
      sum += weight * std::pow(best(i, k) - next(i, k), 2) / 2;
      total += weight;
    }
  }
  return sum / total;
}

Ensemble assemble(std::vector<Member> members, const Labelled& training, double repeats,
                  const Labelled& validation, const Context& context) {
  prune(members, false);
  Ensemble ensemble{.weights = ensemble_weights(members)};
  for (Member& member : members) ensemble.networks.push_back(std::move(member.network));
  Array curvature =
      curvature_of(ensemble.networks.front(), training, members.front().precisions, context);
  for (double& entry : curvature) entry *= repeats;
  ensemble.root = covariance_root(curvature, members.front().precisions);
  ensemble.scatter = mean_disagreement(ensemble, validation, context);
  return ensemble;
}

// Networks are taken through growing subsets of the simulations, so that nearly all steps are on
// small ones and the last stage starts close to its end. While the largest network is clearly the
// best, a larger one joins.
Ensemble fit_by_newton(const Reader& reader, const Blocks& training, const Labelled& validation,
                       const Effort& effort, const Context& context) {
  const Index total = total_rows(training);
  std::vector<Labelled> stages;
  for (Index rows = total; stages.empty() || rows * growth > 2 * first_stage; rows /= growth) {
    stages.insert(stages.begin(), Labelled(leading(training, rows), true));
  }
  const Index last = std::ssize(stages) - 1;
  const auto advance = [&](Member& member, Index stage) {
    const Labelled& data = stages[stage];
    const Index rows = data.inputs.rows();
    member.load(effort.checkpoints.remember(
        text("{}_head{}_stage{}", effort.name, member.head, stage), [&] {
          if (stage == 0) member.warm_up(data, effort.key.child(100 + member.head), context);
          member.refine(data, std::clamp<Index>(1'000'000 / rows, 7, 15),
                        stage == last && rows < 100'000 ? 4 : 2, context);
          if (stage == last) member.loss += member.loss_on(validation, context);
          return member.to_record();
        }));
  };

  std::vector<Member> members;
  Index next_head = 0;
  const auto add_member = [&] {
    Member member(reader, next_head, std::ssize(training), effort.key.child(next_head));
    const bool fits = member.takes_newton && 20 * member.network.weight_count() <= total;
    if (next_head++ > 1 && !fits) return false;
    members.push_back(std::move(member));
    return true;
  };
  const auto wants_larger = [&] {
    sort_by_loss(members);
    return members[0].head == next_head - 1 &&
           members[1].loss - members[0].loss > members[0].noise / 2;
  };
  while (next_head < 3) add_member();
  for (Index stage = 0; stage <= last; ++stage) {
    context.for_each(std::ssize(members),
                     [&](Index m, int /*worker*/) { advance(members.rbegin()[m], stage); });
    while (next_head < head_count && wants_larger() && add_member()) {
      for (Index earlier = 0; earlier <= stage; ++earlier) advance(members.back(), earlier);
    }
    if (stage < last) prune(members, true);
  }
  return assemble(std::move(members), stages.back(), 1, validation, context);
}

// Two networks from different starts, side by side on the threads of `pairing`. `fit` trains one,
// given options that checkpoint it.
template <class Fit>
std::vector<Member> fit_pair(const Reader& reader, const Labelled& validation,
                             const nn::TrainingOptions& base, const Effort& effort, const Fit& fit,
                             const Context& pairing, const Context& context) {
  std::vector<Member> members;
  for (const Index m : {0, 1})
    members.emplace_back(reader, 2, validation.models(), effort.key.child(m));
  pairing.for_each(2, [&](Index m, int /*worker*/) {
    const std::string name = text("{}_network{}", effort.name, m);
    Member& member = members[m];
    member.load(effort.checkpoints.remember(name, [&] {
      nn::TrainingOptions options = base;
      effort.checkpoints.attach(name, options);
      member.network = fit(member.network, options, m);
      member.loss = member.loss_on(validation, context);
      member.noise = 1e-3 * validation.total;
      return member.to_record();
    }));
  });
  return members;
}

}  // namespace

Ensemble fit_ensemble(const Reader& reader, const Blocks& training, const Blocks& validation,
                      const Effort& effort, const Context& context) {
  const Labelled held_out(validation, reader.summarizes());
  if (Member(reader, 1, std::ssize(training), effort.key).takes_newton) {
    return fit_by_newton(reader, training, held_out, effort, context);
  }
  const Labelled data(training, false);
  const Labelled few(leading(validation, 10'000), false);
  const Index rows = data.inputs.rows();
  const auto fit = [&](nn::Network network, const nn::TrainingOptions& options, Index m) {
    return fit_adam(std::move(network), data, few, options, effort.key.child(100 + m), context);
  };
  const Index examples = std::clamp<Index>(1'000'000, 3 * rows, 40 * rows);
  return assemble(
      fit_pair(reader, held_out, adam_options(examples, 0.01), effort, fit, context, context), data,
      1, held_out, context);
}

Ensemble fit_on_fresh(const Reader& reader, const FreshBatches& batches, const Blocks& stored,
                      const Blocks& validation, const Effort& effort, const Context& context) {
  const Labelled held_out(validation, false);
  const Index steps = batches.count / 2;
  Labelled batch;
  const auto fit = [&](nn::Network network, const nn::TrainingOptions& options, Index m) {
    const auto next = [&](Index step) {
      return (batch = batches.make(m * steps + step)).examples();
    };
    return nn::train(std::move(network), next, held_out.examples(), options, context).network;
  };
  const nn::TrainingOptions options{
      .steps = steps, .rate = 0.02, .clip = 5, .validate_every = (steps + 9) / 10};
  const Labelled data(stored, false);
  // One at a time: a simulator is given one batch at once.
  return assemble(fit_pair(reader, held_out, options, effort, fit, context.serial(), context), data,
                  batches.rows / (2 * data.total), held_out, context);
}

}  // namespace suffice::deepbf
