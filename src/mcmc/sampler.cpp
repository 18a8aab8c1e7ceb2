module;
#include <algorithm>
#include <cmath>
#include <span>
#include <string>
#include <utility>
#include <vector>
module suffice.mcmc;

import suffice.linalg;
import :sampler;

namespace suffice::mcmc {

Target::Target(const Prior& prior, const LogDensity& log_likelihood)
    : prior_(&prior),
      log_likelihood_(&log_likelihood),
      bounds_(prior.lower(), prior.upper()),
      theta_(prior.size()),
      prior_gradient_(prior.size()) {}

Index Target::size() const { return prior_->size(); }

Index Target::evaluations() const { return evaluations_; }

void Target::evaluate(Point& point) {
  point.log_density = -infinity;
  const double log_jacobian = bounds_.to_bounded(point.free, theta_);
  // Far out, u rounds onto the bound itself, where many models are singular.
  for (Index j = 0; j < std::ssize(theta_); ++j) {
    if (!(theta_[j] > prior_->lower()[j] && theta_[j] < prior_->upper()[j])) return;
  }
  const auto prior_gradient = std::span(prior_gradient_).first(point.gradient.size());
  const double log_prior = prior_->log_density(theta_, prior_gradient);
  if (!std::isfinite(log_prior)) return;

  ++evaluations_;
  workspace_.clear();
  const double log_likelihood = (*log_likelihood_)(theta_, point.gradient, workspace_);
  require(log_likelihood < infinity, "mcmc: the log density is {} at theta = {}", log_likelihood,
          theta_);
  if (log_likelihood == -infinity) return;
  for (Index j = 0; j < std::ssize(prior_gradient); ++j) {
    require(!std::isnan(point.gradient[j]), "mcmc: the gradient is {} at theta = {}",
            point.gradient, theta_);
    point.gradient[j] += prior_gradient[j];
  }
  if (!point.gradient.empty()) bounds_.pull_back(theta_, point.gradient);
  point.log_density = log_prior + log_likelihood + log_jacobian;
}

Point Target::draw(bool with_gradient, Stream& random) {
  Point point{.free = Vector(size()), .gradient = Vector(with_gradient ? size() : 0)};
  prior_->draw(random, point.free);
  bounds_.to_free(point.free, point.free);
  evaluate(point);
  return point;
}

Point Target::start(ArrayView starts, Index index, bool with_gradient, Stream& random) {
  constexpr int max_attempts = 1000;
  Point point{.free = Vector(size()), .gradient = Vector(with_gradient ? size() : 0)};
  if (starts.rows() > 0) {
    const Values theta = starts.row(index % starts.rows());
    bounds_.to_free(theta, point.free);
    // A start on a bound moves inside it by about 1e-9 of the range.
    for (Index j = 0; j < size(); ++j) {
      if (theta[j] == prior_->lower()[j]) point.free[j] = -20;
      if (theta[j] == prior_->upper()[j]) point.free[j] = 20;
    }
    if (prior_->contains(theta)) evaluate(point);
    require(point.log_density > -infinity, "mcmc: the density is zero at the start {}", theta);
    return point;
  }
  for (int attempt = 0; attempt < max_attempts; ++attempt) {
    point = draw(with_gradient, random);
    if (point.log_density > -infinity) return point;
  }
  fail("mcmc: the density is zero at {} draws from the prior; give starts", max_attempts);
}

void Target::record(const Point& point, std::span<double> row) const {
  row.back() = point.log_density - bounds_.to_bounded(point.free, row);
}

void validate(const Prior& prior, const LogDensity& log_likelihood, const Options& options) {
  require(prior.size() > 0, "mcmc: the prior has no parameters");
  require(static_cast<bool>(log_likelihood), "mcmc: no log density was given");
  for (Index j = 0; j < prior.size(); ++j) {
    require(!prior.is_discrete(j), "mcmc: {} is an integer, which only ABC and DeepBF allow",
            prior.names()[j]);
  }
  require(options.chains >= 1 && options.warmup >= 20,
          "mcmc: chains is {} and warmup is {}, but the least are 1 and 20", options.chains,
          options.warmup);
  require(options.effective_size > 0 && options.max_r_hat > 1 && options.max_draws > 0,
          "mcmc: effective_size and max_draws must be positive, and max_r_hat above 1");
  require(options.target_acceptance > 0 && options.target_acceptance < 1,
          "mcmc: target_acceptance is {}, not between 0 and 1", options.target_acceptance);
  require(options.max_depth >= 1 && options.max_depth <= 30,
          "mcmc: max_depth is {}, not within 1 to 30", options.max_depth);
  require(options.starts.rows() == 0 || options.starts.cols() == prior.size(),
          "mcmc: starts is {}, but the prior has {} parameters", options.starts.shape(),
          prior.size());
}

namespace {

// The draws so far: for each chain or walker, [length, p + 1].
class Traces {
 public:
  explicit Traces(Index count) : traces_(count) {}
  Index length() const { return traces_.front().rows(); }
  Index total() const { return length() * std::ssize(traces_); }

  void append(const Array& block) {
    for (Index k = 0; k < block.rows(); ++k) {
      traces_[k].append(ArrayView(block.row(k).data(), block.shape().item()));
    }
  }

  // The worst of each figure over the parameters.
  Diagnostics worst(const Context& context) const {
    std::vector<Diagnostics> each(traces_.front().cols() - 1);
    context.for_each(std::ssize(each), [&](Index j, int /*worker*/) {
      Array draws;
      for (const Array& trace : traces_) draws.append(as_row(column(trace, j)));
      each[j] = diagnose(draws);
    });
    Diagnostics worst{.r_hat = 0, .bulk_ess = infinity, .tail_ess = infinity};
    for (const Diagnostics& one : each) {
      worst.r_hat = std::isnan(one.r_hat) ? infinity : std::max(worst.r_hat, one.r_hat);
      worst.bulk_ess = std::min(worst.bulk_ess, one.bulk_ess);
      worst.tail_ess = std::min(worst.tail_ess, one.tail_ess);
    }
    return worst;
  }

  Samples samples(const Prior& prior, Index chains) const {
    Array theta = Array::unfilled({total(), prior.size()});
    Vector log_density;
    for (const Array& trace : traces_) {
      for (Index i = 0; i < trace.rows(); ++i) {
        std::copy_n(trace.row(i).begin(), prior.size(), theta.row(std::ssize(log_density)).begin());
        log_density.push_back(trace.row(i).back());
      }
    }
    Samples samples(std::move(theta), prior);
    samples.log_density = std::move(log_density);
    samples.chains = chains;
    return samples;
  }

 private:
  std::vector<Array> traces_;
};

// By what factor the chains must grow. R-hat - 1 falls as 1 / length once they mix.
double growth_needed(const Diagnostics& worst, const Options& options) {
  return std::max({options.effective_size / worst.bulk_ess,
                   options.effective_size / 2 / worst.tail_ess,
                   (worst.r_hat - 1) / (options.max_r_hat - 1)});
}

}  // namespace

Posterior run_until_converged(Sampler& sampler, const Prior& prior, const Options& options,
                              const Context& context) {
  constexpr int max_warmups = 4;
  constexpr double unmixed_r_hat = 1.15;
  const linalg::SingleThreadedBlas single_threaded;
  const Index max_length = std::max<Index>(options.max_draws / sampler.traces(), 4);

  // A short trial follows each warm-up. If it goes badly, the warm-up resumes for twice as long.
  Traces traces(sampler.traces());
  Diagnostics worst;
  Index warmup = 0;
  for (int attempt = 0; attempt < max_warmups; ++attempt) {
    sampler.warm_up(options.warmup << attempt);
    warmup += options.warmup << attempt;
    traces = Traces(sampler.traces());
    traces.append(sampler.advance(std::min<Index>(150 << attempt, max_length)));
    worst = traces.worst(context);
    if (worst.r_hat < unmixed_r_hat && !sampler.poorly_tuned()) break;
  }
  const auto wanted = [&] {
    return std::max(growth_needed(worst, options),
                    static_cast<double>(options.min_draws) / static_cast<double>(traces.total()));
  };
  while (wanted() > 1 && traces.length() < max_length) {
    if (worst.r_hat > 1.5) break;  // more of the same would not help
    const double growth = std::clamp(1.05 * wanted(), 1.1, 4.0);
    const Index length = std::min(static_cast<Index>(growth * traces.length()), max_length);
    sampler.learn_from_draws(worst.bulk_ess);
    traces.append(sampler.advance(length - traces.length()));
    worst = traces.worst(context);
  }

  Posterior posterior{.samples = traces.samples(prior, options.chains)};
  Report& report = posterior.report;
  report.set("chains", options.chains).set("warmup", warmup).set("draws", traces.total());
  report.set("r_hat", worst.r_hat).set("bulk_ess", worst.bulk_ess).set("tail_ess", worst.tail_ess);
  sampler.describe(report);
  report.set("parameters", posterior.samples.summary());
  if (growth_needed(worst, options) > 1) {
    report.fail_check(text(
        "the chains have not converged after {} draws (R-hat {:.3f}, bulk ESS {:.0f}, tail ESS "
        "{:.0f}): look for several modes or a curved degeneracy, or raise max_draws",
        traces.total(), worst.r_hat, worst.bulk_ess, worst.tail_ess));
  }
  return posterior;
}

}  // namespace suffice::mcmc
