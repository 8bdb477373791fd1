// FRIT_DEBUG=report, through the records in its page.

#include <sys/wait.h>

#include <atomic>
#include <future>
#include <nlohmann/json.hpp>
#include <thread>

#include <frit/frit.h>

#include "runtime/debug/report/page.h"
#include "runtime/debug/report/records.h"
#include "runtime/new_process.h"
#include "support/schedules.h"
#include "support/support.h"

namespace frit::test {
namespace {

namespace fs = std::filesystem;
namespace report = runtime::report;
using nlohmann::json;
using testing::AllOf;
using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::SizeIs;

void compute(int length = 2) { eval(tanh(random_input({length})) * 2 + 1); }

fs::path page_in(const fs::path& folder, pid_t process = getpid()) {
  return folder / ("frit-report-" + std::to_string(process) + ".html");
}

/// What a new process has put in its page by the time that `work` returns.
std::string page_after(const std::function<void()>& work) {
  std::string page;
  const auto print_page = [&] {
    const TemporaryFolder folder;
    setenv("FRIT_DUMP_DIR", folder.path.c_str(), 1);
    work();
    std::cerr << std::ifstream(page_in(folder.path)).rdbuf();
  };
  expect_printed({{"FRIT_DEBUG", "report"}}, print_page,
                 testing::Truly([&](const std::string& printed) {
                   page = printed;
                   return true;
                 }));
  return page;
}

/// A record ends at the first '<', where a browser might end it.
std::vector<json> records_of(const std::string& page, const std::string& kind) {
  const std::string tag = "\n<script type=\"application/json\">";
  std::vector<json> records;
  for (size_t at = page.find(tag); at != std::string::npos; at = page.find(tag, at)) {
    at += tag.size();
    json record = json::parse(page.substr(at, page.find('<', at) - at));
    if (record["record"] == kind) {
      records.push_back(std::move(record));
    }
  }
  return records;
}

std::vector<std::string> column(const json& rows, const std::string& name) {
  std::vector<std::string> texts;
  for (const json& row : rows) {
    texts.push_back(row.at(name));
  }
  return texts;
}

TEST(Report, ShowsWhatFusedWhatDidNotAndTheArena) {
  const std::string page = page_after([] {
    const Tensor x = random_input({8, 16});
    const Tensor first = [&] {
      const Label label("first", "model.py:12");
      return contiguous(exp(x) + 1);
    }();
    const Label label("second", "model.py:13");
    eval(sum(first, -1));
  });
  const json program = records_of(page, "program").at(0);
  const json& kernels = program["kernels"];
  ASSERT_THAT(kernels, SizeIs(2));
  EXPECT_THAT(column(kernels[0]["sources"], "line"), ElementsAre("model.py:12"));
  EXPECT_THAT(column(kernels[1]["sources"], "line"), ElementsAre("model.py:13"));
  EXPECT_THAT(column(kernels[0]["elided"], "op"), ElementsAre("exp", "add"));
  EXPECT_THAT(column(program["refusals"], "reason"), ElementsAre(HasSubstr("contiguous")));
  EXPECT_EQ(kernels[0]["stages"][0]["ops"], json({"exp", "add"}));

  const json stored = json::array({kernels[0]["stages"][0]["value"]});
  EXPECT_EQ(kernels[1]["stages"][0]["reads"], stored);
  const json piece{{"values", stored}, {"offset", 0}, {"bytes", 512}, {"first", 0}, {"last", 1}};
  EXPECT_EQ(program["arena"]["pieces"], json::array({piece}));
}

TEST(Report, LabelsStayText) {
  const std::string text = "</script><b>&\"<!--<script>\\ é";
  const std::string page = page_after([&] {
    const Label label(text + "\xFF", text);
    compute();
  });
  const json kernel = records_of(page, "program").at(0)["kernels"][0];
  EXPECT_THAT(column(kernel["sources"], "label"), ElementsAre(text + "\uFFFD"));
  EXPECT_THAT(column(kernel["sources"], "line"), ElementsAre(text));
  EXPECT_THAT(std::string(report::kViewer),
              Not(ContainsRegex("innerHTML|outerHTML|insertAdjacentHTML|document[.]write")));
}

TEST(Report, EqualKernelsShareTheirCode) {
  const std::string page = page_after([] {
    Tensor x = random_input({64});
    for (int layer = 0; layer < 5; ++layer) {
      const Label label("layer" + std::to_string(layer));
      x = contiguous(tanh(x));
    }
    eval(x);
  });
  const std::vector<std::string> names =
      column(records_of(page, "program").at(0)["kernels"], "code");
  const std::vector<json> code = records_of(page, "code");
  ASSERT_THAT(code, SizeIs(1));
  EXPECT_EQ(names, std::vector<std::string>(5, code[0]["name"]));
  EXPECT_THAT(column(code[0]["listings"], "text"),
              ElementsAre(HasSubstr("= argument 0"), HasSubstr("\tret")));
}

TEST(Report, ALongLoopOnManyThreadsAddsFewRecords) {
  const std::string page = page_after([] {
    const auto f = compile([](const Tensor& x) { return tanh(x); }, {{0, 0, "S"}});
    eval(f(random_input({2})));
    std::vector<std::jthread> threads;
    for (const int length : {3, 4, 5, 6}) {
      threads.emplace_back([&f, x = random_input({length})] {
        for (int run = 0; run < 500; ++run) {
          eval(f(x));
        }
      });
    }
  });
  EXPECT_THAT(records_of(page, "program"), SizeIs(1));
  const std::vector<json> times = records_of(page, "times");
  EXPECT_LT(times.size(), 100);
  auto [kernel, runs, fastest, total] = std::array<int64_t, 4>{};
  for (const json& record : times) {
    if (const json& tally = record["kernels"][0]; tally[1] > runs) {
      std::tie(kernel, runs, fastest, total) = tally.get<std::tuple<int, int, int64_t, int64_t>>();
    }
  }
  EXPECT_THAT(runs, AllOf(testing::Gt(2001 * 8 / 9), testing::Le(2001)));
  EXPECT_THAT(total, testing::Ge(fastest * runs));
}

TEST(Report, AKernelThatRunsOnceKeepsItsPlace) {
  const std::string page = page_after([] {
    const Tensor weight = tensor(std::vector<float>(64 * 64, 1), {64, 64});
    const auto f = compile([&](const Tensor& x) { return matmul(x, transpose(weight, 0, 1)); });
    for (int run = 0; run < 3; ++run) {
      eval(f(random_input({32, 64})));
    }
  });
  const json kernels = records_of(page, "program").at(0)["kernels"];
  ASSERT_THAT(kernels, SizeIs(2));
  EXPECT_EQ(kernels[0]["once"], true);
  std::array<int, 2> runs{};
  for (const json& record : records_of(page, "times")) {
    runs.at(record["kernels"][0][0]) = record["kernels"][0][1];
  }
  EXPECT_THAT(runs, ElementsAre(1, 3));
}

TEST(Report, AGpuKernelHasItsSourceOrItsLibraryCall) {
  const schedule::Target target{.gpu = schedule::Gpu{}};
  const Tensor y = softmax(matmul(random_input({256, 128}), random_input({128, 192})), -1);
  std::vector<std::string> texts;
  for (const codegen::Launch& launch : codegen::generate(schedule_of({y}, target)).launches) {
    const json record = json::parse(report::code_record("name", launch, target));
    texts.push_back(record["listings"].back()["text"]);
  }
  EXPECT_THAT(texts,
              ElementsAre(HasSubstr("[1, 256, 128] * [1, 128, 192]"), HasSubstr("__global__")));
}

TEST(Report, AForkedChildLeavesItsParentsPageAlone) {
  const std::string page = page_after([] {
    compute();
    const pid_t child = fork();
    if (child == 0) {
      compute();
      compute(3);
      _exit(0);
    }
    waitpid(child, nullptr, 0);
    std::cerr << "child's page: " << fs::exists(page_in(getenv("FRIT_DUMP_DIR"), child));
  });
  EXPECT_THAT(page, HasSubstr("child's page: 1"));
  EXPECT_THAT(records_of(page, "program"), SizeIs(1));
  EXPECT_THAT(records_of(page, "times"), SizeIs(1));
}

TEST(Report, AForkWaitsForTheListings) {
  const auto fork_amid_listings = [] {
    set_num_threads(2);
    std::promise<void> midst;
    std::atomic<bool> is_listing = false;
    int regions = 0;
    // The first region compiles the two kernels, and the second lists them.
    set_parallel_for([&](int /*count*/, const std::function<void(int)>& body) {
      if (++regions == 2) {
        is_listing = true;
        midst.set_value();
        std::this_thread::sleep_for(std::chrono::milliseconds(200));
      }
      body(0);
      is_listing = false;
    });
    const std::jthread builder([] {
      const Tensor x = placeholder({8});
      const Program program({.inputs = {{x}}, .outputs = {{sum(contiguous(x + 1))}}});
    });
    midst.get_future().wait();
    const pid_t child = fork();
    if (child == 0) {
      _exit(is_listing ? 1 : 0);
    }
    int status = -1;
    waitpid(child, &status, 0);
    std::cerr << "child's status: " << status;
  };
  EXPECT_THAT(page_after(fork_amid_listings).substr(0, 1000), HasSubstr("child's status: 0"));
}

TEST(Report, AFolderThatCannotBeWrittenIsNamed) {
  expect_printed(
      {{"FRIT_DEBUG", "report"}, {"FRIT_DUMP_DIR", "/dev/null/pages"}}, [] { compute(); },
      ContainsRegex("cannot write /dev/null/pages/frit-report.*set FRIT_DUMP_DIR"));
}

TEST(Report, TheProcessGoesOnIfThePageIsRemoved) {
  const std::string printed = page_after([] {
    compute();
    fs::remove(page_in(getenv("FRIT_DUMP_DIR")));
    compute();
    compute(3);
    std::cerr << "finished";
  });
  EXPECT_THAT(printed, testing::MatchesRegex("[^\n]*writing[^\n]*\n[^\n]*stopped[^\n]*\nfinished"));
}

TEST(Report, IsWrittenOnlyWhenItIsNamed) {
  const auto look_for_page = [] {
    const TemporaryFolder folder;
    fs::current_path(folder.path);
    compute();
    std::cerr << "has page: " << fs::exists(page_in("."));
  };
  expect_printed({{"FRIT_DEBUG", "time"}}, look_for_page, HasSubstr("has page: 0"));
  expect_printed({{"FRIT_DEBUG", "report"}}, look_for_page,
                 AllOf(HasSubstr("has page: 1"), Not(HasSubstr("GB/s"))));
}

}  // namespace
}  // namespace frit::test
