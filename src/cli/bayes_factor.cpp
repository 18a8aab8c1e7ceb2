module;
#include <memory>
#include <string>
module suffice.cli;

import suffice.deepbf;

namespace suffice::cli {

void bayes_factor_command(Command& command) {
  struct Arguments {
    std::string model;
    std::string observed;
    std::string variant;
    int first = 1;
    int second = 2;
    std::string prior_odds;
    deepbf::FactorOptions options;
  };
  auto& arguments = command.make<Arguments>();
  command.summary = "The Bayes factor of observed data, with its error and tail probabilities";
  command.example =
      "suffice bayes-factor counts.npz --observed deaths.txt\n"
      "suffice bayes-factor counts.npz --observed deaths.txt --variant fractional --fraction 0.05";
  command.option("MODEL", "", arguments.model, "A classifier from suffice deepbf").required();
  command.option("--observed", "D", arguments.observed, "The data").required();
  command.option("--variant", "V", arguments.variant,
                 "partial, arithmetic (or intrinsic), geometric, posterior or fractional");
  command.option("--training-size", "M", arguments.options.training_size,
                 "Items that train the priors, in a partial or intrinsic factor");
  command.option("--fraction", "F", arguments.options.fraction,
                 "The power of a fractional factor; the training size over n if not given");
  command.option("--first", "A", arguments.first, "The factor is of model A, counted from 1");
  command.option("--second", "B", arguments.second, "Over model B");
  command.option("--prior-odds", "W", arguments.prior_odds,
                 "For the models' posterior probabilities, as 1,3; equal if not given");

  command.run = [&arguments](Session& session) {
    const auto model = session.model(arguments.model);
    const auto* classifier = dynamic_cast<const deepbf::Classifier*>(model.get());
    require(classifier != nullptr, "{}: its kind is {}, but a Bayes factor needs one from deepbf",
            arguments.model, model->kind());
    session.require_with("--fraction", {"--variant"});
    session.require_with("--training-size", {"--variant"});
    deepbf::FactorOptions& options = arguments.options;
    if (session.given("--variant")) options.variant = deepbf::variant_named(arguments.variant);
    options.prior_odds = session.vector(arguments.prior_odds);
    options.first = Index{arguments.first} - 1;
    options.second = Index{arguments.second} - 1;
    const Vector observed = session.vector(arguments.observed);
    return deepbf::bayes_factor(*classifier, observed, options, session.key()).report;
  };
}

}  // namespace suffice::cli
