module;
#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <numeric>
#include <span>
#include <string>
#include <utility>
#include <vector>
module suffice.deepbf;

import suffice.core;
import suffice.linalg;
import suffice.random;
import suffice.nn;
import suffice.summaries;
import :fitting;
import :member;
import :reader;
import :search;

namespace suffice::deepbf {
namespace {

// Mean losses. `overall` adds the training rows to those held out, which makes it less noisy, but
// only a second-order fit can correct it for overfitting.
struct Trial {
  nn::Network network;
  double held_out = 0;
  double overall = infinity;
};

// Up to `wanted` of each model's pilot rows to train on, and as many to hold out.
struct Split {
  Split(const Reader& reader, const Pilot& pilot, Index wanted, const Context& context) {
    for (const Array& table : pilot.tables) {
      const Index fitted = std::min(wanted, table.rows() * 3 / 4);
      const Index rows = std::min(table.rows(), 2 * wanted);
      inputs.push_back(reader.read_simulations(table.slice(0, rows), 0, context));
      training.emplace_back(inputs.back().slice(0, fitted));
      validation.emplace_back(inputs.back().slice(fitted, rows - fitted));
    }
  }
  std::vector<Tensor<float>> inputs;
  Blocks training;
  Blocks validation;
};

// The held-out loss after the training that the winner will get, but on the pilot alone.
double full_fit(const Reader& reader, const Pilot& pilot, const Key& key, const Context& context) {
  const auto [inputs, training, validation] = Split(reader, pilot, pilot.budget, context);
  Checkpoints none({}, Record());
  const Ensemble ensemble = fit_ensemble(reader, training, validation, {"", none, key}, context);
  const Labelled held_out(validation, false);
  return nn::Runner(context).loss(ensemble.networks[0], held_out.inputs, held_out.examples().loss);
}

Trial short_fit(const Reader& reader, const Pilot& pilot, bool second_round, const Key& key,
                const Context& context) {
  const Index models = std::ssize(pilot.tables);
  const auto [inputs, training, validation] =
      Split(reader, pilot, (second_round ? 5 : 1) * first_stage / models, context);
  const Labelled data(training, reader.summarizes());
  const Labelled held_out(validation, false);
  Member member(reader, 1, models, key.child(0));
  const bool newton = member.takes_newton;
  if (newton) {
    member.warm_up(data, key.child(1), context);
    member.refine(data, 12, second_round ? 3 : 2, context);
  } else {
    const Index affordable = std::max<Index>(10'000, 500'000'000 / member.network.footprint());
    const Index examples =
        std::min(affordable, std::clamp<Index>(pilot.budget / 5, 40'000, 100'000));
    const Labelled few(leading(validation, 500), false);
    member.network =
        fit_adam(member.network, data, few, adam_options((second_round ? 3 : 1) * examples, 0.02),
                 key.child(1), context);
  }
  double loss = member.loss_on(held_out, context);
  if (!std::isfinite(loss)) loss = 1e30;
  return {std::move(member.network), loss / held_out.total,
          newton ? (member.loss + loss) / (data.total + held_out.total) : infinity};
}

}  // namespace

std::vector<Index> find_overlap(const Pilot& pilot, const Sizes& sizes, const Key& key,
                                const Context& context) {
  std::vector<Index> rows(pilot.sample.rows());
  std::iota(rows.begin(), rows.end(), 0);
  if (sizes.channels > 4) return rows;
  const Reader reader("shape", pilot.tables, pilot.sample, rows, sizes);
  const nn::Network network = short_fit(reader, pilot, false, key, context).network;
  const Tensor<float> logits =
      nn::Runner(context).evaluate(network, reader.read_simulations(pilot.sample, 0, context));
  Vector leads;  // of the best model over the next
  for (Index i = 0; i < logits.rows(); ++i) {
    Vector sorted(logits.row(i).begin(), logits.row(i).end());
    sorted.push_back(0);
    std::sort(sorted.begin(), sorted.end(), std::greater<>());
    leads.push_back(sorted[0] - sorted[1]);
  }
  Vector sorted = leads;
  linalg::sort(sorted);
  const double widest = std::max(12.0, summaries::quantile(sorted, 0.5));
  std::erase_if(rows, [&](Index i) { return leads[i] > widest; });
  return rows;
}

bool reads_sets(const std::string& network, Index channels) {
  return summaries::Summaries::ignores_order(network) || network == text("set:{}", channels) ||
         (network == "set" && channels == 1);
}

Names network_names(const Pilot& pilot) {
  const Index channels = pilot.layout.channels;
  const bool positive = *std::min_element(pilot.sample.begin(), pilot.sample.end()) > 0;
  Names names;
  if (pilot.layout.exchangeable) {
    if (channels <= 4) {
      // The race is too short to show a small bias, which is what matters on a large budget.
      names = pilot.budget < 300'000 ? Names{"histogram", "moments"} : Names{"histogram+moments"};
      names.insert(names.end(), {"quantiles", "shape", "histogram+quantiles"});
    }
    if (channels > 1 && channels <= 4) names.emplace_back("moments+regression");
    if (channels <= 4 && positive) names.emplace_back("log-shape");
    names.insert(names.end(), {text("set:{}", channels), "lags"});
    if (pilot.sample.cols() <= 32) names.emplace_back("linear");
    return names;
  }
  names = {"linear", "histogram"};
  if (pilot.sample.cols() >= 4 * channels) {
    names.insert(names.end(), {"lags", "filter", "lags+shape"});
  }
  for (std::string& name : nn::candidate_names(pilot.sample)) names.push_back(std::move(name));
  return names;
}

std::string network_for_range(const std::string& winner, const Pilot& pilot, const Sizes& sizes,
                              std::span<const Index> overlap, const Key& key,
                              const Context& context) {
  if (winner == "histogram" || !summaries::Summaries::is_name(winner)) return winner;
  const auto loss = [&](const std::string& name) {
    const Reader reader(name, pilot.tables, pilot.sample, overlap, sizes);
    return short_fit(reader, pilot, false, key, context).overall;
  };
  return loss("histogram") < loss(winner) + 0.002 ? "histogram" : winner;
}

Record race(const Names& names, const Pilot& pilot, std::span<const Index> overlap, const Key& key,
            const Context& context) {
  const Index items = pilot.sample.cols() / pilot.layout.channels;
  Vector losses(names.size());
  const auto reader_of = [&](Index c) {
    return Reader(names[c], pilot.tables, pilot.sample, overlap,
                  {pilot.layout.channels, items, items});
  };
  const auto summarizes = [&](Index c) { return summaries::Summaries::is_name(names[c]); };
  const auto run = [&](const std::vector<Index>& entrants, bool second_round) {
    std::vector<Trial> trials(entrants.size());
    context.for_each(std::ssize(entrants), [&](Index e, int /*worker*/) {
      trials[e] =
          short_fit(reader_of(entrants[e]), pilot, second_round, key.child(entrants[e]), context);
    });
    // Overall losses are put on the held-out scale by the network with the lowest.
    const Trial& best =
        *std::min_element(trials.begin(), trials.end(),
                          [](const Trial& a, const Trial& b) { return a.overall < b.overall; });
    for (Index e = 0; e < std::ssize(entrants); ++e) {
      const Trial& trial = trials[e];
      losses[entrants[e]] = std::isfinite(trial.overall)
                                ? best.held_out + trial.overall - best.overall
                                : trial.held_out;
    }
  };
  // Each place down the list, to the less structured networks, must be earned.
  // Reading the order of items that seem exchangeable must be earned many times over.
  const auto score = [&](Index c) {
    const bool suspect = pilot.layout.exchangeable && !reads_sets(names[c], pilot.layout.channels);
    // A loss that is only held out is noisy by a few nats.
    const double luck = summarizes(c) ? 0 : 16.0 / std::min(pilot.budget, 4 * first_stage);
    return losses[c] + 1e-4 * c + luck + (suspect ? 0.015 : 0);
  };
  const auto by_loss = [&](Index a, Index b) { return score(a) < score(b); };
  std::vector<Index> entrants(names.size());
  for (Index c = 0; c < std::ssize(names); ++c) entrants[c] = c;
  run(entrants, false);
  Record record;
  record.set("candidates", names).set("losses", losses);

  std::sort(entrants.begin(), entrants.end(), by_loss);
  const auto first_summary = std::find_if(entrants.begin(), entrants.end(), summarizes);
  const Index rival = first_summary == entrants.end() ? entrants.front() : *first_summary;
  const double rival_behind = score(rival) - score(entrants.front());
  // Networks that learn their own summaries start slowly, so they may be farther behind.
  const double best = score(entrants.front());
  std::erase_if(entrants, [&](Index c) {
    return score(c) > best + (summarizes(c) ? 0.008 : 0.03) * std::min(1.0, 3 * best + 0.01);
  });
  entrants.resize(std::min<Index>(std::ssize(entrants), 3));
  if (entrants.size() > 1 && pilot.budget > 3 * first_stage) run(entrants, true);
  Index winner = *std::min_element(entrants.begin(), entrants.end(), by_loss);

  // A short fit does less justice to summaries, so a narrow win over them is tried in full.
  if (!summarizes(winner) && rival_behind < 0.03) {
    const std::array finalists{winner, rival};
    std::array<double, 2> final_losses{};
    context.for_each(2, [&](Index f, int /*worker*/) {
      final_losses[f] = full_fit(reader_of(finalists[f]), pilot, key.child(finalists[f]), context);
    });
    if (final_losses[1] <= final_losses[0]) winner = rival;
  }
  return record.set("network", names[winner]);
}

}  // namespace suffice::deepbf
