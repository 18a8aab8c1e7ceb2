module;
#include <algorithm>
#include <charconv>
#include <string>
#include <utility>
module suffice.cli;

namespace suffice::cli {
namespace {

// "101-200", "101-" or "101", counted from 1, as the first row and the count. The last job of an
// array may ask for rows past the end.
std::pair<Index, Index> parse_rows(const std::string& range, Index rows) {
  if (range.empty()) return {0, rows};
  const char* const end = range.data() + range.size();
  Index first = 0;
  const char* at = std::from_chars(range.data(), end, first).ptr;
  Index last = at == end ? first : rows;
  if (at != end && *at == '-') at = std::from_chars(at + 1, end, last).ptr;
  require(at == end && first >= 1 && first <= std::min(last, rows),
          "--rows: '{}' is not a range within 1-{}", range, rows);
  return {first - 1, std::min(last, rows) - first + 1};
}

}  // namespace

void simulate_command(Command& command) {
  struct Arguments {
    std::string simulator;
    std::string theta;
    std::string prior;
    std::string rows;
  };
  auto& arguments = command.make<Arguments>();
  command.summary = "Run a simulator once per row of a table of parameters";
  command.example =
      "suffice simulate --simulator 'python sim.py' --theta theta.npy -o x.npy\n"
      "mkdir x; suffice simulate --simulator './sim {seed} {theta}' --theta theta.npy --rows 1-100 "
      "-o "
      "x/1.npy";
  command.option("--simulator", "CMD", arguments.simulator, "A shell command").required();
  command.option("--theta", "T", arguments.theta, "The parameters, [n, p]").required();
  command.option("--prior", "P", arguments.prior, "Find the columns of T by this prior's names");
  command.option("--rows", "A-B", arguments.rows,
                 "Only these rows, from 1, as a piece of the whole");
  command.output("X", "The data, [n, N]; a failed run is a row of NaN");
  command.simulator_options();
  command.keeps_journal = false;  // the output holds every run

  command.run = [&arguments](Session& session) {
    const io::Table theta =
        arguments.prior.empty()
            ? session.array(arguments.theta)
            : session.parameters(arguments.theta, session.prior(arguments.prior).prior.names());
    require(theta.rows() > 0, "{}: it has no rows", theta.source);
    require_finite(theta.flat(), theta.source);
    const auto [first, count] = parse_rows(arguments.rows, theta.rows());
    const Array data =
        simulate(session.simulator(arguments.simulator), theta.view().slice(first, count),
                 session.key(), first, session.context());
    session.save(data, {}, {first, arguments.rows.empty() ? 0 : theta.rows()});

    const Index failed = count - std::ssize(finite_rows(data));
    Report report;
    report.set("simulations", count)
        .set("failed_simulations", failed)
        .set("data_size", data.cols());
    if (failed > 0) report.warn(text("{} of {} runs failed, and are rows of NaN", failed, count));
    return report;
  };
}

}  // namespace suffice::cli
