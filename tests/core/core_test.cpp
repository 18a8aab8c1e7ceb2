#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <latch>
#include <span>
#include <string>
#include <thread>
#include <vector>

import suffice.core;

using namespace suffice;
using Catch::Matchers::ContainsSubstring;

TEST_CASE("a tensor of any rank is rows of flattened columns") {
  Array cube({2, 3, 4});
  for (Index i = 0; i < cube.size(); ++i) cube[i] = double(i);
  CHECK(cube.cols() == 12);
  CHECK(cube(1, 2) == 14);
  CHECK(cube.slice(1, 1).shape() == Shape{1, 3, 4});
  CHECK(cube.shape().item().batch(7) == Shape{7, 3, 4});
  CHECK(reinterpret_cast<std::uintptr_t>(cube.data()) % 64 == 0);
  CHECK(Tensor<float>(cube.view())(1, 11) == 23.0F);
}

TEST_CASE("rows and columns are picked, appended and transposed") {
  Array table({2, 3}, {1, 2, 3, 4, 5, 6});
  CHECK(transpose(table) == Array({3, 2}, {1, 4, 2, 5, 3, 6}));
  CHECK(take_columns(table, std::vector<Index>{2, 0}) == Array({2, 2}, {3, 1, 6, 4}));
  CHECK(column(table, 1) == Vector{2, 5});
  table.append(as_row(Vector{7, not_a_number, 9}));
  table.append(as_row(Vector{0, 0, 0}));
  CHECK(take_rows(table, finite_rows(table)) == Array({3, 3}, {1, 2, 3, 4, 5, 6, 0, 0, 0}));
}

TEST_CASE("impossible shapes are refused") {
  CHECK_THROWS_WITH((Shape{3, -1}), ContainsSubstring("-1"));
  CHECK_THROWS_WITH((Shape{Index{1} << 40, Index{1} << 40}), ContainsSubstring("too large"));
  CHECK_THROWS_WITH((Shape{1, 1, 1, 1, 1, 1, 1, 1, 1}), ContainsSubstring("9 axes"));
}

TEST_CASE("messages show numbers, shapes and lists, and leave users' braces alone") {
  CHECK(text("{} {:.2f} {} {:.1f}", 3, 0.5, Shape{3, 2}, Vector{1, 2}) ==
        "3 0.50 [3, 2] (1.0, 2.0)");
  CHECK(text("{} then {}", std::string("{}"), 1) == "{} then 1");
  CHECK_THROWS_WITH(require_finite(Vector{1, infinity}, "x"), ContainsSubstring("number 2 of 2"));
}

TEST_CASE("a workspace reuses its memory and never moves it") {
  Workspace workspace;
  const std::span first = workspace.take<double>(100);
  first[99] = 7;
  const float* large = nullptr;
  {
    const Workspace::Scope scope(workspace);
    large = workspace.take<float>(1'000'000).data();
  }
  CHECK(workspace.take<float>(1'000'000).data() == large);
  CHECK(first[99] == 7);
  workspace.clear();
  CHECK(workspace.take<double>(100).data() == first.data());
}

TEST_CASE("the pool runs each task once, and no worker twice at a time") {
  const Context context(3);
  std::vector<int> runs(50);
  std::vector<std::atomic<int>> inside(3);
  std::atomic<int> clashes = 0;
  for (int round = 0; round < 200; ++round) {
    context.for_each(10, [&](Index outer, int worker) {
      clashes += inside[worker]++;
      context.for_each(5, [&](Index inner, int /*worker*/) { ++runs[5 * outer + inner]; });
      --inside[worker];
    });
  }
  CHECK(std::ranges::count(runs, 200) == 50);
  CHECK(clashes == 0);
}

TEST_CASE("a thread with no task left helps with the calls of one that has") {
  // Each inner task waits for the other, so they end only if two threads take them.
  const Context context(2);
  for (const Index busy : {0, 1}) {
    std::latch both(2);
    std::array<int, 2> workers{};
    context.for_each(2, [&](Index task, int /*worker*/) {
      if (task != busy) return;
      context.for_each(2, [&](Index inner, int worker) {
        both.arrive_and_wait();
        workers[inner] = worker;
      });
    });
    CHECK(workers[0] + workers[1] == 1);
  }
}

TEST_CASE("host threads may share a pool, and nest their calls in it") {
  const Context context(3);
  std::atomic<Index> sum = 0, clashes = 0;
  const auto nest = [&] {
    context.for_each(40, [&](Index /*task*/, int /*worker*/) {
      std::array<std::atomic<int>, 3> users{};
      context.for_each(10, [&](Index task, int worker) {
        clashes += users.at(worker)++;
        context.for_each(5, [&](Index inner, int /*worker*/) { sum += task * inner; });
        --users.at(worker);
      });
    });
  };
  std::thread other(nest);
  nest();
  other.join();
  CHECK(sum == 2 * 40 * 45 * 10);
  CHECK(clashes == 0);
}

TEST_CASE("the lowest failing task gives the exception, and the pool stays usable") {
  const Context context(2);
  const auto throw_from_seven = [](Index task, int /*worker*/) {
    require(task < 7, "task {}", task);
  };
  for (int round = 0; round < 20; ++round) {
    CHECK_THROWS_WITH(context.for_each(100, throw_from_seven), "task 7");
  }
}

TEST_CASE("progress is heard, and is where a run stops") {
  Context context(1);
  Index heard = 0;
  context.on_progress = [&](const Progress& progress) { heard = progress.done; };
  context.should_stop = [&] { return heard > 1; };
  context.progress("counting", 1);
  CHECK_THROWS_WITH(context.serial().progress("counting", 2), "stopped while counting");
}

TEST_CASE("a pool has no more threads than OpenBLAS has buffers") {
  CHECK(Context(128).workers() == 128);
  CHECK(Context(4096).workers() == 128);
  CHECK_THROWS_AS(Context(4097), Error);
  CHECK_THROWS_AS(Context(0), Error);
}

TEST_CASE("a record gives back what was set, or names what is wrong") {
  Record record;
  record.set("n", 3).set("on", true).set("name", "x").set("shape", Shape{2, 5}).set("n", 4);
  record.set("none", Vector{});
  CHECK(record.number("n") == 4);
  CHECK(record.flag("on"));
  CHECK(record.string("name") == "x");
  CHECK(record.shape("shape") == Shape{2, 5});
  CHECK(record.names("none").empty());
  CHECK_THROWS_WITH(record.array("n"), ContainsSubstring("'n' is not"));
  CHECK_THROWS_WITH(record.number("absent"), ContainsSubstring("'absent'"));
}

TEST_CASE("a report fails when a stage within it does") {
  Report stage;
  stage.set("steps", 5);
  stage.warn("jitter");
  Report whole;
  whole.include("first", stage);
  CHECK(whole.passed());
  stage.fail_check("not converged");
  whole.include("second", stage);
  CHECK(whole.failures() == Names{"not converged"});
  CHECK(whole.warnings() == Names{"jitter"});
  CHECK(whole.record("second").integer("steps") == 5);
}
