// The ways to give a noise covariance, which `moped` and `mcmc` share.
module;
#include <string>
module suffice.cli:covariance;

import suffice.cli;
import suffice.moped;

namespace suffice::cli {

struct CovarianceArguments {
  std::string matrix;
  std::string variances;
  std::string mocks;
  std::string low_rank;

  void declare(Command& command) {
    command.option("--covariance", "C", matrix, "The noise covariance, [N, N]");
    command.option("--variances", "V", variances,
                   "In place of C: its diagonal, [N], or one number for all");
    command.option("--mocks", "X", mocks, "In place of C: mock data to estimate it from, [n, N]");
    command.option("--low-rank", "U", low_rank, "Adds U U' to the covariance; U is [N, k]");
  }

  moped::Covariance read(Session& session, Index size) const {
    using moped::Covariance;
    session.require_one_of({"--covariance", "--variances", "--mocks"});
    Covariance result;
    if (session.given("--covariance")) {
      result = Covariance::dense(session.square(matrix).view(), session.context());
    } else if (session.given("--variances")) {
      const Vector values = session.vector(variances);
      result = Covariance::diagonal(values.size() == 1 ? Vector(size, values[0]) : values);
    } else {
      result =
          Covariance::from_mocks(session.array(mocks, {.cols = size}).view(), session.context());
    }
    require(result.size() == size, "{}: this covariance is of {} numbers, but the data have {}",
            matrix + variances + mocks, result.size(), size);
    if (low_rank.empty()) return result;
    return result.plus_low_rank(session.array(low_rank, {.rows = size}).view());
  }
};

}  // namespace suffice::cli
