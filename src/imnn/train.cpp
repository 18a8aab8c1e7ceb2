// The race between architectures, and the estimator made from its winner.
module;
#include <algorithm>
#include <cmath>
#include <functional>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>
module suffice.imnn;

import suffice.core;
import suffice.random;
import suffice.linalg;
import suffice.model;
import suffice.nn;
import :internal;

namespace suffice::imnn {
namespace {

using linalg::Form;
using linalg::product;

// The first training runs at the fiducial point, up to a few million numbers.
Array fiducial_sample(const Dataset& data, const Shape& shape) {
  const Index size = shape.size();
  const Index rows =
      std::min(data.training.layout.first_row(0), std::max<Index>((4 << 20) / size, 64));
  auto sample = Array::unfilled(shape.batch(rows));
  for (Index row = 0; row < rows; ++row)
    std::copy_n(data.training.runs[row].data, size, &sample(row, 0));
  return sample;
}

struct Architecture {
  nn::Candidate candidate;
  bool trainable = true;
};

// "dense" is two: a deep one that is trained, and a wide one that only the last layer learns from.
void add_dense(std::vector<Architecture>& list, Index size, const Options& options) {
  const Index affordable = std::max<Index>((2 << 20) / size, 4);
  if (options.loss == Loss::closed_form && size <= 128) {
    const nn::Layer wide = nn::dense(384, nn::Activation::silu, {.gain = 0.5, .bias_sd = 0.5});
    list.push_back({{"dense (wide)", {size}, nn::skip(wide)}, false});
  }
  nn::Candidate deep =
      nn::candidate("dense", {size}, {.dense_units = std::min<Index>(affordable, 64)});
  if (options.loss == Loss::closed_form && size <= 128) deep.body = nn::skip(deep.body);
  list.push_back({deep});
}

std::vector<Architecture> architectures(const Array& sample, const Dataset& data,
                                        const Options& options) {
  std::vector<Architecture> list;
  list.reserve(options.architectures.size());
  for (const nn::Candidate& own : options.architectures) list.push_back({own});
  if (!list.empty() || options.network == "linear") return list;
  const Names names =
      options.network.empty() ? nn::candidate_names(sample) : Names{options.network};
  for (const std::string& name : names) {
    if (name == "dense") {
      // With more inputs than seeds it could only learn the noise.
      const bool hopeless =
          names.size() > 1 && sample.cols() > data.training.layout.first_row(0) / 2;
      if (!hopeless) add_dense(list, sample.cols(), options);
      continue;
    }
    const Index channels = nn::candidate(name, sample.shape().item()).channels();
    list.push_back({nn::candidate(name, sample.shape().item(),
                                  {.item_units = 16 * std::min<Index>(channels, 4)})});
  }
  return list;
}

// The linear compression is always first, and the user's own summaries, if any, second.
std::vector<Entrant> make_entrants(const Dataset& data, const Shape& shape, const Options& options,
                                   const Key& key, const Context& context) {
  std::vector<Entrant> entrants;
  entrants.emplace_back("linear", Body{linear_part(0, data.size, data, context)}, false, data);
  Body fixed;
  if (options.fixed_summaries > 0) {
    fixed.push_back(linear_part(shape.size(), options.fixed_summaries, data, context));
    entrants.emplace_back("fixed summaries", fixed, false, data);
  }
  const Array sample = fiducial_sample(data, shape);
  for (auto& [candidate, trainable] : architectures(sample, data, options)) {
    if (options.loss == Loss::published) {
      candidate.body = nn::sequence({candidate.body, nn::dense(std::ssize(data.units))});
    }
    Part part{.count = shape.size(), .scaling = nn::Scaling(sample, candidate.channels())};
    part.network.emplace(candidate.shape, candidate.body, key.child(entrants.size()));
    part.centre.resize(part.features());
    Body body{std::move(part)};
    body.insert(body.end(), fixed.begin(), fixed.end());
    entrants.emplace_back(candidate.name, std::move(body), trainable, data);
  }
  return entrants;
}

// Those that still improve, and fast enough to catch the leader. The best network always starts.
std::vector<Index> still_racing(std::span<const Entrant> entrants, Index first) {
  double leader = -infinity, best_network = -infinity;
  for (const Entrant& entrant : entrants.subspan(first)) {
    leader = std::max(leader, entrant.best.value);
    if (entrant.trainable) best_network = std::max(best_network, entrant.best.value);
  }
  std::vector<Index> racing;
  for (Index k = first; k < std::ssize(entrants); ++k) {
    const Entrant& entrant = entrants[k];
    const double target = entrant.steps == 0 ? best_network : leader;
    if (entrant.trainable && entrant.gain > 0 && entrant.best.value + 4 * entrant.gain >= target) {
      racing.push_back(k);
    }
  }
  std::stable_sort(racing.begin(), racing.end(), [&](Index a, Index b) {
    return entrants[a].best.value > entrants[b].best.value;
  });
  // Of those whose passes are costly, one trains at a time.
  const auto costly = [&](Index k) { return entrants[k].is_costly(); };
  const auto best_costly = std::find_if(racing.begin(), racing.end(), costly);
  if (best_costly != racing.end()) {
    racing.erase(std::remove_if(best_costly + 1, racing.end(), costly), racing.end());
  }
  return racing;
}

// Rounds grow in length.
void run_round(Entrant& entrant, Index round, const Options& options, const Context& context) {
  const Index scale = options.loss == Loss::published ? 40 : 1;
  const Index length =
      std::min(scale * (8 << std::min<Index>(round, 3)), scale * options.max_steps - entrant.steps);
  if (length <= 0) {
    entrant.gain = 0;
  } else if (options.loss == Loss::published) {
    entrant.train_by_adam(length, context);
  } else {
    entrant.train_by_lbfgs(length + 1, context);
  }
}

// Entrants before `first` are only there for the report.
void race(std::vector<Entrant>& entrants, Index first, const Options& options,
          const Context& context) {
  Index round = 0;
  std::vector<Index> waiting;
  std::vector<Record> saved(entrants.size());
  const auto save = [&](Index k) {
    if (options.on_checkpoint) saved[k] = entrants[k].to_record();
  };
  const auto checkpoint = [&] {
    if (!options.on_checkpoint) return;
    options.on_checkpoint(Record()
                              .set("round", round)
                              .set("entrants", saved)
                              .set("waiting", Vector(waiting.begin(), waiting.end())));
  };
  if (options.resume) {
    const std::vector<Record>& records = options.resume->records("entrants");
    round = options.resume->integer("round");
    require(records.size() == entrants.size() && round >= 0 && round < 1 << 30,
            "imnn: the checkpoint is of other networks");
    for (std::size_t k = 0; k < records.size(); ++k) entrants[k].resume(records[k]);
    for (const double k : options.resume->numbers("waiting")) {
      require(k >= 0 && k < std::ssize(entrants) && entrants[static_cast<Index>(k)].trainable,
              "imnn: the checkpoint is damaged");
      if (std::ranges::count(waiting, static_cast<Index>(k)) == 0)
        waiting.push_back(static_cast<Index>(k));
    }
  } else {
    context.for_each(std::ssize(entrants), [&](Index k, int) { entrants[k].start(context); });
    waiting = still_racing(entrants, first);
  }
  for (Index k = 0; k < std::ssize(entrants); ++k) save(k);
  if (!options.resume) checkpoint();
  std::mutex finishing;
  while (!waiting.empty()) {
    const std::vector<Index> racing = waiting;
    context.for_each(std::ssize(racing), [&](Index task, int) {
      run_round(entrants[racing[task]], round, options, context);
      const std::lock_guard lock(finishing);
      save(racing[task]);
      std::erase(waiting, racing[task]);
      if (!waiting.empty()) checkpoint();
    });
    waiting = still_racing(entrants, first);
    ++round;
    checkpoint();
  }
}

struct Choice {
  const Entrant* winner;
  std::string name;
  Body parts;
};

// Several entrants try their luck on the same seeds, and a trained one has had many tries.
double sigmas_for(const Entrant& entrant) { return entrant.best_step > 0 ? 3 : 2.25; }

// The simplest entrant that no other clearly beats, joined by any that clearly adds to it.
Choice choose(std::span<Entrant> entrants, const Dataset& data, const Context& context) {
  Entrant* winner = entrants.data();
  for (Entrant& entrant : entrants) {
    if (entrant.best.beats(winner->best, sigmas_for(entrant), 1e-3)) winner = &entrant;
  }
  Choice team{winner, winner->name, winner->fitted()};
  std::vector<Body> members{team.parts};
  Score best = winner->best;
  const auto outputs = [&](const Body& parts) {
    return transpose(summaries(parts, data.selection, context).values);
  };
  // Members nearly repeat each other. Without a ridge, their small and heavy-tailed differences
  // would be magnified.
  const auto mixing_of = [&](const Array& all) {
    return RidgePath(moments(data.selection.layout, all)).weights(0.01);
  };
  Array stacked = outputs(team.parts);
  const Index p = stacked.rows(), seeds = data.selection.layout.first_row(0);
  for (const Entrant& entrant : entrants) {
    if (&entrant == winner || seeds < 8 * (stacked.rows() + p)) continue;
    Array wider = stacked;
    wider.append(outputs(entrant.fitted()));
    const Array both = transpose(wider);
    Score joint =
        score(data.selection.layout, product(Form::ab, both, mixing_of(both)), data.floor);
    // Fitting p x p more weights on the selection seeds has its own price.
    if (!joint.beats(best, sigmas_for(entrant), 0.01 + 2.0 * p * p / seeds)) continue;
    best = std::move(joint);
    stacked = std::move(wider);
    members.push_back(entrant.fitted());
    team.name += " + " + entrant.name;
  }
  if (members.size() == 1) return {winner, winner->name, winner->refitted(context)};
  const Array mixing = mixing_of(transpose(stacked));
  team.parts.clear();
  for (Index k = 0; k < std::ssize(members); ++k) {
    for (Part& part : members[k]) {
      part.weights = product(Form::ab, part.weights, mixing.slice(k * p, p));
      team.parts.push_back(std::move(part));
    }
  }
  return team;
}

// theta0 + F^-1 D' C^-1 (x - mean). This map is invertible, so it leaves F alone and may use the
// report's seeds. D comes from those, which training cannot have flattered, and the mean from all.
Estimator make_estimator(Body parts, const Simulations& simulations, const Dataset& data,
                         const Table& held_out, const Array& fisher, const Context& context) {
  const Moments raw = moments(held_out.layout, held_out.values);
  const Array transform = whitener(raw);
  const Array slopes = product(Form::a_bt, raw.derivative, transform);
  const Array to_units = linalg::least_squares(transpose(slopes), transform, 1e-9);  // [p, p]
  const Array map = scale_columns(transpose(to_units), data.units);
  for (Part& part : parts) part.weights = product(Form::ab, part.weights, map);

  Sample fiducial_runs{{data.fitting.layout.seeds}, data.fitting.runs};
  Array estimates = summaries(parts, fiducial_runs, context).values;
  const Array fresh =
      product(Form::ab, held_out.values.slice(0, held_out.layout.first_row(0)), map);
  estimates.append(fresh);
  Vector offset = simulations.theta;
  linalg::add_scaled(-1, linalg::column_means(estimates), offset);
  return {simulations.fiducial.shape().item(),
          std::move(parts),
          offset,
          {simulations.theta, fisher, linalg::covariance(fresh)}};
}

void report_race(Report& report, std::span<const Entrant> entrants, const Entrant& winner,
                 Values units) {
  double shift = 0;  // from training's units to the user's
  for (const double unit : units) shift -= 2 * std::log(unit);
  const auto shifted = [&](Vector values) {
    for (double& value : values) value += shift;
    return values;
  };
  std::vector<Record> records;
  for (const Entrant& entrant : entrants) {
    Record& own = records.emplace_back();
    own.set("name", entrant.name).set("selection_score", entrant.best.value + shift);
    own.set("features", entrant.feature_count()).set("ridge", entrant.ridge);
    own.set("steps", entrant.steps).set("best_step", entrant.best_step);
  }
  report.set("candidates", std::move(records));
  report.set("training_curve", shifted(winner.training_curve));
  report.set("selection_curve", shifted(winner.selection_curve));
}

Shape data_shape(const Shape& simulation, const Options& options) {
  const Shape rest{simulation.size() - options.fixed_summaries};
  return options.shape.value_or(options.fixed_summaries > 0 ? rest : simulation);
}

Names parameter_names(Index count, const Options& options) {
  Names names = options.names;
  while (std::ssize(names) < count) names.push_back(text("theta_{}", names.size() + 1));
  return names;
}

}  // namespace

void require_usable(const Options& options, const Shape& simulation, Index parameters) {
  const Index size = simulation.size() - options.fixed_summaries;
  require(options.fixed_summaries >= 0 && size >= 1,
          "imnn: {} fixed summaries leave nothing of a simulation of {} numbers",
          options.fixed_summaries, simulation.size());
  const Shape shape = data_shape(simulation, options);
  require(shape.size() == size, "imnn: the shape {} does not hold the {} numbers of a simulation",
          shape, size);
  require(options.names.empty() || std::ssize(options.names) == parameters,
          "imnn: there are {} names for {} parameters", options.names.size(), parameters);
  require(options.max_steps >= 0 && options.max_steps <= 1'000'000,
          "imnn: max_steps must be from 0 to a million, not {}", options.max_steps);
  require(options.loss == Loss::closed_form || options.fixed_summaries == 0,
          "imnn: the published loss has no place for fixed summaries");
  require(
      options.network != "batchnorm",
      "imnn: batch normalisation would take out the very shift that D measures; choose 'dense'");
  if (!options.network.empty() && options.network != "linear")
    nn::candidate(options.network, shape);
  for (const nn::Candidate& own : options.architectures) {
    require(own.shape.size() == size, "imnn: the architecture '{}' takes {}, but the data are {}",
            own.name, own.shape, shape);
  }
}

Estimator train(const Simulations& simulations, const Options& options, const Key& key,
                const Context& context) {
  const linalg::SingleThreadedBlas blas;
  const Shape simulation = simulations.fiducial.shape().item();
  require_usable(options, simulation, std::ssize(simulations.theta));
  const Dataset data(simulations, key.child(0), context);
  const Names names = parameter_names(std::ssize(data.units), options);
  std::vector<Entrant> entrants =
      make_entrants(data, data_shape(simulation, options), options, key.child(1), context);
  const Index baselines = options.fixed_summaries > 0 ? 2 : 1;
  const bool forced =
      !options.network.empty() || !options.architectures.empty() || options.loss == Loss::published;
  const Index first = forced && std::ssize(entrants) > baselines ? baselines : 0;
  race(entrants, first, options, context);
  Choice choice = choose(std::span(entrants).subspan(first), data, context);

  const Table held_out = summaries(choice.parts, data.report, context);
  const Assessment assessment = assess(held_out, data.units, key.child(2), context);
  Estimator estimator = make_estimator(std::move(choice.parts), simulations, data, held_out,
                                       assessment.fisher, context);
  Report report(assessment.record);
  report.set("names", names).set("theta", simulations.theta).set("network", choice.name);
  for (Index k = 0; k < baselines; ++k) {
    const bool chosen = entrants[k].name == choice.name;
    const Table own =
        chosen ? held_out : summaries(entrants[k].refitted(context), data.report, context);
    report.set(k == 0 ? "linear" : "fixed_summaries",
               assess(own, data.units, key.child(2), context).record);
  }
  report.set("seeds", Record()
                          .set("training", data.training.layout.seeds.size())
                          .set("selection", data.selection.layout.seeds.size())
                          .set("report", data.report.layout.seeds.size()));
  report.set("simulations", data.runs).set("failed_simulations", data.failed_runs);
  report.set("fisher_against_pairs", fisher_against_pairs(held_out, data.units));
  report_race(report, entrants, *choice.winner, data.units);
  run_checks(report, data, held_out, assessment, names);
  estimator.report = std::move(report);
  return estimator;
}

}  // namespace suffice::imnn
