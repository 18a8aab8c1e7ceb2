// The course of training: keep a pilot of each model's simulations, choose a network on it, stream
// the rest through the readers, and fit an ensemble for each range of sizes.
module;
#include <algorithm>
#include <cmath>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>
module suffice.deepbf;

import suffice.core;
import suffice.random;
import suffice.model;
import suffice.nn;
import suffice.summaries;
import :fitting;
import :member;
import :parts;
import :point_ratio;
import :reader;
import :search;
import :source;

namespace suffice::deepbf {
namespace {

constexpr Index fewest_simulations = 100;  // of each model
constexpr Index most_kept_rows = 20'000;   // of each model's held-out log evidences, in the model
constexpr Index fresh_batch = 400;

enum Purpose { drawing, seeding, laying_out, focusing, racing, fitting, ranging };

Pilot draw_pilot(std::span<Source> sources, bool fresh, const Key& key, const Context& context) {
  const Index models = std::ssize(sources);
  Pilot pilot;
  for (Source& source : sources) {
    Array& table = pilot.tables.emplace_back();
    Array& theta = pilot.thetas.emplace_back();
    const Index last = fresh ? source.size() / 5 : source.size();
    for (Index wanted = 1; table.rows() < wanted && source.used() < last;) {
      const Chunk chunk = source.next(last - source.used(), context);
      if (chunk.data.empty()) continue;
      table.append(chunk.data);
      if (!chunk.theta.empty()) theta.append(chunk.theta);
      wanted = std::clamp<Index>(6'000'000 / (models * table.cols()), 2000, 60'000 / models + 1000);
    }
    require(table.rows() >= fewest_simulations,
            "deepbf: {} has {} successful simulations out of {}, and needs at least {}",
            source.name(), table.rows(), source.used(), fewest_simulations);
    require(table.cols() == pilot.tables.front().cols(),
            "deepbf: a simulation of {} has {} numbers, but one of {} has {}", source.name(),
            table.cols(), sources.front().name(), pilot.tables.front().cols());
    table.reshape(pilot.tables.front().shape().with_rows(table.rows()));
    pilot.budget += source.size();
  }
  for (Index i = 0; i < 4000 / models; ++i) {
    for (const Array& table : pilot.tables) {
      if (i < table.rows()) pilot.sample.append(table.slice(i, 1));
    }
  }
  pilot.layout = summaries::find_layout(pilot.tables, key.child(laying_out));
  return pilot;
}

// The simulated size, then ranges of smaller sets that each span a factor of 4 or more. A network
// that serves several sizes must find what they have in common, which the fractional factor needs.
std::vector<Sizes> size_ranges(const Pilot& pilot, bool smaller_sets) {
  const Index channels = pilot.layout.channels;
  const Index items = pilot.sample.cols() / channels;
  std::vector<Sizes> ranges{{channels, items, items}};
  for (Index fewest = 1, most = 8; smaller_sets && fewest < items; fewest = most, most *= 4) {
    if (4 * items <= 5 * most) most = items;
    ranges.push_back({channels, fewest, most});
  }
  return ranges;
}

// An expert in the making, with the inputs of each model's simulations.
struct Trainee {
  void add(Index model, ArrayView rows, const Context& context) {
    const Index count = std::min(rows.rows(), quota[model] - inputs[model].rows());
    if (count <= 0) return;
    inputs[model].append(
        expert.reader.read_simulations(rows.slice(0, count), inputs[model].rows(), context));
  }

  Expert expert;
  std::vector<Index> quota;
  std::vector<Tensor<float>> inputs;
};

Trainee make_trainee(Reader reader, const Pilot& pilot, std::span<const Source> sources,
                     const Context& context) {
  Trainee trainee;
  const Sizes sizes = reader.sizes();
  trainee.expert.reader = std::move(reader);
  trainee.expert.envelope =
      Envelope(pilot.tables, pilot.sample, sizes, pilot.layout.exchangeable, context);
  trainee.inputs.resize(sources.size());
  for (Index k = 0; k < std::ssize(sources); ++k) {
    const Index size = sources[k].size();
    trainee.quota.push_back(sizes.varies() ? std::max<Index>(size / 4, 50'000) : size);
    trainee.add(k, pilot.tables[k], context);
  }
  return trainee;
}

FreshBatches fresh_batches(std::span<const Source> sources, const Reader& reader,
                           const Context& context) {
  FreshBatches batches;
  for (const Source& source : sources) batches.rows += source.size() - source.used();
  batches.count = std::max<Index>(batches.rows / fresh_batch, 2);
  batches.make = [sources, &reader, &context, count = batches.count](Index number) {
    std::vector<Tensor<float>> inputs;
    for (const Source& source : sources) {
      const Index left = source.size() - source.used();
      const Index first = number * left / count;
      const Chunk chunk =
          source.at(source.used() + first, (number + 1) * left / count - first, context);
      inputs.push_back(reader.read_simulations(chunk.data, 0, context));
    }
    return Labelled(Blocks(inputs.begin(), inputs.end()), false);
  };
  return batches;
}

// Fits the ensemble, and returns its log evidences on each model's held-out simulations.
std::vector<Array> finish(Trainee& trainee, std::span<const Source> fresh_sources,
                          const Effort& effort, const Context& context) {
  Expert& expert = trainee.expert;
  const Index models = std::ssize(trainee.inputs);
  Blocks training;
  Blocks validation;
  for (const Tensor<float>& inputs : trainee.inputs) {
    const Index held = std::min(inputs.rows() / (fresh_sources.empty() ? 10 : 2), most_kept_rows);
    training.push_back(inputs.slice(0, inputs.rows() - held));
    validation.push_back(inputs.slice(inputs.rows() - held, held));
    expert.trained_on.push_back(static_cast<double>(inputs.rows() - held));
  }
  if (fresh_sources.empty()) {
    expert.ensemble = fit_ensemble(expert.reader, training, validation, effort, context);
  } else {
    expert.ensemble =
        fit_on_fresh(expert.reader, fresh_batches(fresh_sources, expert.reader, context), training,
                     validation, effort, context);
    for (Index k = 0; k < models; ++k) {  // each network saw half of the successes
      const Source& source = fresh_sources[k];
      expert.trained_on[k] =
          0.5 * (source.size() - source.used()) * source.successes() / source.used();
    }
  }

  expert.ensemble.scatter += expert.reader.variance();

  std::vector<Array> log_evidences;
  Workspace workspace;
  for (Index k = 0; k < models; ++k) {
    Array& outputs = log_evidences.emplace_back(Shape{validation[k].rows(), models});
    expert.ensemble.evaluate(validation[k], outputs, workspace);
    Tensor<float>& kept = expert.held_out.emplace_back(Shape{outputs.rows(), models + 1});
    for (Index i = 0; i < outputs.rows(); ++i) {
      std::copy_n(&outputs(i, 0), models, &kept(i, 0));
      kept(i, models) = static_cast<float>(expert.reader.sizes().of_row(training[k].rows() + i));
    }
  }
  trainee.inputs.clear();
  return log_evidences;
}

std::optional<PointRatio> start_points(const Pilot& pilot, std::span<const Source> sources) {
  std::vector<Index> points;
  bool any_parameter = false;
  for (Index k = 0; k < std::ssize(sources); ++k) {
    if (pilot.thetas[k].cols() > PointRatio::most_parameters) return std::nullopt;
    any_parameter = any_parameter || !pilot.thetas[k].empty();
    points.push_back(sources[k].size() * pilot.sample.cols());
  }
  if (!any_parameter || pilot.layout.channels > 1) return std::nullopt;
  PointRatio ratio(pilot.sample, pilot.thetas, points);
  for (Index k = 0; k < std::ssize(sources); ++k) ratio.add(k, pilot.thetas[k], pilot.tables[k]);
  return ratio;
}

// The points may share a random effect that is not among the parameters, or the cells may be too
// wide. Either shows as a gap from the classifier, which assumes neither.
bool agrees(PointRatio& ratio, const Expert& expert, ArrayView sample, Index models) {
  ratio.finish();
  Workspace workspace;
  Array classified({std::min<Index>(sample.rows(), 2000), models});
  expert.evaluate(sample.slice(0, classified.rows()), classified, workspace);
  Vector found(models);
  Vector variances(models);
  Vector squares(models);
  Vector compared(models);
  for (Index i = 0; i < classified.rows(); ++i) {
    const Values row = classified.row(i);
    const Index best = std::max_element(row.begin(), row.end()) - row.begin();
    if (!ratio.evaluate(sample.row(i), 1, found, variances, workspace)) continue;
    for (Index k = 0; k < models; ++k) {
      if (k == best || row[best] - row[k] > 5) continue;
      squares[k] += std::pow(found[best] - found[k] - row[best] + row[k], 2);
      compared[k] += 1;
    }
  }
  for (Index k = 0; k < models; ++k) {
    if (compared[k] < 30) return false;
    ratio.misfit = std::max(ratio.misfit, std::sqrt(squares[k] / compared[k]));
  }
  return ratio.misfit < 0.3;
}

void count_failures(std::span<const Source> sources, bool condition, Parts& parts, Report& report) {
  Vector simulations;
  Vector rates;
  for (const Source& source : sources) {
    const double success = static_cast<double>(source.successes()) / source.used();
    simulations.push_back(static_cast<double>(source.size()));
    rates.push_back(1 - success);
    parts.log_success.push_back(condition ? 0 : std::log(success));
    parts.log_success_variance.push_back(condition ? 0 : (1 - success) / source.successes());
    if (success == 1) continue;
    report.warn(text("{:.3g}% of the simulations of {} failed. {}", 100 * (1 - success),
                     source.name(),
                     condition ? std::string("Its evidence is conditional on success.")
                               : text("Its log evidence gains {:.3g}.", std::log(success))));
  }
  report.set("simulations", simulations).set("failure_rates", rates);
}

// Side by side, into `parts`. Returns the first expert's log evidences on held-out simulations.
std::vector<Array> fit_experts(std::span<Trainee> trainees, std::span<const Source> sources,
                               const Pilot& pilot, bool fresh, Checkpoints& checkpoints,
                               const Key& key, Parts& parts, const Context& context) {
  std::vector<Array> held_out;
  const auto fit_expert = [&](Index e) {
    const Effort effort{text("sizes{}", e), checkpoints, key.child(fitting).child(e)};
    std::vector<Array> log_evidences =
        finish(trainees[e], sources.first(fresh && e == 0 ? sources.size() : 0), effort, context);
    if (e > 0) return;
    held_out = std::move(log_evidences);
    if (parts.points &&
        !agrees(*parts.points, trainees[0].expert, pilot.sample, std::ssize(sources)))
      parts.points.reset();
  };
  // Fresh simulations are asked for from the caller's thread, as all others are.
  const Index done = fresh ? 1 : 0;
  if (fresh) fit_expert(0);
  context.for_each(std::ssize(trainees) - done,
                   [&](Index e, int /*worker*/) { fit_expert(done + e); });
  for (Trainee& trainee : trainees) parts.experts.push_back(std::move(trainee.expert));
  return held_out;
}

Classifier train_on(std::span<Source> sources, const Options& options, const Key& key,
                    const Context& context) {
  Checkpoints checkpoints(options.on_checkpoint, options.resume.value_or(Record()));
  Pilot pilot = draw_pilot(sources, options.fresh, key, context);
  const auto overlap = [&](const Sizes& sizes) {
    return find_overlap(pilot, sizes, key.child(focusing).child(sizes.fewest), context);
  };
  const std::vector<Index> focus = overlap(size_ranges(pilot, false).front());
  Record choice = Record().set("network", options.network);
  if (options.network.empty()) {
    choice = checkpoints.remember("race", [&] {
      return race(network_names(pilot), pilot, focus, key.child(racing), context);
    });
  }
  const std::string& network = choice.string("network");

  Parts parts{
      .shape = pilot.sample.shape().item(),
      .exchangeable = pilot.layout.exchangeable && reads_sets(network, pilot.layout.channels)};
  const std::vector<Sizes> ranges = size_ranges(pilot, options.smaller_sets && parts.exchangeable);
  std::vector<Trainee> trainees(ranges.size());
  // Each expert is one task, and the per-point ratio is another.
  const auto for_each_part = [&](const auto& on_points, const auto& on_expert) {
    context.for_each(1 + std::ssize(ranges), [&](Index task, int /*worker*/) {
      task == 0 ? on_points() : on_expert(task - 1);
    });
  };
  for_each_part(
      [&] {
        if (parts.exchangeable && !options.fresh) parts.points = start_points(pilot, sources);
      },
      [&](Index e) {
        const Sizes& sizes = ranges[e];
        const std::vector<Index> rows = sizes.varies() ? overlap(sizes) : focus;
        const bool chooses = sizes.varies() && options.network.empty();
        Reader reader(
            chooses ? network_for_range(network, pilot, sizes, rows, key.child(ranging), context)
                    : network,
            pilot.tables, pilot.sample, rows, sizes);
        trainees[e] = make_trainee(std::move(reader), pilot, sources, context);
      });
  pilot.tables.clear();
  for (Index k = 0; k < std::ssize(sources); ++k) {
    parts.names.push_back(sources[k].name());
    while (!options.fresh && sources[k].used() < sources[k].size()) {
      const Chunk chunk = sources[k].next(sources[k].size(), context);
      for_each_part(
          [&] {
            if (parts.points) parts.points->add(k, chunk.theta, chunk.data);
          },
          [&](Index e) { trainees[e].add(k, chunk.data, context); });
    }
  }

  Report report;
  report.set("models", parts.names).set("network", network).set("exchangeable", parts.exchangeable);
  count_failures(sources, options.condition_on_success, parts, report);
  if (options.network.empty()) report.set("race", choice);
  const std::vector<Array> held_out =
      fit_experts(trainees, sources, pilot, options.fresh, checkpoints, key, parts, context);

  Vector weights;
  Vector limits;
  for (Index k = 0; k < std::ssize(sources); ++k) {
    weights.push_back(1.0 / held_out[k].rows());
    limits.push_back(parts.experts[0].limit(k));
  }
  report.set("resolvable_ln_b", limits).set("smaller_sets", trainees.size() > 1);
  report.include("held_out", assess(held_out, weights, parts.names));
  report.set("per_point_ratio", parts.points.has_value());
  Classifier classifier(std::make_shared<const Parts>(std::move(parts)));
  classifier.report = std::move(report);
  return classifier;
}

std::string name_of(Index model, const Options& options) {
  return options.names.empty() ? text("M{}", model + 1) : options.names[model];
}

void validate(Index models, const Options& options) {
  require(options.names.empty() || std::ssize(options.names) == models,
          "deepbf: {} names for {} models", options.names.size(), models);
  require(models >= 2 && models <= most_models, "deepbf: it compares 2 to {} models, not {}",
          most_models, models);
  const std::string& network = options.network;
  const std::string kind = network.substr(0, network.find(':'));
  const Names kinds{"", "dense", "batchnorm", "set", "position", "conv", "periodic-conv"};
  require(summaries::Summaries::is_name(network) ||
              std::find(kinds.begin(), kinds.end(), kind) != kinds.end(),
          "deepbf: there is no network '{}'. Choose histogram, moments, regression, quantiles, "
          "shape, log-shape, lags, filter or linear, several of those joined by '+', or dense, "
          "batchnorm, set, position, conv or periodic-conv",
          network);
}

}  // namespace

Classifier train(std::span<const Hypothesis> models, const Options& options, const Key& key,
                 const Context& context) {
  validate(std::ssize(models), options);
  require(options.budget > 0 && options.budget <= seed_count,
          "deepbf: the budget is {}, and must be from 1 to {}", options.budget, seed_count);
  double shares = 0;
  for (const Hypothesis& model : models) {
    require(model.share > 0 && std::isfinite(model.share),
            "deepbf: a share is {}, and must be positive", model.share);
    shares += model.share;
  }
  std::vector<Source> sources;
  Index first = 0;
  for (const Hypothesis& model : models) {
    const std::string name =
        model.name.empty() ? name_of(std::ssize(sources), options) : model.name;
    const auto size = static_cast<Index>(options.budget * model.share / shares);
    const Index fewest = (options.fresh ? 5 : 1) * fewest_simulations;
    require(size >= fewest, "deepbf: a budget of {} leaves {} simulations of {}, which needs {}",
            options.budget, size, name, fewest);
    sources.emplace_back(name, model, size, key.child(drawing).child(sources.size()),
                         key.child(seeding), first);
    first += size;
  }
  return train_on(sources, options, key, context);
}

Classifier train(std::span<const ArrayView> sims, const Options& options, const Key& key,
                 const Context& context) {
  validate(std::ssize(sims), options);
  require(!options.fresh, "deepbf: fresh simulations need simulators, not tables");
  std::vector<Source> sources;
  for (Index k = 0; k < std::ssize(sims); ++k) {
    const std::string name = name_of(k, options);
    require(!sims[k].empty(), "deepbf: the table of {} is {}", name, sims[k].shape());
    const Shape rows = sims[k].shape().rank() > 1 ? sims[k].shape() : Shape{sims[k].rows(), 1};
    sources.emplace_back(name, sims[k].reshaped(rows), key.child(drawing).child(k));
  }
  return train_on(sources, options, key, context);
}

}  // namespace suffice::deepbf
